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
NEAR = 0.001
"""Most points find their place within this share of it, with one ray."""
CLEARANCE = 0.003
"""Rays leave the surface at this height, as a share of the diagonal, so that its own facets do not stop them."""


class Detail:
    """A closed mesh with normals that are smooth except at creases."""

    def __init__(self, mesh: Mesh) -> None:
        vertices, faces, areas = array(mesh.vertices), array(mesh.faces, np.int32), array(mesh.area_normals())
        self._tracer = Tracer(trimesh.Trimesh(vertices, faces, process=False))
        self._vertices, self._faces, self._face_normals = vertices, faces, unit(areas)
        sums = _corner_normals(find_twins(faces.ravel(), len(vertices)), areas, self._face_normals)
        self._corner_normals = unit(sums)
        self.size = float(self._tracer.mesh.scale)

    def sample(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Points and normals [count, 3], drawn evenly over the area."""
        random, areas = np.random.default_rng(0), self._tracer.mesh.area_faces
        faces, weights = random.choice(len(areas), count, p=areas / areas.sum()), random.dirichlet([1, 1, 1], count)
        return interpolate(self._vertices, self._faces[faces], weights), unit(self._normals(faces, weights))

    def open_towards(self, points: np.ndarray, normals: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """[N, D] whether each point faces each unit direction [D, 3], with nothing in the way."""
        facing = normals @ directions.T > 0
        which, way = np.nonzero(facing)
        starts = (points + CLEARANCE * self.size * normals)[which]
        facing[which, way] = ~self._tracer.blocks(starts, starts + self.size * directions[way])
        return facing

    def project(self, points: np.ndarray, normals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The nearest points along the normals, either way, that face the same side; and the normals there.

        A point that finds none stays as it is.
        """
        found_points, found_normals = points.copy(), normals.copy()
        nearest, left = np.full(len(points), REACH * self.size), np.arange(len(points))
        for way, behind in (-1, NEAR), (1, 1e-5), (-1, 1e-5):
            directions = way * normals.take(left, 0)
            starts = points.take(left, 0) - directions * np.float32(behind * self.size)
            hit, faces, weights = self._tracer.cast(starts, directions)
            rays, places = left[hit], interpolate(self._vertices, self._faces.take(faces, 0), weights)
            along = normals.take(rays, 0)
            distances = np.abs(np.einsum("ni,ni->n", places - points.take(rays, 0), along))
            better = (distances < nearest[rays]) & (np.einsum("ni,ni->n", self._face_normals.take(faces, 0), along) > 0)
            rays = rays[better]
            nearest[rays], found_points[rays] = distances[better], places[better]
            found_normals[rays] = self._normals(faces[better], weights[better])
            if behind == NEAR and not len(left := np.flatnonzero(nearest > NEAR * self.size)):
                break
        return found_points, unit(found_normals)

    def _normals(self, faces: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return interpolate(self._corner_normals, 3 * faces[:, None] + np.arange(3), weights)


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
