"""Sums of weighted squared distances to planes (Garland and Heckbert).

A quadric x.Ax - 2 b.x + c is a row of a table: Axx, Axy, Axz, Ayy, Ayz, Azz, bx, by, bz, c.
"""

import numpy as np

from adele_ns.export.vectors import Vector, add, cross, dot, length, row, scaled, sub
from adele_ns.kernels.cpu.jit import exact

CENTRING = 1e-3
"""How strongly, against the planes, a minimum is drawn to its anchor. It decides only where the planes do not."""


@exact
def add_plane(table: np.ndarray, i: int, normal: Vector, offset: float, weight: float) -> None:
    """Add weight * (normal . x - offset)^2."""
    x, y, z = normal
    terms = (x * x, x * y, x * z, y * y, y * z, z * z, x * offset, y * offset, z * offset, offset * offset)
    for k in range(10):
        table[i, k] += weight * terms[k]


@exact
def vertex_quadrics(points: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Each vertex's planes, weighted by its share of their area, and one spare row for working in."""
    table = np.zeros((len(points) + 1, 10))
    for f in range(len(faces)):
        a = row(points, faces[f, 0])
        normal = cross(sub(row(points, faces[f, 1]), a), sub(row(points, faces[f, 2]), a))
        size = length(normal)
        if size > 0:
            normal = scaled(normal, 1 / size)
            for k in range(3):
                add_plane(table, faces[f, k], normal, dot(normal, a), size / 6)
    return table


@exact
def set_sum(table: np.ndarray, target: int, i: int, j: int) -> None:
    for k in range(10):
        table[target, k] = table[i, k] + table[j, k]


@exact
def area(table: np.ndarray, i: int) -> float:
    return table[i, 0] + table[i, 3] + table[i, 5] + 1e-30


@exact
def error(table: np.ndarray, i: int, point: Vector) -> float:
    x, y, z = point
    return abs(
        x * (table[i, 0] * x + 2 * (table[i, 1] * y + table[i, 2] * z - table[i, 6]))
        + y * (table[i, 3] * y + 2 * (table[i, 4] * z - table[i, 7]))
        + z * (table[i, 5] * z - 2 * table[i, 8])
        + table[i, 9]
    )


@exact
def minimum(table: np.ndarray, i: int, anchor: Vector, weight: float) -> Vector:
    """The point that minimises the quadric plus CENTRING * weight * |x - anchor|^2."""
    pull = CENTRING * weight
    u = (table[i, 0] + pull, table[i, 1], table[i, 2])
    v = (table[i, 1], table[i, 3] + pull, table[i, 4])
    w = (table[i, 2], table[i, 4], table[i, 5] + pull)
    b = add((table[i, 6], table[i, 7], table[i, 8]), scaled(anchor, pull))
    vw = cross(v, w)
    return scaled((dot(b, vw), dot(b, cross(w, u)), dot(b, cross(u, v))), 1 / dot(u, vw))
