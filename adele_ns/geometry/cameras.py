"""Ideal pinhole cameras: the only kind that the core knows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor


def averaged(image: Tensor, samples: int) -> Tensor:
    """[H, W, C] from [H * samples, W * samples, C]."""
    return image.unflatten(1, (-1, samples)).unflatten(0, (-1, samples)).mean((1, 3))


@dataclass(frozen=True)
class Pinholes:
    """V cameras with x right, y down and z forward. The top left pixel's centre is at (0.5, 0.5)."""

    intrinsics: Tensor
    """[V, 4] fx, fy, cx, cy in pixels."""
    rotations: Tensor
    """[V, 3, 3] camera to world."""
    eyes: Tensor
    """[V, 3] centres in the world."""
    sizes: Tensor
    """[V, 2] integer width and height."""

    def __len__(self) -> int:
        return len(self.eyes)

    def __getitem__(self, views: Tensor | slice) -> Pinholes:
        return Pinholes(self.intrinsics[views], self.rotations[views], self.eyes[views], self.sizes[views])

    def to(self, device: torch.device | str) -> Pinholes:
        return Pinholes(*(part.to(device) for part in (self.intrinsics, self.rotations, self.eyes, self.sizes)))

    def shrunk(self, factor: int) -> Pinholes:
        """The cameras of images in which each block of factor x factor pixels became one."""
        return Pinholes(self.intrinsics / factor, self.rotations, self.eyes, self.sizes // factor)

    def enlarged(self, samples: int) -> Pinholes:
        """The cameras that take samples x samples rays through each pixel. `averaged` joins what they see."""
        return Pinholes(self.intrinsics * samples, self.rotations, self.eyes, self.sizes * samples)

    def unprojections(self) -> Tensor:
        """[V, 3, 3] maps from (u, v, 1) to the world direction that advances depth by one."""
        fx, fy, cx, cy = self.intrinsics[:, None].unbind(-1)
        right, down, forward = self.rotations.unbind(-1)
        return torch.stack([right / fx, down / fy, forward - right * cx / fx - down * cy / fy], -1)

    def projections(self) -> Tensor:
        """[V, 3, 4] maps from (x, y, z, 1) to depth * (u, v, 1)."""
        fx, fy, cx, cy = self.intrinsics[:, None].unbind(-1)
        right, down, forward = self.rotations.unbind(-1)
        linear = torch.stack([right * fx + forward * cx, down * fy + forward * cy, forward], 1)
        return torch.cat([linear, -linear @ self.eyes[..., None]], -1)

    def project(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """Pixels [V, N, 2] and depths [V, N] of points [N, 3] in every view."""
        matrices = self.projections()
        scaled = points @ matrices[..., :3].mT + matrices[:, None, :, 3]
        return scaled[..., :2] / scaled[..., 2:].clamp(min=1e-9), scaled[..., 2]

    def contain(self, pixels: Tensor, depths: Tensor) -> Tensor:
        """[V, N] whether the results of `project` lie in front of the cameras and inside their images."""
        return (depths > 0) & ((pixels >= 0) & (pixels < self.sizes[:, None])).all(-1)

    def directions(self, views: Tensor, pixels: Tensor) -> Tensor:
        """[N, 3] world directions, advancing depth by one, through pixels [N, 2] of views [N]."""
        matrices = self.unprojections().index_select(0, views)
        return matrices[..., 0] * pixels[:, :1] + matrices[..., 1] * pixels[:, 1:] + matrices[..., 2]

    def rays(self) -> Tensor:
        """[H, W, 3] the same through every pixel centre of the first camera."""
        u, v = (torch.arange(size, device=self.eyes.device)[:, None] + 0.5 for size in self.sizes[0].tolist())
        per_u, per_v, corner = self.unprojections()[0].unbind(-1)
        return u * per_u + (v * per_v + corner)[:, None]

    def pixel_width(self, point: Tensor) -> float:
        """The median width of a pixel at a point [3], in the world's units."""
        return float(((self.eyes - point).norm(dim=-1) / self.intrinsics[:, 0]).median())


def meeting_point(eyes: np.ndarray, directions: np.ndarray, damping: float = 1e-3) -> np.ndarray:
    """The point nearest to rays [N, 3] with unit directions, by least squares.

    Rays whose angles are below about sqrt(damping) count as parallel, and give a point among their eyes.
    """
    middle = eyes.mean(0)
    across = np.eye(3) - directions[:, :, None] * directions[:, None]
    pull = np.einsum("nij,nj->i", across, eyes - middle) / len(eyes)
    return middle + np.linalg.solve(across.mean(0) + damping * np.eye(3), pull)


def stray_cameras(eyes: np.ndarray) -> np.ndarray:
    """[N] the cameras [N, 3] that are over ten times as far from the middle as four in five are."""
    distances = np.linalg.norm(eyes - np.median(eyes, axis=0), axis=1)
    usual = np.quantile(distances, 0.8, method="lower")
    return (distances > 10 * usual) & (usual > 0)
