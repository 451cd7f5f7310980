"""Real lenses, and the ideal pinholes that replace them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

Size = tuple[int, int]
"""Width and height in pixels."""

NEGLIGIBLE_SKEW = 0.02
"""Pixels. Decomposing a projection matrix always leaves a trace of skew, which is not worth resampling for."""


@dataclass(frozen=True)
class Lens:
    """OpenCV's camera model, with the top left pixel's centre at (0.5, 0.5)."""

    size: Size
    fx: float
    fy: float
    cx: float
    cy: float
    radial: tuple[float, ...] = ()
    """Coefficients of r^2, r^4, ..."""
    divisor: tuple[float, ...] = ()
    """The same for the denominator of the rational model."""
    tangential: tuple[float, float] = (0.0, 0.0)
    prism: tuple[float, float] = (0.0, 0.0)
    skew: float = 0.0
    """The shift in x per unit of y, before the focal lengths apply."""
    fisheye: bool = False
    """Whether r is the angle from the axis, rather than its tangent."""

    @property
    def coefficients(self) -> tuple[float, ...]:
        return (*self.radial, *self.divisor, *self.tangential, *self.prism)

    @property
    def is_pinhole(self) -> bool:
        return not (self.fisheye or any(self.coefficients) or abs(self.skew) * self.size[1] / 2 > NEGLIGIBLE_SKEW)

    @property
    def kind(self) -> str:
        return "fisheye" if self.fisheye else "pinhole" if self.is_pinhole else "distorted"

    def resized(self, size: Size) -> Lens:
        x, y = size[0] / self.size[0], size[1] / self.size[1]
        return replace(self, size=size, fx=self.fx * x, fy=self.fy * y, cx=self.cx * x, cy=self.cy * y)

    def pinhole(self) -> Lens:
        """The lens of the undistorted picture, which keeps its size and its sharpness at the centre."""
        return Lens(self.size, self.fx, self.fy, self.cx, self.cy)

    def project(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The pixel that sees the direction (x, y, 1)."""
        if self.fisheye:
            tangent = np.sqrt(x * x + y * y + 1e-20)
            bend = np.arctan(tangent) / tangent
            x, y = x * bend, y * bend
        r2 = x * x + y * y
        gain = _series(r2, self.radial) / _series(r2, self.divisor)
        (p1, p2), (s1, s2) = self.tangential, self.prism
        gain = gain + 2 * p1 * y + 2 * p2 * x
        u, v = x * gain + (p2 + s1) * r2, y * gain + (p1 + s2) * r2
        return self.fx * (u + self.skew * v) + self.cx, self.fy * v + self.cy

    def unproject(self, u: np.ndarray, v: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The direction (x, y, 1) that a pixel sees, by Newton's method. NaN where there is none."""
        x, y, step = (u - self.cx) / self.fx, (v - self.cy) / self.fy, 1e-6
        with np.errstate(all="ignore"):
            for _ in range(12):
                here = np.array(self.project(x, y))
                (a, c), (b, d) = (self.project(x + step, y) - here) / step, (self.project(x, y + step) - here) / step
                du, dv = u - here[0], v - here[1]
                x, y = x + (d * du - b * dv) / (a * d - b * c), y + (a * dv - c * du) / (a * d - b * c)
            found = np.hypot(du, dv) < 0.01
        return np.where(found, x, np.nan), np.where(found, y, np.nan)


def _series(x: np.ndarray, coefficients: tuple[float, ...]) -> np.ndarray | float:
    """1 + c0 x + c1 x^2 + ..., in the precision of x."""
    total: np.ndarray | float = 0.0
    for coefficient in reversed(np.trim_zeros(coefficients, "b")):
        total = (total + coefficient) * x
    return total + 1


@lru_cache(maxsize=4)
def undistortion_map(lens: Lens) -> tuple[np.ndarray, np.ndarray]:
    """For each pixel of `lens.pinhole()`: where the photo shows it, [H, W, 2] as array indices, and whether it does."""
    width, height = lens.size
    x = (np.arange(width, dtype=np.float32) + 0.5 - lens.cx) / lens.fx
    y = (np.arange(height, dtype=np.float32)[:, None] + 0.5 - lens.cy) / lens.fy
    u, v = lens.project(x, y)
    radius = np.sqrt(x * x + y * y)
    # Beyond the range that it was fitted on, a polynomial can turn back and show the picture a second time.
    radii = np.linspace(0, float(radius.max()), 1024)
    turned = np.diff(lens.project(radii, 0 * radii)[0]) <= 0
    reach = radii[turned.argmax()] if turned.any() else np.inf
    shown = (u >= 0) & (u <= width) & (v >= 0) & (v <= height) & (radius < reach)
    return np.stack([u - 0.5, v - 0.5], -1).astype(np.float32), shown


def same_shape(a: Size, b: Size) -> bool:
    """Whether one size is the other scaled, allowing each side a pixel of rounding."""
    small, large = sorted((a, b))
    return abs(small[0] * large[1] - small[1] * large[0]) <= sum(large)


def fitted(size: Size, longest_side: int) -> Size:
    """The size of the same shape whose sides are at most this long."""
    scale = min(1.0, longest_side / max(size))
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))
