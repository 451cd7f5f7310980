"""The picture in preview.png."""

from pathlib import Path

import numpy as np
import torch
import trimesh
from PIL import Image
from scipy.spatial.transform import Rotation

from adele_ns.export.inspection import Inspector
from adele_ns.export.overview import close_up
from adele_ns.geometry.cameras import Pinholes
from adele_ns.geometry.views import Views

AROUND = Rotation.from_euler("xz", [[-115, turn] for turn in (20, 110, 200, 290)], degrees=True).as_matrix()
"""Views for when there are no cameras."""
TILE = 800
"""A view's side as it is rendered. The picture is then halved, which smooths its edges."""


def write_preview(inspector: Inspector, views: Views | None, path: Path) -> None:
    """A column a view: the photo (if there are photos), the colours and the normals."""
    count = len(AROUND)
    if views is None:
        cameras = _cameras_around(inspector.tracer.mesh)
        columns = [_render(inspector, cameras[view : view + 1]) for view in range(count)]
    else:
        chosen = np.unique(np.arange(count) * len(views) // count).tolist()
        close_ups = (close_up(inspector.mesh.vertices, views, view, TILE) for view in chosen)
        columns = [np.vstack([photo, _render(inspector, camera)]) for camera, photo in close_ups]
    Image.fromarray(np.hstack(columns)).reduce(2).save(path)


def _render(inspector: Inspector, camera: Pinholes) -> np.ndarray:
    """[2 TILE, TILE, 3] the colours above the normals, on white."""
    hit, faces, weights = inspector.tracer.cast(camera.eyes.numpy(), camera.rays().numpy())
    tiles = np.full((2, TILE, TILE, 3), 255, np.uint8)
    tiles[0, hit] = inspector.colours_at(faces, weights).round()
    facing = inspector.normals_at(faces, weights) @ camera.rotations[0].numpy() * [1, -1, -1]
    tiles[1, hit] = (127.5 * (1 + facing)).round()
    return tiles.reshape(2 * TILE, TILE, 3)


def _cameras_around(mesh: trimesh.Trimesh) -> Pinholes:
    count, eyes = len(AROUND), mesh.bounds.mean(0) - 2 * mesh.scale * AROUND[..., 2]
    intrinsics = TILE * torch.tensor([2, 2, 0.5, 0.5]).expand(count, 4)
    return Pinholes(intrinsics, torch.tensor(AROUND).float(), torch.tensor(eyes).float(), torch.full((count, 2), TILE))
