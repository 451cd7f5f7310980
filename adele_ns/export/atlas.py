"""UV unwrapping, and which point of the mesh each texel shows. As in OBJ files, v points up the image."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import xatlas
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from adele_ns.export.packing import pack
from adele_ns.export.texels import GUTTER, rasterise
from adele_ns.export.vectors import perpendicular, unit

Arrays = Sequence[np.ndarray]

PATCH_FACES = 2000
"""xatlas's time grows faster than the square of a mesh's size, so it gets the mesh in patches."""
SPAN = 1000
"""The mesh's size as xatlas gets it. Its thresholds are absolute: it ignores triangles that are small in its units."""
MOST_STRETCH = 3.0
"""A triangle leaves its chart if an edge is this many times too long or too short there, give or take SLACK."""
SLACK = SPAN / 500
LEAST_AREA = 1e-6
"""A triangle with less area than this in its chart has no texels of its own."""
UNSEEN_SCALE = 0.25
"""Parts that no photo saw get this many texels a side for each that the others get."""
LEAST_UNSEEN = 0.003
"""Unless they have less than this share of the area, and are not worth a seam."""


@dataclass(frozen=True)
class Atlas:
    """A mesh's M vertices after cutting it along the seams."""

    sources: np.ndarray
    """[M] the vertex that each is a copy of."""
    faces: np.ndarray
    """[F, 3] the mesh's triangles, in order."""
    uvs: np.ndarray
    """[M, 2] in 0..1."""


def unwrap(vertices: np.ndarray, faces: np.ndarray, size: int, seen: np.ndarray) -> Atlas:
    """Lay the triangles out without overlap for a texture of size x size, with most of it for those seen [F]."""
    vertices = (vertices - vertices.mean(0)) * (SPAN / np.ptp(vertices, axis=0).max())
    unseen, centres = _unseen_parts(vertices, faces, seen), vertices[faces].mean(1)
    patches = [patch for part in (~unseen, unseen) if part.any() for patch in _patches(centres, np.flatnonzero(part))]
    pieces, sources, uvs, corners = zip(*_sound_charts(_draft(vertices, faces, patches), vertices), strict=True)
    scaled = (points * (UNSEEN_SCALE if unseen[piece[0]] else 1) for piece, points in zip(pieces, uvs, strict=True))
    return _joined(pieces, sources, corners, pack(list(zip(scaled, corners, strict=True)), size))


def _unseen_parts(vertices: np.ndarray, faces: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """[F] the triangles of the larger connected parts that were not seen."""
    areas = np.linalg.norm(np.cross(*np.diff(vertices[faces], axis=1).transpose(1, 0, 2)), axis=-1)
    unseen = np.zeros(len(faces), bool)
    labels = _components(faces[~seen], len(vertices))
    unseen[~seen] = np.bincount(labels, areas[~seen])[labels] > LEAST_UNSEEN * areas.sum()
    return unseen


def _draft(vertices: np.ndarray, faces: np.ndarray, patches: list[np.ndarray]) -> Atlas:
    """xatlas's charts, with u and v to one scale."""
    charter, packing, owns = xatlas.Atlas(), xatlas.PackOptions(), []
    for patch in patches:
        own, corners = _renumbered(faces[patch])
        charter.add_mesh(vertices[own].astype(np.float32), corners.astype(np.uint32))
        owns.append(own)
    packing.resolution = SPAN
    charter.generate(xatlas.ChartOptions(), packing)
    copies, triangles, uvs = zip(*(charter[index] for index in range(len(patches))), strict=True)
    sources = [own[copied] for own, copied in zip(owns, copies, strict=True)]
    return _joined(patches, sources, triangles, [part.astype(float) * [charter.width, charter.height] for part in uvs])


def _joined(pieces: Arrays, sources: Arrays, corners: Arrays, uvs: Arrays) -> Atlas:
    """Each part has some of the mesh's triangles, its vertices' sources, its triangles' corners and its uvs."""
    faces = np.empty((sum(map(len, pieces)), 3), np.int64)
    for piece, own, first in zip(pieces, corners, np.cumsum([0, *map(len, sources)]), strict=False):
        faces[piece] = own + first
    return Atlas(np.concatenate(sources), faces, np.concatenate(uvs, dtype=np.float32))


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
    labels = _components(atlas.faces, len(atlas.uvs))
    order = labels.argsort(kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)


def _components(faces: np.ndarray, vertices: int) -> np.ndarray:
    """[F] a label that triangles share if vertices connect them."""
    links = faces[:, :2].ravel(), faces[:, 1:].ravel()
    graph = coo_matrix((np.ones(len(links[0])), links), shape=(vertices, vertices))
    return connected_components(graph, directed=False)[1][faces[:, 0]]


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
    return rasterise(corners[..., 0] * size - 0.5 + 1j * ((1 - corners[..., 1]) * size - 0.5), size, size, GUTTER)
