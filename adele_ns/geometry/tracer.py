"""Ray and nearest-point queries on a mesh."""

import numpy as np
import open3d as o3d
import trimesh


class Tracer:
    """Embree's floats are single, so it gets the mesh centred and scaled."""

    def __init__(self, mesh: trimesh.Trimesh) -> None:
        self.mesh, self._scene = mesh, o3d.t.geometry.RaycastingScene()
        self._centre: np.ndarray = mesh.bounds.mean(0) if len(mesh.faces) else np.zeros(3)
        self._scale: float = mesh.scale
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

    def first_hits(self, origins: np.ndarray, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """[...] each ray's distance, in lengths of its direction and infinite for a miss, and its triangle."""
        found = self._scene.cast_rays(self._rays(origins, directions))
        return found["t_hit"].numpy(), found["primitive_ids"].numpy().astype(np.int64)

    def blocks(self, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """[N] whether the surface crosses each segment."""
        return self._scene.test_occlusions(self._rays(starts, ends - starts), tfar=1.0).numpy()

    def _local(self, points: np.ndarray) -> np.ndarray:
        return np.array((points - self._centre) / self._scale, np.float32)

    def _rays(self, origins: np.ndarray, directions: np.ndarray) -> np.ndarray:
        parts = np.broadcast_arrays(self._local(origins), directions / self._scale)
        return np.concatenate(parts, -1, dtype=np.float32)


def interpolate(values: np.ndarray, corners: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """[M, C] values [N, C] at barycentric weights [M, 3] between corners [M, 3]; in single precision unless doubles."""
    weights = weights.astype(np.result_type(values, np.float32), copy=False)
    return np.einsum("mk,mkc->mc", weights, values.take(corners, 0))
