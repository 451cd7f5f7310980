"""A mottled ball on a mottled floor, whose photos and depth are known exactly through any lens."""

from dataclasses import dataclass, field

import cv2
import numpy as np
import torch
from PIL import Image
from scipy.ndimage import map_coordinates

from adele_ns.capture.frame import points_in_input
from adele_ns.data.datamanager import AdeleDataManagerConfig

from ..data.captures import TURN, UNIT, Rig, edit_json, write_nerfstudio

RADIUS, FLOOR, REACH = 0.7, -0.5, 2.2
"""The floor is a disc. Lengths are in UNITs."""
NOISE = np.random.default_rng(0).random((64, 64, 64))


def signed_distance(points):
    floor = np.maximum(points[..., 2] - FLOOR, np.linalg.norm(points[..., :2], axis=-1) - REACH)
    return np.minimum(np.linalg.norm(points, axis=-1) - RADIUS, floor)


@dataclass
class World(Rig):
    names: list = field(default_factory=lambda: [f"{index:03}.png" for index in range(12)])
    stride: float = 2 / 3
    """Between cameras, in eighths of a turn."""

    def pose(self, index):
        pose = super().pose(index * self.stride)
        pose[:3, 3] += UNIT * TURN @ [0, 0, 0.3 * np.sin(index)]
        return pose

    def local(self, points):
        return (points - self.centre) @ TURN / UNIT

    def trace(self, pose, matrix, size, distortion=None):
        """[H, W] depth along z in the units of the poses, 0 in the sky, and the points [H, W, 3] that were hit."""
        pixels = np.stack(np.meshgrid(np.arange(size[0]), np.arange(size[1])), -1) + 0.5
        flat = cv2.undistortPoints(pixels.reshape(-1, 1, 2), matrix, distortion).reshape(pixels.shape)
        rays, eye = np.dstack([flat, np.ones(size[::-1])]) @ pose[:3, :3].T @ TURN, self.local(pose[:3, 3])
        a, b = (rays**2).sum(-1), rays @ eye
        with np.errstate(invalid="ignore"):
            ball = (-b - np.sqrt(b * b - a * (eye @ eye - RADIUS**2))) / a
        floor = (FLOOR - eye[2]) / rays[..., 2]
        floor[(floor < 0) | (np.linalg.norm((eye + floor[..., None] * rays)[..., :2], axis=-1) > REACH)] = np.nan
        depth = np.nan_to_num(np.fmin(ball, floor))
        return UNIT * depth, eye + depth[..., None] * rays

    def depth(self, index, shrink=1):
        size = (self.size[0] // shrink, self.size[1] // shrink)
        return self.trace(self.pose(index), self.matrix / [[shrink], [shrink], [1]], size, np.array(self.distortion))[0]

    def photo(self, index):
        depth, points = self.trace(self.pose(index), self.matrix, self.size, np.array(self.distortion))
        grey = sum(map_coordinates(NOISE, points.T * cells, order=1, mode="grid-wrap").T for cells in (7, 17))
        return Image.fromarray((np.clip(grey - 0.5, 0, 1) * 255 * (depth > 0)).astype(np.uint8)).convert("RGB")

    def errors(self, depths, manager):
        """How far each known depth lies from the surface, in UNITs."""
        return np.abs(signed_distance(self.local(points_in_input(depths.points()[1], manager.model_to_input.numpy()))))


def write_with_depth(folder, world, suffix=".png", make=None, **extra):
    """By default in hundredths of the poses' unit, and at half the photos' size."""
    write_nerfstudio(folder, world, **extra)
    (folder / "depth").mkdir()

    def add(meta):
        for index, frame in enumerate(meta["frames"]):
            frame["depth_file_path"] = f"./depth/{index}{suffix}"
            values = make(index) if make else world.depth(index, 2) * 100
            if suffix == ".npy":
                np.save(folder / frame["depth_file_path"], values)
            else:
                Image.fromarray(values.round().astype(np.uint16)).save(folder / frame["depth_file_path"])

    edit_json(folder / "transforms.json", add)


def manager_for(folder, run=None, finds_subject=False, **options):
    config = AdeleDataManagerConfig(data=folder, **options)
    if run:
        run.mkdir()
        config.bind_to_run(run, finds_subject, torch.device("cpu"))
    return config.setup()
