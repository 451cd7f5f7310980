"""Corrections to the training cameras' poses."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from adele_ns.errors import AdeleError
from adele_ns.geometry.cameras import Pinholes


def cross_matrices(vectors: Tensor) -> Tensor:
    """[..., 3, 3] the matrices that take the cross product of vectors [..., 3] with another."""
    return torch.linalg.cross(
        torch.eye(3, dtype=vectors.dtype, device=vectors.device).expand(*vectors.shape, 3), vectors[..., None, :]
    )


def adjusted(cameras: Pinholes, adjustments: Tensor) -> Pinholes:
    """Cameras moved and turned by adjustments [V, 6]: a shift, and a rotation vector, both along the world's axes."""
    shifts, turns = adjustments.to(cameras.eyes).split(3, 1)
    return replace(
        cameras, rotations=cross_matrices(turns).matrix_exp() @ cameras.rotations, eyes=cameras.eyes + shifts
    )


class Poses(nn.Module):
    """Holds the parameter of nerfstudio's camera optimiser, in its convention for mode SO3xR3."""

    def __init__(self) -> None:
        super().__init__()
        self.pose_adjustment = nn.Parameter(torch.empty(0, 6), requires_grad=False)

    def refined(self, cameras: Pinholes) -> Pinholes:
        """All the training cameras, corrected."""
        if not self.pose_adjustment.any():
            return cameras
        if len(cameras) != len(self.pose_adjustment):
            raise AdeleError(
                f"The run was trained on {len(self.pose_adjustment)} photos, but {len(cameras)} are there now."
            )
        return adjusted(cameras, self.pose_adjustment.detach())
