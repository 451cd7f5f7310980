"""Three-vectors as tuples, which Numba keeps in registers."""

from __future__ import annotations

import numpy as np
from numba import njit

Vector = tuple[float, float, float]

kernel = njit(cache=True, error_model="numpy")


@kernel
def row(array: np.ndarray, index: int) -> Vector:
    return np.float64(array[index, 0]), np.float64(array[index, 1]), np.float64(array[index, 2])


@kernel
def set_row(array: np.ndarray, index: int, v: Vector) -> None:
    array[index, 0], array[index, 1], array[index, 2] = v


@kernel
def add(u: Vector, v: Vector) -> Vector:
    return u[0] + v[0], u[1] + v[1], u[2] + v[2]


@kernel
def sub(u: Vector, v: Vector) -> Vector:
    return u[0] - v[0], u[1] - v[1], u[2] - v[2]


@kernel
def scaled(v: Vector, factor: float) -> Vector:
    return v[0] * factor, v[1] * factor, v[2] * factor


@kernel
def dot(u: Vector, v: Vector) -> float:
    return u[0] * v[0] + u[1] * v[1] + u[2] * v[2]


@kernel
def cross(u: Vector, v: Vector) -> Vector:
    return u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]


@kernel
def length(v: Vector) -> float:
    return np.sqrt(dot(v, v))
