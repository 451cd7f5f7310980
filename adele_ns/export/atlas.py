"""UV unwrapping, and which point of the mesh each texel shows. As in OBJ files, v points up the image."""

from dataclasses import dataclass

import numpy as np
import xatlas

from adele_ns.export.vectors import perpendicular, unit
from adele_ns.kernels.cpu.jit import exact

PATCH_FACES = 4000
"""xatlas's time grows faster than the square of a mesh's size, so it gets the mesh in patches."""
PADDING = 3
GUTTER = 1.5
"""Texels this near a triangle show its nearest point, so that bilinear filtering reads nothing else."""


@dataclass(frozen=True)
class Atlas:
    """A mesh's M vertices after cutting it along the seams."""

    sources: np.ndarray
    """[M] the vertex that each is a copy of."""
    faces: np.ndarray
    """[F, 3] the mesh's triangles, in order."""
    uvs: np.ndarray
    """[M, 2] in 0..1."""


def unwrap(vertices: np.ndarray, faces: np.ndarray, size: int) -> Atlas:
    """Lay the triangles out without overlap for a texture of size x size."""
    # xatlas's thresholds are absolute: it ignores triangles that are small in the given units.
    vertices = (vertices - vertices.mean(0)) * (1000 / np.ptp(vertices, axis=0).max())
    patches = _patches(vertices[faces].mean(1), np.arange(len(faces)))
    packer, used = xatlas.Atlas(), []
    for patch in patches:
        own, corners = np.unique(faces[patch], return_inverse=True)
        packer.add_mesh(vertices[own].astype(np.float32), corners.reshape(-1, 3).astype(np.uint32))
        used.append(own)
    packing = xatlas.PackOptions()
    packing.resolution, packing.padding = size, PADDING
    packer.generate(xatlas.ChartOptions(), packing)

    sources, uvs, cut_faces, count = [], [], np.empty_like(faces), 0
    for index, patch in enumerate(patches):
        copies, corners, coordinates = packer[index]
        cut_faces[patch] = corners + count
        count += len(copies)
        sources.append(used[index][copies])
        uvs.append(coordinates)
    return Atlas(np.concatenate(sources), cut_faces, np.concatenate(uvs))


def _patches(centres: np.ndarray, faces: np.ndarray) -> list[np.ndarray]:
    if len(faces) <= PATCH_FACES:
        return [faces]
    order = faces[centres[faces, np.ptp(centres[faces], axis=0).argmax()].argsort()]
    return [patch for half in np.array_split(order, 2) for patch in _patches(centres, half)]


def vertex_tangents(atlas: Atlas, vertices: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """[M, 4] glTF tangents: the unit direction of growing u, and the sign that turns normal x tangent towards v."""
    edges, steps = (
        corners[:, 1:] - corners[:, :1] for corners in (vertices[atlas.sources][atlas.faces], atlas.uvs[atlas.faces])
    )
    winding = np.sign(steps[:, 0, 0] * steps[:, 1, 1] - steps[:, 0, 1] * steps[:, 1, 0])[:, None]
    along_u = unit(edges[:, 0] * steps[:, 1, 1:] - edges[:, 1] * steps[:, 0, 1:]) * winding
    sums = np.zeros((len(atlas.uvs), 4), np.float32)
    np.add.at(sums, atlas.faces, np.hstack([along_u, winding])[:, None])
    normals = normals[atlas.sources]
    tangents = sums[:, :3] - normals * (sums[:, :3] * normals).sum(-1, keepdims=True)
    defined = np.linalg.norm(tangents, axis=-1, keepdims=True) > 1e-2
    signs = np.where(sums[:, 3:] < 0, -1, 1)
    return np.hstack([np.where(defined, unit(tangents), perpendicular(normals)), signs], dtype=np.float32)


def texel_owners(atlas: Atlas, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Each texel's triangle [size, size], -1 between the charts, and its barycentric weights [size, size, 3]."""
    corners = atlas.uvs[atlas.faces].astype(float)
    return _rasterise(corners[..., 0] * size - 0.5 + 1j * ((1 - corners[..., 1]) * size - 0.5), size)


@exact
def _rasterise(triangles: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Corners are complex numbers, column + i row."""
    owners, weights = np.full((size, size), -1, np.int32), np.zeros((size, size, 3), np.float32)
    distances = np.full((size, size), GUTTER**2, np.float32)
    for face in range(len(triangles)):
        a, b, c = triangles[face]
        rows, columns = _span(a.imag, b.imag, c.imag, size), _span(a.real, b.real, c.real, size)
        for y in range(rows[0], rows[1]):
            for x in range(columns[0], columns[1]):
                if distances[y, x] > 0:
                    distance, u, v = _nearest(b - a, c - a, complex(x, y) - a)
                    if distance < distances[y, x]:
                        distances[y, x], owners[y, x] = distance, face
                        weights[y, x, 0], weights[y, x, 1], weights[y, x, 2] = 1 - u - v, u, v
    return owners, weights


@exact
def _span(a: float, b: float, c: float, size: int) -> tuple[int, int]:
    return max(int(min(a, b, c) - GUTTER), 0), min(int(max(a, b, c) + GUTTER) + 1, size)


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
