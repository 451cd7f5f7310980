"""Camera raw files, which LibRaw develops."""

from __future__ import annotations

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from PIL import Image, TiffImagePlugin

from adele_ns.capture.files import reading
from adele_ns.capture.lens import Size

ORIENTATIONS = (1, 2, 4, 3, 5, 8, 6, 7)
"""EXIF's, by LibRaw's `flip`."""


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import rawpy  # brings an OpenMP of its own, which other captures can do without

    with reading(path):
        try:
            with rawpy.imread(str(path)) as raw:
                yield raw
        except rawpy.LibRawError as error:
            raise ValueError("it is damaged, or a kind of raw file that LibRaw does not know.") from error


def _size(raw: Any) -> Size:
    """LibRaw stretches pixels that are not square."""
    sizes = raw.sizes
    return round(sizes.width * max(sizes.pixel_aspect, 1)), round(sizes.height / min(sizes.pixel_aspect, 1))


def raw_header(path: Path) -> tuple[Size, int]:
    """The size as stored, and the EXIF orientation."""
    with _opened(path) as raw:
        return _size(raw), ORIENTATIONS[raw.sizes.flip & 7]


def develop(path: Path, size: Size) -> Image.Image:
    """sRGB as stored, with the camera's white balance. Nothing depends on the content, so that photos stay alike."""
    with _opened(path) as raw:
        width, height = _size(raw)
        pixels = raw.postprocess(
            half_size=2 * size[0] <= width and 2 * size[1] <= height,
            use_camera_wb=True,
            no_auto_bright=True,
            adjust_maximum_thr=0,
            gamma=(2.4, 12.92),
            user_flip=0,
        )
    image = Image.fromarray(pixels.squeeze()).convert("RGB")
    step = round(width / image.width)  # halving rounds an odd side up
    box = (0, 0, min(image.width, width / step), min(image.height, height / step))
    return image.resize(size, Image.Resampling.LANCZOS, box=box)


@contextmanager
def raw_exif(path: Path) -> Iterator[Image.Exif]:
    """Most raw files are TIFFs. The others, such as CR3 and RAF, give their EXIF data with their preview."""
    with reading(path), path.open("rb") as file:
        if file.read(4) in TiffImagePlugin.PREFIXES:
            file.seek(0)
            exif = Image.Exif()
            exif.load_from_fp(file)
        else:
            exif = _preview_exif(path)
        yield exif


def _preview_exif(path: Path) -> Image.Exif:
    import rawpy

    with _opened(path) as raw:
        try:
            preview = raw.extract_thumb().data
        except (rawpy.LibRawNoThumbnailError, rawpy.LibRawUnsupportedThumbnailError):
            preview = None
        return Image.open(io.BytesIO(preview)).getexif() if isinstance(preview, bytes) else Image.Exif()
