"""Three-vectors: as tuples, which Numba keeps in registers, and as rows of arrays."""

import numpy as np

from adele_ns.kernels.cpu.jit import exact

Vector = tuple[float, float, float]


@exact
def row(array: np.ndarray, index: int) -> Vector:
    """In double precision, whatever the array's type."""
    return 1.0 * array[index, 0], 1.0 * array[index, 1], 1.0 * array[index, 2]


@exact
def set_row(array: np.ndarray, index: int, v: Vector) -> None:
    array[index, 0], array[index, 1], array[index, 2] = v


@exact
def add(u: Vector, v: Vector) -> Vector:
    return u[0] + v[0], u[1] + v[1], u[2] + v[2]


@exact
def sub(u: Vector, v: Vector) -> Vector:
    return u[0] - v[0], u[1] - v[1], u[2] - v[2]


@exact
def scaled(v: Vector, factor: float) -> Vector:
    return v[0] * factor, v[1] * factor, v[2] * factor


@exact
def dot(u: Vector, v: Vector) -> float:
    return u[0] * v[0] + u[1] * v[1] + u[2] * v[2]


@exact
def cross(u: Vector, v: Vector) -> Vector:
    return u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]


@exact
def length(v: Vector) -> float:
    return np.sqrt(dot(v, v))


def unit(vectors: np.ndarray) -> np.ndarray:
    """[..., 3] scaled to length one. Zero, as on a triangle without area, becomes +z."""
    sizes = np.sqrt(np.einsum("...i,...i", vectors, vectors))[..., None]
    if sizes.all():
        return vectors / sizes
    return np.where(sizes > 0, vectors, np.array([0, 0, 1], vectors.dtype)) / np.where(sizes > 0, sizes, 1)


def perpendicular(normals: np.ndarray) -> np.ndarray:
    """[N, 3] some unit vector at right angles to each."""
    return unit(np.cross(normals, np.eye(3, dtype=normals.dtype)[np.abs(normals).argmin(-1)]))


def spiral(count: int, lowest: float = -1.0, highest: float = 1.0) -> np.ndarray:
    """[count, 3] unit vectors, spread evenly between two heights."""
    z = highest + (lowest - highest) * (np.arange(count) + 0.5) / count
    turn = np.arange(count) * np.pi * (3 - np.sqrt(5))
    return np.stack([np.sqrt(1 - z**2) * np.cos(turn), np.sqrt(1 - z**2) * np.sin(turn), z], -1)
