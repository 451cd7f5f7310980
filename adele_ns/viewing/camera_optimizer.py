"""The core's pose refinement, as nerfstudio's camera optimiser."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

import torch
from nerfstudio.cameras.camera_optimizers import CameraOptimizer, CameraOptimizerConfig
from nerfstudio.cameras.cameras import Cameras
from nerfstudio.cameras.lie_groups import exp_map_SO3xR3
from torch import Tensor
from tyro.conf import Suppress

from adele_ns.geometry.pose_adjustment import Poses


@dataclass
class CameraOptimiserConfig(CameraOptimizerConfig):
    """Refining the poses."""

    mode: Literal["off", "SO3xR3"] = "SO3xR3"
    """SO3xR3 corrects the poses if the photos clearly fit better that way."""

    trans_l2_penalty: Suppress[float] = 0.0
    rot_l2_penalty: Suppress[float] = 0.0

    @classmethod
    def switched(cls, on: bool) -> CameraOptimiserConfig:
        return cls(mode="SO3xR3" if on else "off")


class AdeleCameraOptimizer(CameraOptimizer):
    """Shares the core's parameter, which has a row only for the photos that were trained on."""

    def __init__(self, config: CameraOptimizerConfig, num_cameras: int, poses: Poses) -> None:
        super().__init__(config, num_cameras, "cpu")
        self.pose_adjustment = poses.pose_adjustment
        self.photos = torch.arange(num_cameras)
        """Each row's index in the training dataset."""

    def forward(self, indices: Tensor) -> Tensor:
        rows = self.pose_adjustment.detach()
        return exp_map_SO3xR3((indices.cpu()[:, None] == self.photos).to(rows) @ rows)

    def refined(self, camera: Cameras) -> Cameras:
        """One camera, corrected if it is a training photo's. `cam_idx` cannot tell: the viewer's cameras have it."""
        if "train_index" not in (camera.metadata or {}):
            return camera
        indexed = replace(camera.reshape((1,)), metadata={"cam_idx": int(camera.metadata["train_index"])})  # type: ignore[index]
        return replace(indexed, camera_to_worlds=self.apply_to_camera(indexed), metadata=None)
