"""UV unwrapping, and which point of the mesh each texel shows. As in OBJ files, v points up the image."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import xatlas
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from adele_ns.export.vectors import perpendicular, unit
from adele_ns.kernels.cpu.jit import exact

PATCH_FACES = 4000
"""xatlas's time grows faster than the square of a mesh's size, so it gets the mesh in patches."""
SPAN = 1000
"""The mesh's size as xatlas gets it. Its thresholds are absolute: it ignores triangles that are small in its units."""
MOST_STRETCH = 3.0
"""A triangle leaves its chart if an edge is this many times too long or too short there, give or take SLACK."""
SLACK = SPAN / 500
LEAST_AREA = 1e-6
"""Safely above the area at which the packer ignores a triangle, and so leaves its corners behind."""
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
    vertices = (vertices - vertices.mean(0)) * (SPAN / np.ptp(vertices, axis=0).max())
    # All at once: xatlas knows a chart by its arrays' addresses, and takes one at a freed address for the earlier one.
    charts = [
        (piece, sources, np.ascontiguousarray(uvs, np.float32), np.ascontiguousarray(corners, np.uint32))
        for piece, sources, uvs, corners in _sound_charts(_draft(vertices, faces), vertices)
    ]
    packer = xatlas.Atlas()
    for _, _, uvs, corners in charts:
        packer.add_uv_mesh(uvs, corners)
    return _generate(packer, [chart[:2] for chart in charts], size)


def _draft(vertices: np.ndarray, faces: np.ndarray) -> Atlas:
    """xatlas's charts, with u and v to one scale."""
    packer, pieces = xatlas.Atlas(), []
    for patch in _patches(vertices[faces].mean(1), np.arange(len(faces))):
        own, corners = _renumbered(faces[patch])
        packer.add_mesh(vertices[own].astype(np.float32), corners.astype(np.uint32))
        pieces.append((patch, own))
    atlas = _generate(packer, pieces, SPAN)
    return replace(atlas, uvs=atlas.uvs.astype(float) * [packer.width, packer.height])


def _sound_charts(draft: Atlas, vertices: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
    """Charts at the mesh's scale: each one's triangles, its vertices' sources and uvs, and its triangles' corners.

    Where flat parts have slivers, xatlas can throw a corner many times the mesh's size away, and such a chart would
    crowd out all others. So each triangle that has lost its shape becomes a chart of its own.
    """
    faces = draft.sources[draft.faces]
    shapes = vertices[faces]
    true, drawn = _edge_lengths(shapes), _edge_lengths(draft.uvs[draft.faces])
    loose = np.ones(len(shapes), bool)
    for chart in _charts(draft):
        scale = np.median(true[chart] / (drawn[chart] + 1e-9))
        shorter, longer = np.sort([true[chart], scale * drawn[chart]], 0)
        edges = np.diff((scale * draft.uvs[draft.faces[chart]]).astype(np.float32), axis=1)
        areas = np.abs(edges[:, 0, 0] * edges[:, 1, 1] - edges[:, 0, 1] * edges[:, 1, 0]) / 2
        sound = chart[(longer < MOST_STRETCH * shorter + SLACK).all(1) & (areas > LEAST_AREA)]
        if len(sound):
            loose[sound] = False
            own, corners = _renumbered(draft.faces[sound])
            yield sound, draft.sources[own], scale * draft.uvs[own], corners
    for face in np.flatnonzero(loose):
        yield np.array([face]), faces[face], _laid_flat(shapes[face]), np.array([[0, 1, 2]])


def _charts(atlas: Atlas) -> list[np.ndarray]:
    """The triangles of each connected part."""
    links = atlas.faces[:, :2].ravel(), atlas.faces[:, 1:].ravel()
    graph = coo_matrix((np.ones(len(links[0])), links), shape=(len(atlas.uvs),) * 2)
    labels = connected_components(graph, directed=False)[1][atlas.faces[:, 0]]
    order = labels.argsort(kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)


def _edge_lengths(triangles: np.ndarray) -> np.ndarray:
    return np.linalg.norm(triangles - np.roll(triangles, 1, 1), axis=-1)


def _laid_flat(triangle: np.ndarray) -> np.ndarray:
    """[3, 2] for corners [3, 3]. A sliver is widened, so that it has an area."""
    base, side = triangle[1:] - triangle[0]
    width, height = np.maximum(np.linalg.norm([base, np.cross(unit(base), side)], axis=-1), SLACK / 10)
    return np.array([[0, 0], [width, 0], [unit(base) @ side, height]])


def _renumbered(faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The vertices that some triangles use, and the triangles as indices into those."""
    own, corners = np.unique(faces, return_inverse=True)
    return own, corners.reshape(-1, 3)


def _generate(packer: xatlas.Atlas, pieces: list[tuple[np.ndarray, np.ndarray]], size: int) -> Atlas:
    """Chart and pack. For each mesh that the packer got, `pieces` has the triangles and vertices that it stands for."""
    packing = xatlas.PackOptions()
    packing.resolution, packing.padding = size, PADDING
    packer.generate(xatlas.ChartOptions(), packing)

    sources, uvs, count = [], [], 0
    faces = np.empty((sum(len(piece) for piece, _ in pieces), 3), np.int64)
    for index, (piece, own) in enumerate(pieces):
        copies, corners, coordinates = packer[index]
        faces[piece] = corners + count
        count += len(copies)
        sources.append(own[copies])
        uvs.append(coordinates)
    return Atlas(np.concatenate(sources), faces, np.concatenate(uvs))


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
