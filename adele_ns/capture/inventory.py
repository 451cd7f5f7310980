"""Which of the picture files below a folder are photos, and an account of those that a capture does not use."""

from __future__ import annotations

import filecmp
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path

import numpy as np

from adele_ns.capture.files import IMAGE_SUFFIXES, folded, image_stem, images_in, is_raw, reduction
from adele_ns.capture.lens import Size, same_shape
from adele_ns.capture.photos import Header, read_exif, read_header, read_thumbnail, turned
from adele_ns.capture.shots import Listing
from adele_ns.errors import AdeleError

UNREAD_SUFFIXES = (".avif", ".exr", ".gif", ".hdr", ".jp2", ".jxl", ".pgm", ".ppm", ".psd", ".tga")
DERIVED = r"(mask|matte|silhouette|depth|disparity|confidence|normal|thumb|thumbnail|preview)s?([ _-]?maps?)?"
DERIVED_FOLDER = re.compile(
    rf"(.*[._-])?{DERIVED}([ _-]?\d+x?)?|thm|thmbnl|(ground[ _-]?)?truth|gt|outputs?|exports?|renders?"
    r"|__macosx|@eadir|\$recycle\.bin|.*\.(lrdata|files)"
)
DERIVED_NAME = re.compile(rf"[._-]{DERIVED}([._-]\d+)?$|^{DERIVED}[._-]")
REDUCED_NAME = re.compile(r"[ ._-](small|medium|reduced|resized|web|copy|\d+x\d+)$")
OUR_PICTURES = re.compile(r"preview\.png|mesh_(colour|normal)\.png|check\.jpg|.*\.error\.png")


def _folders(root: Path, wanted: Callable[[Path], bool] = lambda _: True) -> Iterator[tuple[Path, list[str]]]:
    """Each folder that is not hidden, once however it is linked, with the names of its files."""
    seen = {root.resolve(), *root.resolve().parents}
    for parent, folders, files in os.walk(root, followlinks=True):
        yield Path(parent), files
        listed, folders[:] = sorted(folders, key=lambda name: (Path(parent, name).is_symlink(), name)), []
        for path in (Path(parent, name) for name in listed if not name.startswith(".")):
            if path.resolve() not in seen and wanted(path):
                seen.add(path.resolve())
                folders.append(path.name)


def _may_hold_photos(folder: Path) -> bool:
    is_run = os.path.exists(folder / "config.yml")
    is_export = os.path.exists(folder / "report.json") and any(folder.glob("mesh.*"))
    return not (is_run or is_export or DERIVED_FOLDER.fullmatch(folded(folder.name)))


def possible_photos(root: Path) -> list[Path]:
    """The images below a folder, but for those that we wrote and those in folders of masks, thumbnails and so on."""
    images = (image for folder, _ in _folders(root, _may_hold_photos) for image in images_in(folder))
    return [image for image in images if not OUR_PICTURES.fullmatch(image.name)]


def _shot_name(path: Path) -> str:
    """What a photo's name has in common with those of the files that were made from it."""
    return REDUCED_NAME.sub("", DERIVED_NAME.sub("", image_stem(path.name))).lstrip("0")


def _is_named_as_derived(path: Path) -> bool:
    return bool(DERIVED_NAME.search(image_stem(path.name))) or image_stem(path.name) != folded(path.stem)


def originals(images: list[Path]) -> list[Path]:
    """Without the files that were made from another of them. Different photos may have the same name."""
    namesakes = defaultdict(list)
    for image in sorted(images, key=lambda path: (len(path.parts), len(path.name), path)):
        namesakes[_shot_name(image)].append(_Picture(image))
    any_plain, kept = not all(map(_is_named_as_derived, images)), []
    for pictures in namesakes.values():
        group = [picture for picture in pictures if not _is_named_as_derived(picture.path)]
        # `mask_1.jpg` may show a carnival mask.
        group = group or [picture for picture in pictures if not (any_plain and picture.is_grey)]
        for picture in reversed(group.copy()):
            if any(other is not picture and picture.is_made_from(other) for other in group):
                group.remove(picture)
        kept += [picture.path for picture in group]
    return kept


