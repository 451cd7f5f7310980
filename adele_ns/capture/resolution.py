"""The size at which photos are trained on, and the memory that this takes."""

import math

import numpy as np

from adele_ns.capture.lens import Size

CPU_PIXELS = 0.6e6
GPU_PIXELS = 2e6
"""Per photo."""
TOTAL_PIXELS = 300e6
TOLERANCE = 1.2
"""A photo this little too large is left alone: resampling would cost more sharpness than it saves time."""
BYTES_PER_PIXEL = 16
BASE_BYTES = 1.6e9
"""Fitted to the peak memory of runs on 15 and on 297 megapixels."""


def padded_pixels(sizes: list[Size]) -> int:
    """How many pixels the photos take once padded to one size."""
    return len(sizes) * int(np.max(sizes, axis=0).prod())


def expected_bytes(sizes: list[Size]) -> float:
    return BASE_BYTES + BYTES_PER_PIXEL * padded_pixels(sizes)


def shrunk(size: Size, limit: float) -> Size:
    """The size of the same shape with at most `limit` pixels."""
    scale = min(1.0, math.sqrt(limit / (size[0] * size[1])))
    return max(1, int(size[0] * scale)), max(1, int(size[1] * scale))


def automatic_limit(sizes: list[Size], on_gpu: bool) -> float:
    """The most pixels that a photo may keep."""
    limit = GPU_PIXELS if on_gpu else CPU_PIXELS
    if (largest := max(width * height for width, height in sizes)) <= TOLERANCE * limit:
        limit = largest
    while (excess := padded_pixels([shrunk(size, limit) for size in sizes]) / TOTAL_PIXELS) > 1:
        limit /= max(excess, 1.01)
    return limit
