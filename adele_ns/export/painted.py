"""A mesh with its looks, as the writers take it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from scipy.spatial import KDTree

from adele_ns.export.vectors import unit
from adele_ns.geometry.mesh import Mesh
from adele_ns.kernels.cpu.jit import array

if TYPE_CHECKING:
    from adele_ns.export.textures import Textures

GAPS = (1e-5, 2e-4)
"""The least and the greatest distance, as shares of the mesh's size, at which its vertices are kept apart."""


@dataclass(frozen=True)
class Painted:
    vertices: np.ndarray
    """[N, 3] float64."""
    faces: np.ndarray
    """[F, 3]"""
    normals: np.ndarray
    """[N, 3]"""
    looks: np.ndarray | Textures
    """[N, 3] uint8 sRGB vertex colours, or textures."""

    @staticmethod
    def of(mesh: Mesh, looks: np.ndarray | Textures) -> Painted:
        return Painted(array(mesh.vertices, float), mesh.faces.numpy(), unit(array(mesh.vertex_normals())), looks)

    def placed(self, matrix: np.ndarray, floor_axis: int | None = None) -> Painted:
        """Moved by a similarity [4, 4], with no two vertices that a reader would merge.

        What then lies on the floor, where the given coordinate is zero, lies on it exactly.
        """
        linear, looks = matrix[:3, :3], self.looks
        if not isinstance(looks, np.ndarray):
            tangents = np.hstack([unit(looks.tangents[:, :3] @ linear.T), looks.tangents[:, 3:]])
            looks = replace(looks, tangents=tangents)
        vertices = _separated(self.vertices @ linear.T + matrix[:3, 3], floor_axis)
        return Painted(vertices, self.faces, unit(self.normals @ linear.T), looks)


def fits_single_precision(vertices: np.ndarray) -> bool:
    """Whether the mesh is near enough to the origin to survive 32-bit floats."""
    return _rounding_gap(vertices) <= GAPS[1] * np.ptp(vertices, axis=0).max()


def _rounding_gap(vertices: np.ndarray) -> float:
    return 2 * float(np.spacing(np.abs(vertices).max().astype(np.float32)))


def _separated(vertices: np.ndarray, floor_axis: int | None) -> np.ndarray:
    """Nudge coincident vertices apart, in place. Readers that merge by position would pinch the mesh there."""
    gap = GAPS[0] * np.ptp(vertices, axis=0).max()
    if fits_single_precision(vertices):
        gap = max(gap, _rounding_gap(vertices))
    random = np.random.default_rng(0)
    on_floor = (np.arange(3) == floor_axis) & (vertices < 10 * gap)
    vertices[on_floor] = 0
    while len(pairs := KDTree(vertices, balanced_tree=False).query_pairs(gap, output_type="ndarray")):
        crowded = np.unique(pairs[:, 1])
        vertices[crowded] += random.normal(0, gap, (len(crowded), 3)) * ~on_floor[crowded]
    return vertices
