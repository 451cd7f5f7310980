"""Meshes and point clouds, and the geometric questions that scoring asks of them."""

from __future__ import annotations

import codecs
import io
from pathlib import Path
from typing import cast

import numpy as np
import open3d as o3d
import trimesh
from scipy.spatial import KDTree
from trimesh.visual import ColorVisuals

from adele_ns.data.files import reading
from adele_ns.errors import AdeleError

FORMATS = (".ply", ".obj", ".stl", ".glb", ".off", ".xyz")


def read_surface(path: Path) -> trimesh.Trimesh | trimesh.PointCloud:
    """A file's triangles, with the vertices that its format or an atlas split joined again, or else its points."""
    if path.suffix.lower() not in FORMATS or not path.is_file():
        raise AdeleError(f"{path} is not a file of one of these kinds: {', '.join(FORMATS)}.")
    with reading(path):
        file = io.BytesIO(path.read_bytes().removeprefix(codecs.BOM_UTF8))  # or an OBJ loses its first vertex
        scene = trimesh.load_scene(file, path.suffix[1:].lower(), process=False, skip_materials=True)
        parts = [part for part in scene.dump() if isinstance(part, trimesh.Trimesh | trimesh.PointCloud)]
    if any(map(_is_cut_short, parts)):
        raise AdeleError(f"{path} is cut short: it holds less than its header states.")
    meshes = [part for part in parts if isinstance(part, trimesh.Trimesh) and len(part.faces)]
    points = np.vstack([np.empty((0, 3)), *(part.vertices for part in meshes or parts)])
    if not len(points) or not np.isfinite(points).all():
        raise AdeleError(f"{path} is empty, or has coordinates that are not finite.")
    if not meshes:
        return trimesh.PointCloud(points)
    mesh = cast(trimesh.Trimesh, trimesh.util.concatenate(meshes))
    if mesh.faces.min() < 0 or mesh.faces.max() >= len(points) or not mesh.area > 0:
        raise AdeleError(f"{path} has no area, or triangles whose vertices do not exist.")
    if not mesh.is_watertight:
        _, first, inverse = np.unique(points, axis=0, return_index=True, return_inverse=True)
        mesh.update_vertices(first, inverse.ravel())
    mesh.remove_unreferenced_vertices()
    return mesh


def read_mesh(path: Path) -> trimesh.Trimesh:
    surface = read_surface(path)
    if not isinstance(surface, trimesh.Trimesh):
        raise AdeleError(f"{path} holds points, but a triangle mesh is needed.")
    return surface


def _is_cut_short(part: trimesh.Trimesh | trimesh.PointCloud) -> bool:
    """trimesh accepts a text PLY that ends early."""
    held = {"vertex": len(part.vertices), "face": len(getattr(part, "faces", ()))}
    return any(held.get(name, np.inf) < stated["length"] for name, stated in part.metadata.get("_ply_raw", {}).items())


def vertex_colours(mesh: trimesh.Trimesh) -> np.ndarray | None:
    """[N, 3] in 0..1, if the mesh has them."""
    visual = mesh.visual
    return visual.vertex_colors[:, :3] / 255 if isinstance(visual, ColorVisuals) and visual.kind == "vertex" else None


class Tracer:
    """Ray and nearest-point queries on a mesh. Embree's floats are single, so it gets the mesh centred and scaled."""

    def __init__(self, mesh: trimesh.Trimesh) -> None:
        self.mesh, self._centre, self._scale = mesh, mesh.bounds.mean(0), mesh.scale
        self._scene = o3d.t.geometry.RaycastingScene()
        self._scene.add_triangles(self._local(mesh.vertices), np.array(mesh.faces, np.uint32))

    def nearest(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The distances [N] from points [N, 3] to the surface, and its normals [N, 3] there."""
        local = self._local(points)
        found = self._scene.compute_closest_points(local)
        distances = np.linalg.norm(found["points"].numpy() - local, axis=-1).astype(float) * self._scale
        return distances, self.mesh.face_normals[found["primitive_ids"].numpy()]

    def cast(self, origins: np.ndarray, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Which rays [..., 3] hit; for those, the triangles [M] and the weights [M, 3] of their corners."""
        found = self._scene.cast_rays(self._rays(origins, directions))
        hit = np.isfinite(found["t_hit"].numpy())
        uv = found["primitive_uvs"].numpy()[hit].astype(float)
        return hit, found["primitive_ids"].numpy()[hit], np.column_stack([1 - uv.sum(-1), uv])

    def blocks(self, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """[N] whether the surface crosses each segment."""
        return self._scene.test_occlusions(self._rays(starts, ends - starts), tfar=1.0).numpy()

    def interpolate(self, values: np.ndarray, faces: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """[M, C] per-vertex values at the hits that `cast` found."""
        return np.einsum("mk,mkc->mc", weights, values[self.mesh.faces[faces]])

    def _local(self, points: np.ndarray) -> np.ndarray:
        return np.array((points - self._centre) / self._scale, np.float32)

    def _rays(self, origins: np.ndarray, directions: np.ndarray) -> np.ndarray:
        parts = np.broadcast_arrays(self._local(origins), directions / self._scale)
        return np.concatenate(parts, -1, dtype=np.float32)


def cloud_distances(points: np.ndarray, cloud: np.ndarray, limit: float = np.inf) -> np.ndarray:
    """[N] from each point to the nearest in the cloud; infinite beyond `limit`, which speeds the search."""
    return KDTree(cloud, balanced_tree=False).query(points, distance_upper_bound=limit, workers=-1)[0]


def cloud_normals(points: np.ndarray, cloud: np.ndarray) -> np.ndarray:
    """[N, 3] normals, of either sign, of the planes that fit the cloud's 16 points nearest to each point."""
    ranks = np.arange(min(16, len(cloud))) + 1
    near = cloud[KDTree(cloud, balanced_tree=False).query(points, ranks, workers=-1)[1]]
    near -= near.mean(1, keepdims=True)
    return np.linalg.eigh(near.transpose(0, 2, 1) @ near)[1][..., 0]
