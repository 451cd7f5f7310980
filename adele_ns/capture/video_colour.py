"""Turning a decoded video frame into the upright sRGB picture that a player would show."""

from __future__ import annotations

import cv2
import numpy as np
from av import VideoFrame
from av.sidedata.sidedata import Type
from av.video.reformatter import Interpolation
from PIL import Image, ImageOps

from adele_ns.utils import srgb

# Code points of ITU-T H.273.
PQ, HLG = 16, 18
BT709, UNSPECIFIED, BT601, BT2020, DISPLAY_P3 = 1, 2, 6, 9, 12

TO_SRGB_PRIMARIES = {
    BT2020: np.array([[1.6605, -0.5876, -0.0729], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1188]]),
    DISPLAY_P3: np.array([[1.2249, -0.2249, 0.0], [-0.0421, 1.0421, 0.0], [-0.0196, -0.0786, 1.0982]]),
}
BT2020_LUMINANCE = np.array([[0.2627, 0.6780, 0.0593]])
WHITE_NITS = 203
"""White paper in HDR (ITU-R BT.2408)."""
KNEE = 0.5
"""Light above this share of white is compressed, to leave room for highlights."""


def picture(frame: VideoFrame, pixel_aspect: float) -> Image.Image:
    """`pixel_aspect` is a stored pixel's width over its height. Its longer side is stretched, so no detail is lost."""
    hdr = frame.color_trc in (PQ, HLG)
    to_srgb = TO_SRGB_PRIMARIES.get(BT2020 if hdr and frame.color_primaries == UNSPECIFIED else frame.color_primaries)
    if frame.colorspace == UNSPECIFIED:  # as players guess it
        frame.colorspace = BT2020 if hdr else BT709 if min(frame.width, frame.height) > 576 else BT601
    graded = hdr or to_srgb is not None
    pixels = frame.to_ndarray(
        format="rgb48le" if graded else "rgb24",
        width=round(frame.width * max(pixel_aspect, 1)),
        height=round(frame.height / min(pixel_aspect, 1)),
        interpolation=Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT,
        threads=1,
    )
    if graded:
        light = _light(pixels, frame.color_trc)
        if to_srgb is not None:
            light = cv2.transform(light, to_srgb)
        pixels = _encoded(_tone_mapped(light) if hdr else light)
    return _upright(Image.fromarray(np.ascontiguousarray(pixels)), frame)


def _light(pixels: np.ndarray, transfer: int) -> np.ndarray:
    """Linear light from 16-bit signals, with white at 1 (ITU-R BT.2100). An SDR signal is shown as if it were sRGB."""
    signal = np.linspace(0, 1, 2**16, dtype=np.float32)
    if transfer == PQ:
        root = signal ** (1 / 78.84375)
        nits = 10000 * ((root - 0.8359375).clip(0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125)
        return (nits / WHITE_NITS)[pixels]
    if transfer == HLG:
        curve = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
        scene = curve[pixels]  # shown on a display of 1000 nits, whose system gamma is 1.2
        return scene * (cv2.transform(scene, BT2020_LUMINANCE) ** 0.2 * (1000 / WHITE_NITS))[..., None]
    return srgb.decoded(signal)[pixels]


def _tone_mapped(light: np.ndarray) -> np.ndarray:
    """One curve for all frames, so that they agree. It scales the channels together, which keeps the hue."""
    peak = np.maximum(np.maximum(light[..., 0], light[..., 1]), light[..., 2]).clip(KNEE)
    return light * ((1 - (1 - KNEE) ** 2 / (peak + 1 - 2 * KNEE)) / peak)[..., None]


def _encoded(light: np.ndarray) -> np.ndarray:
    curve = srgb.encoded(np.linspace(0, 1, 2**16))
    return (255 * curve).round().astype(np.uint8)[(light.clip(0, 1) * 65535).astype(np.uint16)]


def _upright(image: Image.Image, frame: VideoFrame) -> Image.Image:
    """The display matrix, which may mirror as well as turn, shows (x, y) at (ax + cy, bx + dy)."""
    matrix = frame.side_data.get(Type.DISPLAYMATRIX)
    if matrix is None:
        return image
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5]
    if abs(b) > abs(a):
        image, a, d = image.transpose(Image.Transpose.TRANSPOSE), c, b
    image = ImageOps.mirror(image) if a < 0 else image
    return ImageOps.flip(image) if d < 0 else image