@dataclass
class _Picture:
    """A file that is read only as far as needed. An unreadable one counts as a photo, whose reader names the fault."""

    path: Path

    @cached_property
    def header(self) -> Header:
        return read_header(self.path)

    @cached_property
    def taken(self) -> datetime | None:
        return read_exif(self.path).taken

    @cached_property
    def thumbnail(self) -> np.ndarray:
        return np.asarray(read_thumbnail(self.path), float)

    @property
    def size(self) -> Size:
        return turned(self.header.size, self.header.orientation)

    @property
    def is_grey(self) -> bool:
        with suppress(AdeleError):
            return self.header.is_grey
        return False

    def is_made_from(self, namesake: _Picture) -> bool:
        """Whether it adds nothing: it is a copy, a reduced copy, a mask or depth map, or the same shot's raw file."""
        with suppress(AdeleError, OSError):
            return (self.header.is_grey and not namesake.header.is_grey) or self._is_copy_of(namesake)
        return False

    def _is_copy_of(self, other: _Picture) -> bool:
        if self.taken and other.taken:
            if self.taken != other.taken:
                return False
            if is_raw(self.path) != is_raw(other.path):
                # A camera's JPEG is a little smaller than its sensor, and is preferred unless it is a mere preview.
                share = max(self.size) / max(other.size)
                return share <= 2 if is_raw(self.path) else share < 0.5
        if self.size == other.size:
            return filecmp.cmp(self.path, other.path, shallow=False)
        if self.size > other.size or not same_shape(self.size, other.size):
            return False
        (content, factor), (other_content, other_factor) = reduction(self.path.parent), reduction(other.path.parent)
        if content == other_content and factor > other_factor:
            return True
        return bool(np.abs(self.thumbnail - other.thumbnail).mean() < 0.1 * other.thumbnail.std())


def accounted(listing: Listing, root: Path, photos: list[Path] | None = None) -> Listing:
    """With notes on the photos that have no pose, and on the other picture files that are not used.

    By default, `photos` are those in the same folders of `root` as the listed ones.
    """
    root = _plain(root)
    listed = {_plain(entry.photo) for entry in listing.entries if entry.photo}
    posed = listed | {_plain(photo) for photo in listing.also_posed}
    used = listed | {_plain(path) for entry in listing.entries for path in (entry.mask, entry.depth) if path}
    if photos is None:
        below = [photo.relative_to(root) for photo in listed if photo.is_relative_to(root)]
        folders = {root.joinpath(*photo.parts[:-1][:1]) for photo in below}
        found = {image for folder in folders for image in possible_photos(folder)} - used
        photos = [photo for photo in originals([*found | posed]) if not _is_named_as_derived(photo)]
    shots = {photo.with_suffix("") for photo in posed}
    unposed = sorted(photo for photo in map(_plain, photos) if photo.with_suffix("") not in shots and photo not in used)
    notes = list(listing.notes)
    if unposed:
        total = len(unposed) + len(posed)
        notes.append(f"Skipped {len(unposed)} of {total} photos that have no pose, such as {unposed[0]}.")
    pictures = {
        folder / name
        for folder, names in _folders(root)
        for name in names
        if not name.startswith(".") and Path(name).suffix.lower() in IMAGE_SUFFIXES + UNREAD_SUFFIXES
    }
    if others := sorted(pictures.difference(used, unposed)):
        places = Counter(path.relative_to(root).parts[0] + "/" if path.parent != root else "./" for path in others)
        where = ", ".join(f"{count} in {place}" for place, count in places.most_common(4))
        notes.append(f"Passed over {len(others)} other picture files ({where}), such as {others[0]}.")
    return replace(listing, notes=tuple(notes))


def _plain(path: Path) -> Path:
    return Path(os.path.abspath(path))
