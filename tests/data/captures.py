"""Tiny captures of one bright dot at a known place, projected by OpenCV and written in every layout."""

import json
from dataclasses import dataclass, field

import cv2
import numpy as np
import torch
from nerfstudio.data.utils import colmap_parsing_utils as colmap
from PIL import Image
from scipy.spatial.transform import Rotation

from adele_ns.capture.options import LoadingOptions, ParsingOptions
from adele_ns.capture.reading import read_capture
from adele_ns.capture.scene import Scene

COUNT = 8
TURN = Rotation.from_rotvec([0.4, -0.9, 0.3]).as_matrix()
UNIT = 40.0


@dataclass
class Rig:
    """Cameras on a ring in a frame that is turned, scaled and moved. They look near the dot, but not at it."""

    centre: tuple = (300.0, -200.0, 100.0)
    size: tuple = (120, 90)
    intrinsics: tuple = (130.0, 130.0, 60.0, 45.0)
    distortion: tuple = (0.0, 0.0, 0.0, 0.0)
    fisheye: bool = False
    names: list = field(default_factory=lambda: [f"{index:03}.png" for index in range(COUNT)])

    @property
    def dot(self):
        return self.centre + UNIT * TURN @ [0.5, -0.3, 0.3]

    @property
    def matrix(self):
        fx, fy, cx, cy = self.intrinsics
        return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])

    def pose(self, index):
        """[4, 4] camera to world, with OpenCV's axes."""
        angle = 2 * np.pi * index / COUNT
        eye = np.array([3 * np.cos(angle), 3 * np.sin(angle), 1 + index % 2 / 2])
        forward = -eye / np.linalg.norm(eye)
        right = np.array([-np.sin(angle), np.cos(angle), 0])
        axes = TURN @ np.column_stack([right, np.cross(forward, right), forward])
        return np.vstack([np.column_stack([axes, self.centre + UNIT * TURN @ eye]), [0, 0, 0, 1]])

    def distances(self, index):
        """[H, W] from each pixel's centre to the dot's image."""
        pose = self.pose(index)
        local = ((self.dot - pose[:3, 3]) @ pose[:3, :3])[None, None]
        project = cv2.fisheye.projectPoints if self.fisheye else cv2.projectPoints
        u, v = project(local, np.zeros(3), np.zeros(3), self.matrix, np.array(self.distortion))[0].ravel()
        return np.hypot(np.arange(self.size[0]) + 0.5 - u, np.arange(self.size[1])[:, None] + 0.5 - v)

    def photo(self, index):
        spot = np.exp(-((self.distances(index) / (self.size[0] / 40)) ** 2))
        return Image.fromarray((255 * spot).round().astype(np.uint8)).convert("RGB")

    def silhouette(self, index):
        return Image.fromarray((self.distances(index) < self.size[0] / 9).astype(np.uint8) * 255)

    def save(self, folder, draw=None, names=None, **options):
        folder.mkdir(parents=True, exist_ok=True)
        for index, name in enumerate(names or self.names):
            (draw or self.photo)(index).save(folder / name, **options)

    def frames(self, folder="images"):
        return [
            {"file_path": f"{folder}/{name}", "transform_matrix": (self.pose(index) * [1, -1, -1, 1]).tolist()}
            for index, name in enumerate(self.names)
        ]


def write_json(path, content):
    path.write_text(json.dumps(content, ensure_ascii=False), encoding="utf-8")


def edit_json(path, change):
    content = json.loads(path.read_bytes())
    change(content)
    write_json(path, content)


def write_nerfstudio(folder, rig, **extra):
    rig.save(folder / "images")
    keys = ("w", "h", "fl_x", "fl_y", "cx", "cy", "k1", "k2", *(("k3", "k4") if rig.fisheye else ("p1", "p2")))
    meta = dict(zip(keys, (*rig.size, *rig.intrinsics, *rig.distortion), strict=True))
    meta["camera_model"] = "OPENCV_FISHEYE" if rig.fisheye else "OPENCV"
    write_json(folder / "transforms.json", {**meta, "frames": rig.frames(), **extra})


def write_processed(folder, rig):
    applied = [[1, 0, 0, 5], [0, 0, 1, -2], [0, -1, 0, 3]]
    write_nerfstudio(folder, rig, applied_transform=applied, applied_scale=0.25)


def write_legacy(folder, rig):
    write_nerfstudio(folder, rig)
    (folder / "colmap/sparse/0").mkdir(parents=True)


def field_of_view(rig):
    return {"camera_angle_x": 2 * np.arctan(rig.size[0] / 2 / rig.intrinsics[0])}


def write_instant_ngp(folder, rig):
    rig.save(folder / "images")
    write_json(folder / "transforms.json", {**field_of_view(rig), "aabb_scale": 4, "frames": rig.frames()})


