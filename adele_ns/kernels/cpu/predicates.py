"""Exact geometric predicates on integer points of at most 20 bits a coordinate."""

from typing import Any

import numpy as np

from adele_ns.kernels.cpu.jit import Array, exact

Vector = tuple[Any, Any, Any]

# The rounding error of the in-sphere determinant in float64 is below 2^58 for such points.
_CERTAIN = 2.0**60


@exact
def _from(points: Array, origin: int, index: int) -> Vector:
    return (
        points[index, 0] - points[origin, 0],
        points[index, 1] - points[origin, 1],
        points[index, 2] - points[origin, 2],
    )


@exact
def _triple(a: Vector, b: Vector, c: Vector) -> Any:
    return a[0] * (b[1] * c[2] - b[2] * c[1]) + a[1] * (b[2] * c[0] - b[0] * c[2]) + a[2] * (b[0] * c[1] - b[1] * c[0])


@exact
def _square(a: Vector) -> Any:
    return a[0] * a[0] + a[1] * a[1] + a[2] * a[2]


@exact
def orientation(points: Array, a: int, b: int, c: int, d: int) -> int:
    """Six times the tetrahedron's signed volume, which fits 63 bits."""
    return _triple(_from(points, a, b), _from(points, a, c), _from(points, a, d))


@exact
def in_sphere(points: Array, a: int, b: int, c: int, d: int, query: int) -> bool:
    """Whether the query lies strictly inside the sphere around a positively oriented tetrahedron.

    The determinant needs over 100 bits. Where floating point leaves its sign in doubt it is small enough for 64,
    and so equals its value modulo 2^64.
    """
    p, q, r, s = _from(points, query, a), _from(points, query, b), _from(points, query, c), _from(points, query, d)
    lifts = _square(p), _square(q), _square(r), _square(s)
    minors = _triple(q, r, s), -_triple(p, r, s), _triple(p, q, s), -_triple(p, q, r)
    estimate, wrapped = 0.0, np.uint64(0)
    for i in range(4):
        estimate += float(lifts[i]) * float(minors[i])
        wrapped += np.uint64(lifts[i]) * np.uint64(minors[i])
    return bool(estimate > 0 if abs(estimate) > _CERTAIN else np.int64(wrapped) > 0)
