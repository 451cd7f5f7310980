"""Finds, for points of a simplified mesh, the place on the full mesh that they stand for."""

import numpy as np
import trimesh

from adele_ns.export.halfedges import find_twins, preceding
from adele_ns.export.vectors import add, dot, row, set_row, unit
from adele_ns.geometry.mesh import Mesh
from adele_ns.geometry.tracer import Tracer, interpolate
from adele_ns.kernels.cpu.jit import array, exact

CREASE_COSINE = 0.75
"""Normals are not smoothed between triangles that differ by more than this, about 40 degrees."""
REACH = 0.03
"""How far the two meshes may lie apart, as a share of the full one's diagonal."""


class Detail:
    """A closed mesh with normals that are smooth except at creases."""

    def __init__(self, mesh: Mesh) -> None:
        vertices, faces, areas = array(mesh.vertices), array(mesh.faces, np.int32), array(mesh.area_normals())
        self._tracer = Tracer(trimesh.Trimesh(vertices, faces, process=False))
        self._vertices, self._faces, self._face_normals = vertices, faces, unit(areas)
        sums = _corner_normals(find_twins(faces.ravel(), len(vertices)), areas, self._face_normals)
        self._corner_normals = unit(sums)

    def project(self, points: np.ndarray, normals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The nearest points along the normals, either way, that face the same side; and the normals there.

        A point that finds none stays as it is.
        """
        found_points, found_normals, size = points.copy(), normals.copy(), self._tracer.mesh.scale
        nearest = np.full(len(points), REACH * size)
        for directions in (normals, -normals):
            hit, faces, weights = self._tracer.cast(points - directions * np.float32(1e-5 * size), directions)
            rays, places = np.flatnonzero(hit), interpolate(self._vertices, self._faces[faces], weights)
            distances = np.abs(np.einsum("ni,ni->n", places - points[rays], normals[rays]))
            better = (distances < nearest[rays]) & (np.einsum("ni,ni->n", self._face_normals[faces], normals[rays]) > 0)
            rays = rays[better]
            nearest[rays], found_points[rays] = distances[better], places[better]
            corners = 3 * faces[better, None] + np.arange(3)
            found_normals[rays] = interpolate(self._corner_normals, corners, weights[better])
        return found_points, unit(found_normals)


@exact
def _corner_normals(twins: np.ndarray, area_normals: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """[3F, 3] for each corner, the sum of the area normals around its vertex that are near its triangle's own."""
    sums = np.empty((len(twins), 3), np.float32)
    for corner in range(len(twins)):
        total, spoke = row(area_normals, corner // 3), twins[preceding(corner)]
        while spoke != corner and spoke >= 0:
            if dot(row(normals, spoke // 3), row(normals, corner // 3)) > CREASE_COSINE:
                total = add(total, row(area_normals, spoke // 3))
            spoke = twins[preceding(spoke)]
        set_row(sums, corner, total)
    return sums
