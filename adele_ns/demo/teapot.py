"""The demo's shape: a teapot with a handle (a hole), no lid (a hollow), a slender spout and twisted flutes."""

import numpy as np
import trimesh
from skimage.measure import marching_cubes

LOWER, UPPER = np.array([-0.98, -0.68, -0.56]), np.array([1.04, 0.68, 0.54])
"""Corners of a box around the teapot, which stands along z."""


def teapot(cell: float) -> trimesh.Trimesh:
    """One closed body with one handle, with edges of about `cell` (at most 0.03, or the spout breaks)."""
    x, y, z = np.meshgrid(*map(np.arange, LOWER, UPPER, [cell] * 3), indexing="ij", sparse=True)
    distance = _distance(x.astype(np.float32), y.astype(np.float32), z.astype(np.float32))
    distance[np.abs(distance) < cell / 100] = cell / 100  # a zero on the lattice would give triangles without area
    vertices, faces, _, _ = marching_cubes(distance, 0.0, spacing=(cell, cell, cell))
    return trimesh.Trimesh(vertices + LOWER, faces, process=False)


def _distance(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
    radius = np.hypot(x, y)
    flutes = 0.02 * np.cos(14 * np.arctan2(y, x) + 9 * z) * np.exp(-(((z + 0.05) / 0.26) ** 4))
    belly = 0.48 * (np.hypot(radius / 0.6, (z + 0.03) / 0.45) - 1) - flutes
    foot = np.hypot(np.maximum(radius - 0.3, 0), z + 0.46) - 0.05
    rim = np.hypot(radius - 0.34, z - 0.39) - 0.05
    bowl = np.hypot(radius, z - 0.43) - 0.31
    body = _blend(-_blend(-_blend(belly, foot, 0.05), bowl, 0.03), rim, 0.04)
    handle = np.hypot(np.hypot(x + 0.64, 0.9 * (z - 0.02)) - 0.23, 0.75 * y) - 0.045
    return _blend(_blend(body, handle, 0.05), _spout(x, y, z), 0.06)


def _spout(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
    """A tapering tube along an S in the plane y = 0."""
    along = np.linspace(0, 1, 200, dtype=np.float32)
    path_x, path_z = 0.48 + 0.46 * along + 0.06 * np.sin(2 * np.pi * along), 0.1 - 0.3 * np.cos(0.92 * np.pi * along)
    widths = 0.03 + 0.08 * (1 - along) ** 2
    gaps = np.hypot(x[..., None] - path_x, z[..., None] - path_z)
    nearest = (gaps - widths).argmin(-1)
    return np.hypot(np.hypot(x - path_x[nearest], z - path_z[nearest]), y) - widths[nearest]


def _blend(first: np.ndarray, second: np.ndarray, width: float) -> np.ndarray:
    """The union of two solids, with a fillet where they meet."""
    return np.minimum(first, second) - np.maximum(width - np.abs(first - second), 0) ** 2 / (4 * width)
