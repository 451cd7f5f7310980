"""Shots in the form that nerfstudio takes them."""

import numpy as np
import torch
from nerfstudio.cameras.cameras import Cameras, CameraType
from nerfstudio.data.dataparsers.base_dataparser import DataparserOutputs
from nerfstudio.data.scene_box import SceneBox

from adele_ns.capture.frame import cameras_in_model, decompose
from adele_ns.capture.lens import Lens
from adele_ns.capture.shots import FLIP_YZ, Shot
from adele_ns.geometry.cameras import Pinholes


def host_cameras(cameras: Pinholes, lenses: list[Lens] | None = None) -> Cameras:
    """nerfstudio's cameras, with the distortion of `lenses` if they are given."""
    poses = torch.cat([cameras.rotations, cameras.eyes[..., None]], -1) * torch.from_numpy(FLIP_YZ).float()
    fx, fy, cx, cy = cameras.intrinsics.clone()[:, None].unbind(-1)
    width, height = cameras.sizes.clone()[:, None].unbind(-1)
    if lenses is None:
        return Cameras(poses, fx, fy, cx, cy, width, height)
    distortion = torch.tensor([(*(*lens.radial, 0, 0, 0, 0)[:4], *lens.tangential) for lens in lenses]).float()
    types = [CameraType.FISHEYE if lens.fisheye else CameraType.PERSPECTIVE for lens in lenses]
    return Cameras(poses, fx, fy, cx, cy, width, height, distortion, types)


def pinholes(cameras: Cameras) -> Pinholes:
    """The inverse of `host_cameras`, without any distortion. A single camera becomes a batch of one."""
    poses = cameras.camera_to_worlds[..., :3, :].reshape(-1, 3, 4).float()
    poses = poses * poses.new_tensor(FLIP_YZ)
    intrinsics = torch.cat([cameras.fx, cameras.fy, cameras.cx, cameras.cy], -1).reshape(-1, 4).float()
    sizes = torch.cat([cameras.width, cameras.height], -1).reshape(-1, 2)
    return Pinholes(intrinsics, poses[..., :3], poses[..., 3], sizes)


def dataparser_outputs(shots: list[Shot], lenses: list[Lens], model_to_input: np.ndarray) -> DataparserOutputs:
    """The recorded transform and scale lead back to the frame of the user's poses."""
    scale, axes, centre = decompose(model_to_input)
    distorted = not all(lens.is_pinhole for lens in lenses)
    return DataparserOutputs(
        image_filenames=[shot.photo for shot in shots],
        cameras=host_cameras(cameras_in_model(shots, lenses, model_to_input), lenses if distorted else None),
        scene_box=SceneBox(torch.tensor([[-1.0] * 3, [1.0] * 3])),
        dataparser_transform=torch.from_numpy(np.column_stack([axes.T, -axes.T @ centre])).float(),
        dataparser_scale=1 / scale,
    )
