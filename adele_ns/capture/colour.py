"""From the colour space that a photo names to sRGB."""

from __future__ import annotations

import io
from functools import lru_cache

import numpy as np
from PIL import ExifTags, Image, ImageCms

from adele_ns.utils.srgb import decoded, encoded

Primaries = tuple[tuple[float, float], ...]
"""The chromaticities of red, green and blue."""

D65 = (0.3127, 0.3290)
SRGB = ((0.64, 0.33), (0.30, 0.60), (0.15, 0.06))
ADOBE_RGB, ADOBE_GAMMA = ((0.64, 0.33), (0.21, 0.71), (0.15, 0.06)), 563 / 256
NCLX_PRIMARIES = {
    9: ((0.708, 0.292), (0.170, 0.797), (0.131, 0.046)),
    12: ((0.680, 0.320), (0.265, 0.690), (0.150, 0.060)),
}
"""BT.2020 and Display P3, by the numbers that a HEIC file may give in place of a profile."""
PROFILE_SPACES = {"RGB": "RGB", "RGBA": "RGB", "P": "RGB", "CMYK": "CMYK"}
"""By Pillow's mode. The other modes are grey."""


def in_srgb(picture: Image.Image, original: Image.Image) -> Image.Image:
    """An RGB picture from one in the colour space of `original`, an open file. sRGB is left exactly as it is."""
    if profile := original.info.get("icc_profile"):
        mode = PROFILE_SPACES.get(original.mode, "L")
        transform = _transform(profile, mode)
        return transform.apply(picture.convert(mode)) if transform else picture.convert("RGB")
    picture = picture if picture.mode == "RGB" else picture.convert("RGB")
    levels = np.arange(256, dtype=np.float32) / 255
    if primaries := NCLX_PRIMARIES.get(original.info.get("nclx_profile", {}).get("color_primaries")):
        return _from_primaries(picture, primaries, decoded(levels))
    return _from_primaries(picture, ADOBE_RGB, levels**ADOBE_GAMMA) if _is_adobe_rgb(original) else picture


@lru_cache(maxsize=8)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None for sRGB itself, and for a profile that is damaged or made for another mode, which viewers ignore too."""
    try:
        transform = ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")  # type: ignore[arg-type]
    except ImageCms.PyCMSError:
        return None
    probe = Image.fromarray((np.indices((6, 6, 6)).T.reshape(1, -1, 3) * 51).astype(np.uint8)).convert(mode)
    change = np.asarray(transform.apply(probe), int) - np.asarray(probe.convert("RGB"))
    return transform if np.abs(change).max() > 3 else None


def _is_adobe_rgb(image: Image.Image) -> bool:
    """A camera's JPEG says so in its EXIF data, and embeds no profile."""
    exif = Image.Image.getexif(image)
    return (
        ExifTags.IFD.Interop in exif.get_ifd(ExifTags.IFD.Exif)
        and exif.get_ifd(ExifTags.IFD.Interop).get(ExifTags.Interop.InteropIndex) == "R03"
    )


def _from_primaries(picture: Image.Image, primaries: Primaries, linear_levels: np.ndarray) -> Image.Image:
    matrix = np.linalg.solve(_to_xyz(SRGB), _to_xyz(primaries)).astype(np.float32)
    linear = (linear_levels[np.asarray(picture)] @ matrix.T).clip(0, 1)
    return Image.fromarray((255 * encoded(linear)).round().astype(np.uint8))


def _to_xyz(primaries: Primaries) -> np.ndarray:
    *columns, white = (np.array([x, y, 1 - x - y]) / y for x, y in (*primaries, D65))
    return np.column_stack(columns) * np.linalg.solve(np.column_stack(columns), white)
