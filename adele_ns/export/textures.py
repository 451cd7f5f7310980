"""A mesh's colours, material and tangent-space normal map: baking them, and reading them as a renderer would."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import distance_transform_edt, map_coordinates

from adele_ns.export.atlas import Atlas, texel_owners, unwrap, vertex_tangents
from adele_ns.export.detail import Detail
from adele_ns.export.material import material
from adele_ns.export.paint import Painter, completed
from adele_ns.export.vectors import unit
from adele_ns.geometry.mesh import Mesh
from adele_ns.geometry.tracer import interpolate
from adele_ns.kernels.cpu.jit import array
from adele_ns.utils.progress import announce, chunks


@dataclass(frozen=True)
class Textures:
    atlas: Atlas
    tangents: np.ndarray
    """[M, 4]"""
    colour: np.ndarray
    """[S, S, 3] uint8 sRGB, as photographed."""
    normal: np.ndarray
    """[S, S, 3] uint8, linear: red along the tangent, green up the image, blue along the vertex normal."""
    material: tuple[np.ndarray, np.ndarray] | None = None
    """Both [S, S, 3] uint8: the sRGB base colour; and occlusion, roughness and metalness."""

    def colours_at(self, faces: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """[N, 3] in 0..255."""
        return self._sample(self.colour, faces, weights)

    def normals_at(self, vertex_normals: np.ndarray, faces: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """[N, 3] unit normals with the map applied."""
        axes = _axes(interpolate(_frames(self.atlas, self.tangents, vertex_normals), self.atlas.faces[faces], weights))
        local = self._sample(self.normal, faces, weights) / 127.5 - 1
        return unit(np.einsum("kni,nk->ni", np.stack(axes), local))

    def _sample(self, image: np.ndarray, faces: np.ndarray, weights: np.ndarray) -> np.ndarray:
        u, v = interpolate(self.atlas.uvs, self.atlas.faces[faces], weights).T
        at = np.stack([1 - v, u]) * len(image) - 0.5
        return np.stack([map_coordinates(image[..., k], at, float, order=1, mode="nearest") for k in range(3)], -1)


def bake(mesh: Mesh, detail: Detail, painter: Painter, size: int, with_material: bool) -> Textures:
    """Textures that give a simplified mesh the normals of `detail`, and the colours that `painter` finds there."""
    announce("Unwrapping")
    vertices, vertex_normals = array(mesh.vertices), unit(array(mesh.vertex_normals()))
    atlas = unwrap(vertices, mesh.faces.numpy(), size, _seen_faces(mesh, detail, painter))
    tangents = vertex_tangents(atlas, vertices, vertex_normals)
    positions, frames = vertices[atlas.sources], _frames(atlas, tangents, vertex_normals)
    owners, weights = texel_owners(atlas, size)
    owned = owners >= 0
    faces, weights = owners[owned], weights[owned]

    points, normals, encoded = np.empty_like(weights), np.empty_like(weights), np.empty(weights.shape, np.uint8)
    for part in chunks("Baking the normal map", len(faces)):
        corners = atlas.faces[faces[part]]
        t, b, n = _axes(interpolate(frames, corners, weights[part]))
        points[part], normals[part] = detail.project(interpolate(positions, corners, weights[part]), n)
        # Interpolated axes are not at right angles, so the coordinates along them come from the dual basis.
        duals = np.stack([np.cross(b, n), np.cross(n, t), np.cross(t, b)], 1)
        handedness = np.sign(np.einsum("ni,ni->n", duals[:, 2], n))[:, None]
        encoded[part] = (unit(np.einsum("nki,ni->nk", duals, normals[part]) * handedness) * 127.5 + 127.5).round()

    # The space between the charts repeats their nearest texels, so that mipmaps have no dark edges.
    rows, columns = distance_transform_edt(~owned, return_distances=False, return_indices=True)
    nearest = (np.cumsum(owned, dtype=np.int32) - 1).reshape(size, size)[rows, columns]
    colours = painter.colours(points, normals)
    textures = Textures(atlas, tangents, completed(points, *colours).take(nearest, 0), encoded.take(nearest, 0))
    if not with_material:
        return textures
    base, finish = material(detail, painter, points, normals, *colours)
    return replace(textures, material=(base.take(nearest, 0), finish.take(nearest, 0)))


def _seen_faces(mesh: Mesh, detail: Detail, painter: Painter) -> np.ndarray:
    """[F] whether a triangle is seen near any of its corners."""
    corners, normals = array(mesh.vertices[mesh.faces]), unit(array(mesh.area_normals()))
    inset = (corners + corners.mean(1, keepdims=True)) / 2
    return painter.sees(*detail.project(inset.reshape(-1, 3), normals.repeat(3, 0))).reshape(-1, 3).any(1)


def _frames(atlas: Atlas, tangents: np.ndarray, vertex_normals: np.ndarray) -> np.ndarray:
    """[M, 9] each vertex's tangent, bitangent and normal."""
    normals = vertex_normals[atlas.sources]
    return np.hstack([tangents[:, :3], np.cross(normals, tangents[:, :3]) * tangents[:, 3:], normals])


def _axes(frames: np.ndarray) -> list[np.ndarray]:
    return [unit(axis) for axis in np.split(frames, 3, -1)]
