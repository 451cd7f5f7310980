"""Decoding photos, masks and depth maps at the size that training wants."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from pi_heif import register_heif_opener
from PIL import ExifTags, Image

from adele_ns.capture.colour import in_srgb
from adele_ns.capture.files import is_raw, reading
from adele_ns.capture.lens import Lens, Size, same_shape, undistortion_map
from adele_ns.capture.raw import develop, raw_exif, raw_header
from adele_ns.capture.shots import Shot
from adele_ns.errors import AdeleError

TO_DISPLAYED = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
"""By EXIF orientation."""
UNDO = {6: 8, 8: 6}
"""Every other orientation undoes itself."""
MOST_THREADS = 8
"""Each holds a photo at full size."""
THUMBNAIL_SIZE = (32, 32)

register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)


@dataclass(frozen=True)
class Header:
    """What can be known of an image without decoding it."""

    size: Size
    orientation: int
    has_alpha: bool
    is_grey: bool = False


@dataclass(frozen=True)
class Exif:
    """What a photo says of how it was taken. None where it does not."""

    camera: str | None
    """The camera's model."""
    focal_length: float | None
    """In millimetres."""
    focal_length_35mm: float | None
    """That which gives the same field of view on 35 mm film."""
    taken: datetime | None
    """By the camera's clock."""


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with reading(path), Image.open(path) as image:
            yield image
    except (Image.DecompressionBombError, SyntaxError, RuntimeError) as error:  # as for a damaged PNG or HEIC
        raise AdeleError(f"Cannot read {path}: {error}") from error


