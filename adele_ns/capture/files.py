"""Finding the files that a capture names, however their names were spelled."""

import json
import re
import struct
import unicodedata
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

from adele_ns.errors import AdeleError

COMMON_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".webp", ".bmp")
HEIF_SUFFIXES = (".heic", ".heif", ".hif")
RAW_SUFFIXES = (
    *(".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dng", ".erf", ".iiq", ".kdc", ".mef", ".mos"),
    *(".mrw", ".nef", ".nrw", ".orf", ".pef", ".raf", ".rw2", ".rwl", ".sr2", ".srf", ".srw"),
)
IMAGE_SUFFIXES = COMMON_SUFFIXES + HEIF_SUFFIXES + RAW_SUFFIXES
REDUCED_FOLDERS = ("images", "masks", "depths")
"""These may have reduced copies beside them, such as `images_2`."""
MALFORMED = (
    OSError,
    ValueError,
    TypeError,
    AttributeError,
    IndexError,
    ArithmeticError,
    EOFError,
    MemoryError,
    struct.error,
    zipfile.BadZipFile,
)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns whatever a malformed file raises into a message that names it."""
    try:
        yield
    except KeyError as error:
        raise AdeleError(f"Cannot read {path}: {error} is missing.") from error
    except MALFORMED as error:
        raise AdeleError(f"Cannot read {path}: {error}") from error


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def read_lines(path: Path) -> list[str]:
    return [line.strip() for line in path.read_text(encoding="utf-8-sig").splitlines()]


def folded(name: str) -> str:
    """A name without the differences that copying between Windows, macOS and Linux brings."""
    return unicodedata.normalize("NFC", name).casefold()


def image_stem(name: str) -> str:
    """A folded name without image extensions: COLMAP's masks have two."""
    path = PurePosixPath(folded(name))
    return image_stem(path.stem) if path.suffix in IMAGE_SUFFIXES else path.name


def mask_key(name: str) -> str:
    """What a mask's name and its photo's have in common: `007_mask.png` belongs to `000007.JPG`."""
    return re.sub(r"[._-]mask$|^mask[._-]", "", image_stem(name)).lstrip("0")


def is_raw(path: Path) -> bool:
    return path.suffix.lower() in RAW_SUFFIXES


def images_in(folder: Path) -> list[Path]:
    """The images in a folder by name, without hidden files. Of one shot, JPEG is preferred, then HEIC."""
    images: list[Path] = []
    paths = list(folder.glob("[!.]*"))
    for suffixes in (COMMON_SUFFIXES, HEIF_SUFFIXES, RAW_SUFFIXES):
        # `1.dng.jpg` is the same shot as `1.dng`, while `1.dng.png` is its mask.
        shots = {folded(path.stem) if path.suffix.lower() == ".png" else image_stem(path.name) for path in images}
        images += [path for path in paths if path.suffix.lower() in suffixes and folded(path.stem) not in shots]
    return sorted(images)


def reduction(folder: Path) -> tuple[str, int]:
    """What `images_4` holds, and by which factor it is reduced. Any other folder gives its name and 1."""
    match = re.fullmatch(rf"({'|'.join(REDUCED_FOLDERS)})_([1-9]\d*)", folded(folder.name))
    return (match[1], int(match[2])) if match else (folded(folder.name), 1)


class Finder:
    """Looks names up below a capture's folder, listing each subfolder once."""

    def __init__(self, data: Path) -> None:
        """`data` is the folder, or a file in it."""
        self.root = data if data.is_dir() else data.parent
        self._indices: dict[Path, dict[tuple[str, str], Path]] = {}

    def _folder(self, *names: str) -> Path | None:
        """The first of these subfolders that exists, at full size if any does."""
        found = [path for name in names if (path := self._walk(self.root, [name])) and path.is_dir()]
        return min(found, key=lambda path: reduction(path)[1], default=None)

    def photo_folder(self) -> Path:
        """Where photos are kept in the layouts that do not say."""
        return self._folder("images", "image", "rgb") or self.root

    def mask_folder(self) -> Path | None:
        return self._folder("masks", "mask")

    def image(self, name: str, folder: Path | None = None) -> Path | None:
        """The image of this name, whatever its slashes, case and extension."""
        folder, name = folder or self.root, name.replace("\\", "/")
        if (folder / name).is_file():
            return folder / name
        *parents, file = name.split("/")
        # An absolute path from another machine is tried by ever shorter tails.
        for start in range(len(parents) + 1 if PureWindowsPath(name).anchor else 1):
            index = self._index(self._walk(folder, parents[start:]))
            if found := index.get(("name", folded(file))) or index.get(("stem", image_stem(file))):
                return found
        return None

    def mask(self, photo: Path, folder: Path | None, subfolder: Path = Path()) -> Path | None:
        """A photo's mask in a folder of masks."""
        index = self._index(folder and self._walk(folder, list(subfolder.parts)))
        return index.get(("stem", image_stem(photo.name))) or index.get(("mask", mask_key(photo.name)))

    def _walk(self, start: Path, parts: list[str]) -> Path | None:
        path: Path | None = start
        for part in parts:
            path = path and self._child(path, part)
        return path

    def _child(self, folder: Path, name: str) -> Path | None:
        """Where `images` is absent or empty, the least reduced of `images_2`, `images_4` and so on stands in."""
        path = folder / name if (folder / name).exists() else self._index(folder).get(("name", folded(name)))
        content = folded(name).removesuffix("s") + "s"  # nerfstudio reduces depth into depths_2
        if content not in REDUCED_FOLDERS or (path and self._is_filled(path)):
            return path
        copies = (copy for copy in self._index(folder).values() if reduction(copy)[0] == content)
        reduced = (copy for copy in copies if reduction(copy)[1] > 1 and self._is_filled(copy))
        return min(reduced, key=reduction, default=path)

    def _is_filled(self, folder: Path) -> bool:
        return any(kind == "name" and not name.startswith(".") for kind, name in self._index(folder))

    def _index(self, folder: Path | None) -> dict[tuple[str, str], Path]:
        if folder is None:
            return {}
        if folder not in self._indices:
            index = {("name", folded(path.name)): path for path in folder.glob("*")}
            for path in images_in(folder):
                index["stem", image_stem(path.name)] = index["mask", mask_key(path.name)] = path
            self._indices[folder] = index
        return self._indices[folder]