def write_blender(folder, rig):
    for split, count in (("train", COUNT), ("val", 3), ("test", 2)):
        rig.save(folder / split)
        frames = [{**frame, "file_path": "./" + frame["file_path"][:-4]} for frame in rig.frames(split)[:count]]
        write_json(folder / f"transforms_{split}.json", {**field_of_view(rig), "frames": frames})


def write_colmap(folder, rig, model="sparse/0", suffix=".bin", lens=None):
    rig.save(folder / "images")
    (folder / model).mkdir(parents=True)
    name, values = lens or ("PINHOLE", rig.intrinsics)
    cameras = {7: colmap.Camera(7, name, *rig.size, np.array(values))}
    images = {}
    for index, name in enumerate(rig.names):
        view = np.linalg.inv(rig.pose(index))
        seen = np.full(index % 2 * 4, -1)
        quaternion = np.roll(Rotation.from_matrix(view[:3, :3]).as_quat(), 1)
        images[index] = colmap.Image(index, quaternion, view[:3, 3], 7, name, np.ones((len(seen), 2)), seen)
    points = {1: colmap.Point3D(1, rig.dot, np.array([9, 9, 9]), 0.5, np.array([1, 3]), np.array([0, 0]))}
    colmap.write_model(cameras, images, points, folder / model, suffix)


def write_idr(folder, rig):
    rig.save(folder / "image", names=[f"{index:06}.png" for index in range(COUNT)])
    matrix, arrays = rig.matrix - [[0, 0, 0.5], [0, 0, 0.5], [0, 0, 0]], {}
    for index in range(COUNT):
        projection = (-2.0) ** (index % 2) * matrix @ np.linalg.inv(rig.pose(index))[:3]
        arrays[f"world_mat_{index}"] = arrays[f"world_mat_inv_{index}"] = np.vstack([projection, [0, 0, 0, 1]])
        arrays[f"scale_mat_{index}"] = np.diag([UNIT, UNIT, UNIT, 1])
    np.savez(folder / "cameras.npz", **arrays)


def write_sdfstudio(folder, rig):
    rig.save(folder)
    to_input = np.diag([UNIT, UNIT, UNIT, 1])
    to_input[:3, 3] = rig.centre
    frames = []
    for index, name in enumerate(rig.names):
        pose = rig.pose(index)
        pose[:3, 3] = (pose[:3, 3] - rig.centre) / UNIT
        frames.append({"rgb_path": name, "camtoworld": pose.tolist(), "intrinsics": rig.matrix.tolist()})
    meta = {"width": rig.size[0], "height": rig.size[1], "scene_box": {"aabb": [[-1] * 3, [1] * 3]}}
    write_json(folder / "meta_data.json", {**meta, "worldtogt": to_input.tolist(), "frames": frames})


def write_llff(folder, rig):
    """With only the halved photos, as these captures are often passed on."""
    rig.save(folder / "images_2")
    rows = []
    for index in range(COUNT):
        right, down, forward, eye = rig.pose(index)[:3].T
        camera = 2 * np.array([rig.size[1], rig.size[0], rig.intrinsics[0]])
        rows.append([*np.column_stack([down, right, -forward, eye, camera]).ravel(), 1, 9])
    np.save(folder / "poses_bounds.npy", rows)


def load(folder, eval_interval=None, exif_rotation="auto", **options):
    """The scene, its training views, and its log."""
    scene = Scene(read_capture(folder, ParsingOptions(eval_interval, exif_rotation)), LoadingOptions(**options))
    views, summary = scene.load_train_views()
    return scene, views, "\n".join(summary)


def centroids(weights):
    """[V, 2] of images [V, H, W]."""
    weights = weights.double() / weights.double().sum((1, 2), keepdim=True)
    x, y = weights.sum(1), weights.sum(2)
    return torch.stack(
        [(x * (torch.arange(x.shape[1]) + 0.5)).sum(1), (y * (torch.arange(y.shape[1]) + 0.5)).sum(1)], 1
    )


def pixel_error(views, model_to_input, rig, channel=0):
    """How far the dot's image lies from where the cameras put it, at worst. A strong lens skews it by up to 0.1."""
    dot = np.linalg.solve(np.asarray(model_to_input), [*rig.dot, 1])[None, :3]
    expected = views.cameras.project(torch.from_numpy(dot).float())[0][:, 0]
    return float((centroids(views.rgba[..., channel]) - expected).norm(dim=-1).max())


def assert_lines_up(folder, rig, tolerance=0.04, **options):
    scene, views, log = load(folder, **options)
    assert pixel_error(views, scene.capture.model_to_input, rig) < tolerance
    return scene, views, log