def in_threads(decode: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    with ThreadPoolExecutor(min(MOST_THREADS, os.cpu_count() or 1)) as pool:
        return list(pool.map(decode, items))


def _orientation(image: Image.Image) -> int:
    # The PNG plugin's own getexif decodes the whole image. A TIFF or HEIC is turned upright as it is opened.
    orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
    return orientation if orientation in TO_DISPLAYED and image.format != "TIFF" else 1


def read_header(path: Path) -> Header:
    if is_raw(path):
        return Header(*raw_header(path), has_alpha=False)
    with _opened(path) as image:
        is_grey = image.mode == "P" or Image.getmodebase(image.mode) == "L"
        return Header(image.size, _orientation(image), image.has_transparency_data, is_grey)


def read_exif(path: Path) -> Exif:
    """Of a photo in any format that is read."""
    if is_raw(path):
        with raw_exif(path) as exif:
            return _understood(exif)
    with _opened(path) as image:
        return _understood(Image.Image.getexif(image))


def _understood(exif: Image.Exif) -> Exif:
    tags, names = {**exif, **exif.get_ifd(ExifTags.IFD.Exif)}, ExifTags.Base

    def text(tag: int) -> str:
        return str(tags.get(tag, "")).strip("\0 ")

    def length(tag: int) -> float | None:
        with suppress(KeyError, TypeError, ValueError, ZeroDivisionError):
            return float(tags[tag]) if 0 < float(tags[tag]) < math.inf else None
        return None

    taken = None
    with suppress(ValueError):  # a clock that was never set gives blanks or zeros
        taken = datetime.strptime((text(names.DateTimeOriginal) or text(names.DateTime))[:19], "%Y:%m:%d %H:%M:%S")
    return Exif(text(names.Model) or None, length(names.FocalLength), length(names.FocalLengthIn35mmFilm), taken)


def turned(size: Size, orientation: int) -> Size:
    return (size[1], size[0]) if orientation >= 5 else size


def _upright(image: Image.Image, orientation: int) -> Image.Image:
    return image.transpose(TO_DISPLAYED[orientation]) if orientation > 1 else image


def read_photo(shot: Shot, size: Size) -> tuple[Image.Image, Image.Image | None]:
    """The photo as its camera describes it, in sRGB with or without alpha, and its alpha channel if it has one."""
    return _decoded(shot.photo, size, shot.orientation if shot.posed_as_displayed else 1)


def as_posed(point: tuple[float, float], shot: Shot) -> np.ndarray:
    """A point of the displayed photo, in the photo as its camera describes it. Both are in shares of the sides."""
    marked = Image.new("L", (1000, 1000))
    marked.putpixel((round(999 * point[0]), round(999 * point[1])), 255)
    undone = 1 if shot.posed_as_displayed else UNDO.get(shot.orientation, shot.orientation)
    return (np.argwhere(np.asarray(_upright(marked, undone)))[0, ::-1] + 0.5) / 1000


def read_thumbnail(path: Path) -> Image.Image:
    """A small grey square of the photo as it is displayed, to compare it with others."""
    return _decoded(path, THUMBNAIL_SIZE, read_header(path).orientation)[0].convert("L")


def _decoded(path: Path, size: Size, orientation: int) -> tuple[Image.Image, Image.Image | None]:
    size = turned(size, orientation)
    if is_raw(path):
        return _upright(develop(path, size), orientation), None
    with _opened(path) as original:
        drafted = original.draft("RGB", size)  # a JPEG decodes straight to a half, a quarter or an eighth
        image = original
        if image.mode.startswith("I"):
            image = Image.fromarray((np.asarray(image) / 257).round().astype(np.uint8))
        image = image.convert("RGBA" if image.has_transparency_data else "CMYK" if image.mode == "CMYK" else "RGB")
        resized = image.resize(size, Image.Resampling.LANCZOS, box=drafted[1] if drafted else None)
        colour = in_srgb(resized, original)
    if image.mode != "RGBA":
        return _upright(colour, orientation), None
    colour.putalpha(resized.getchannel("A"))
    alpha = image.getchannel("A").resize(size, Image.Resampling.BILINEAR)
    return _upright(colour, orientation), _upright(alpha, orientation)


def read_mask(path: Path, shot: Shot, size: Size) -> Image.Image:
    """A mask file as a grey image that lines up with the photo: 255 is kept."""
    with _opened(path) as image:
        own, mask = _orientation(image), Image.fromarray(_coverage(image))
    return _lined_up(mask, own, shot, path).resize(size, Image.Resampling.BILINEAR)


def read_depth(path: Path, shot: Shot) -> Image.Image:
    """A depth file as a float image that lines up with the photo, at its own size and in its own units."""
    if path.suffix.lower() == ".npy":
        with reading(path):
            own, values = 1, np.load(path).squeeze().astype(np.float32)
    else:
        with _opened(path) as image:
            if not image.mode.startswith(("I", "F")):
                raise ValueError("it is an ordinary picture, not a depth map of 16 or 32 bits.")
            own, values = _orientation(image), np.asarray(image, np.float32)
    if values.ndim != 2:
        raise AdeleError(f"{path} has the shape {values.shape}, but a depth map has one value for each pixel.")
    return _lined_up(Image.fromarray(np.nan_to_num(values, posinf=0).clip(0)), own, shot, path)


def _lined_up(image: Image.Image, own_orientation: int, shot: Shot, path: Path) -> Image.Image:
    # It may have been made for the photo as it is displayed while the camera describes it as stored, or vice versa.
    undone = UNDO.get(shot.orientation, shot.orientation)
    for orientation in (own_orientation, shot.orientation) if shot.posed_as_displayed else (1, undone):
        if same_shape(turned(image.size, orientation), shot.lens.size):
            return _upright(image, orientation)
    raise AdeleError(
        f"{path} is {image.width}x{image.height}, which is not the shape of its photo, "
        f"{shot.lens.size[0]}x{shot.lens.size[1]}."
    )


def _coverage(image: Image.Image) -> np.ndarray:
    if image.has_transparency_data and (alpha := np.asarray(image.convert("RGBA"))[..., 3]).min() < 128:
        return alpha
    if image.mode == "L" or image.mode.startswith(("I", "F")):
        values = np.asarray(image)
    else:
        values = np.maximum.reduce([np.asarray(band) for band in image.convert("RGB").split()])
    low, high = float(values.min()), float(values.max())
    if high < 32 and image.mode != "F":  # labels, such as 0 and 1
        return (values > 0).astype(np.uint8) * 255
    if low > high / 2:  # nothing is dark
        return np.full(values.shape, 255, np.uint8)
    margin = (high - low) / 4 if image.format == "JPEG" else 0  # clips the ringing around edges
    low, high = low + margin, high - margin
    return ((values - np.float32(low)) * np.float32(255 / (high - low or 1))).clip(0, 255).round().astype(np.uint8)


def undistort(image: Image.Image, lens: Lens) -> np.ndarray:
    """The picture that `lens.pinhole()` would have taken. Masks do not ring, and depths do not blend."""
    if lens.is_pinhole:
        return np.asarray(image)
    method = {"L": cv2.INTER_LINEAR, "F": cv2.INTER_NEAREST}.get(image.mode, cv2.INTER_LANCZOS4)
    source = np.asarray(image.convert("RGBa") if image.mode == "RGBA" else image)
    result = cv2.remap(source, undistortion_map(lens)[0], None, method, borderMode=cv2.BORDER_REPLICATE)  # type: ignore[call-overload]
    if image.mode == "RGBA":
        return np.asarray(Image.frombytes("RGBa", image.size, result.tobytes()).convert("RGBA"))
    return result
