"""Writes the demo's scene: photos and poses in nerfstudio's format, and the true surface."""

import json
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation
from trimesh import unitize

from adele_ns.demo.studio import Studio
from adele_ns.demo.teapot import teapot
from adele_ns.export.vectors import spiral

DISTANCE, RADIUS = 3.3, 1.1
"""Of the cameras, and of a sphere around the teapot, in its own units."""
SCALE, CENTRE = 2.5, (4.0, -1.5, 2.0)
TURN = Rotation.from_rotvec([0.5, -0.3, 0.8]).as_matrix()
"""From the teapot's frame to the scene's: real captures are never centred, upright or of unit size."""


def write_scene(folder: Path, views: int = 36, size: tuple[int, int] = (320, 240), test_views: int = 4) -> Path:
    """Write transforms.json, images/ (RGBA, `size` is width and height) and truth/ into `folder`, and return it.

    There are `views` training photos, then `test_views` held-out ones.
    """
    focal = 1.4 * min(size[0], 4 / 3 * size[1])
    mesh = teapot(cell=float(np.clip(2 * DISTANCE / focal, 0.008, 0.03)))
    studio, random = Studio(mesh), np.random.default_rng(0)
    placement = np.eye(4)
    placement[:3, :3], placement[:3, 3] = SCALE * TURN, CENTRE
    (folder / "images").mkdir(parents=True, exist_ok=True)
    (folder / "truth").mkdir(exist_ok=True)

    frames = []
    directions = np.vstack([spiral(views, -0.7, 0.95), spiral(test_views, -0.1, 0.7) * [1, -1, 1]])
    for index, direction in enumerate(directions):
        pose = _look_at(DISTANCE * random.uniform(0.97, 1.1) * direction, random.uniform(-0.04, 0.04, 3))
        name = f"images/{index:03d}.png"
        Image.fromarray(studio.photograph(pose, focal, size)).save(folder / name, compress_level=1)
        placed = placement @ pose
        placed[:3, :3] /= SCALE
        frames.append({"file_path": name, "transform_matrix": placed.tolist()})

    names = [frame["file_path"] for frame in frames]
    lens = {"w": size[0], "h": size[1], "fl_x": focal, "fl_y": focal, "cx": size[0] / 2, "cy": size[1] / 2}
    held_out = {"val_filenames": names[views:], "test_filenames": names[views:]} if test_views else {}
    transforms = {"camera_model": "OPENCV", **lens, "train_filenames": names[:views], **held_out, "frames": frames}
    (folder / "transforms.json").write_text(json.dumps(transforms, indent=1))
    (folder / "truth/region.json").write_text(json.dumps({"centre": CENTRE, "radius": SCALE * RADIUS}))
    mesh.apply_transform(placement).export(folder / "truth/mesh.ply", vertex_normal=False)
    return folder


def _look_at(eye: np.ndarray, target: np.ndarray) -> np.ndarray:
    """[4, 4] camera to world, upright and looking along -z."""
    back = unitize(eye - target)
    right = unitize(np.cross([0, 0, 1], back))
    return np.vstack([np.column_stack([right, np.cross(back, right), back, eye]), [0, 0, 0, 1]])
