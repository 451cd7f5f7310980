"""Which triangle of a flat layout each texel shows."""

import numpy as np

from adele_ns.kernels.cpu.jit import exact

GUTTER = 1.5
"""Texels this near a triangle show its nearest point, so that bilinear filtering reads nothing else."""


@exact
def rasterise(triangles: np.ndarray, height: int, width: int, reach: float) -> tuple[np.ndarray, np.ndarray]:
    """Each texel's nearest triangle [H, W], -1 beyond reach, and its nearest point there as weights [H, W, 3].

    Corners are complex numbers, column + i row.
    """
    owners, weights = np.full((height, width), -1, np.int32), np.zeros((height, width, 3), np.float32)
    distances = np.full((height, width), reach**2, np.float32)
    for face in range(len(triangles)):
        a, b, c = triangles[face]
        rows, columns = _span(a.imag, b.imag, c.imag, height, reach), _span(a.real, b.real, c.real, width, reach)
        for y in range(rows[0], rows[1]):
            for x in range(columns[0], columns[1]):
                if distances[y, x] > 0:
                    distance, u, v = _nearest(b - a, c - a, complex(x, y) - a)
                    if distance < distances[y, x]:
                        distances[y, x], owners[y, x] = distance, face
                        weights[y, x, 0], weights[y, x, 1], weights[y, x, 2] = 1 - u - v, u, v
    return owners, weights


@exact
def _span(a: float, b: float, c: float, size: int, reach: float) -> tuple[int, int]:
    return max(int(min(a, b, c) - reach), 0), min(int(max(a, b, c) + reach) + 1, size)


@exact
def _nearest(b: complex, c: complex, point: complex) -> tuple[float, float, float]:
    """The squared distance from a point to the triangle (0, b, c), and u and v of its nearest point u b + v c."""
    area = (b.conjugate() * c).imag
    u, v = (point.conjugate() * c).imag / area, (b.conjugate() * point).imag / area
    if u >= 0 and v >= 0 and u + v <= 1:
        return 0.0, u, v
    (on_b, u), (on_c, v) = _nearest_on_edge(b, point), _nearest_on_edge(c, point)
    between, t = _nearest_on_edge(c - b, point - b)
    if between < min(on_b, on_c):
        return between, 1 - t, t
    return (on_b, u, 0.0) if on_b < on_c else (on_c, 0.0, v)


@exact
def _nearest_on_edge(end: complex, point: complex) -> tuple[float, float]:
    t = min(max((end.conjugate() * point).real / ((end.conjugate() * end).real + 1e-30), 0.0), 1.0)
    gap = point - t * end
    return (gap.conjugate() * gap).real, t
