"""Bundle adjustment: the poses under which matched pixels agree on their points."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.sparse import bsr_array, diags_array
from scipy.sparse.linalg import spsolve
from torch import Tensor

from adele_ns.geometry.cameras import Pinholes
from adele_ns.geometry.pose_adjustment import adjusted, cross_matrices

NOISE = 0.25
"""Pixels of error from which a match counts for less."""
DOUBT = 3.0
"""Pixels by which the given poses may be expected to be off. Holding them so loosely keeps their frame."""
_TOLERANCES = (16, 8, 4, 2, 1, 1, 1, 1)  # in NOISE, for each iteration: false matches drop out as the poses settle


@dataclass(frozen=True)
class Tracks:
    """N points, and M pixels that show them."""

    points: Tensor
    """[N, 3] about where they are."""
    owners: Tensor
    """[M] each pixel's point."""
    views: Tensor
    """[M]."""
    pixels: Tensor
    """[M, 2]."""


def _linearise(cameras: Pinholes, points: Tensor, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """M errors [M, 2], and their derivatives in the points [M, 2, 3] and the cameras' adjustments [M, 2, 6]."""
    matrices, rays = cameras.projections()[..., :3], points - cameras.eyes
    scaled = matrices @ rays[..., None]
    projected = scaled[:, :2] / scaled[:, 2:]
    by_point = (matrices[:, :2] - projected * matrices[:, 2:]) / scaled[:, 2:]
    return projected[..., 0] - pixels, by_point, torch.cat([-by_point, by_point @ cross_matrices(rays)], -1)


def _blocks(values: Tensor, columns: Tensor, count: int) -> bsr_array:
    """A matrix of `count` block columns, with one of the blocks [M, R, C] in each block row."""
    rows, height, width = values.shape
    return bsr_array((values.numpy(), columns.numpy(), np.arange(rows + 1)), (rows * height, count * width))


def bundle_adjust(cameras: Pinholes, tracks: Tracks, pixel_width: float, hold: bool = False) -> tuple[Tensor, Tensor]:
    """The cameras' adjustments [V, 6], and the errors [M] that remain, in pixels. With `hold`, only the points move."""
    cameras = cameras.to("cpu")
    cameras = Pinholes(cameras.intrinsics.double(), cameras.rotations.double(), cameras.eyes.double(), cameras.sizes)
    points, owners, views, pixels = (part.cpu() for part in vars(tracks).values())
    points, adjustments = points.double(), cameras.eyes.new_zeros(len(cameras), 6)
    pixels_per_unit = torch.cat([torch.full_like(cameras.eyes, 1 / pixel_width), cameras.intrinsics[:, [0, 0, 0]]], 1)
    stiffness = (pixels_per_unit * NOISE / DOUBT).square().flatten().numpy()
    damping = torch.eye(3, device="cpu") * (0.01 / pixel_width) ** 2
    for tolerance in _TOLERANCES:
        errors, by_point, by_pose = _linearise(adjusted(cameras, adjustments)[views], points[owners], pixels)
        trust = (1 + errors.square().sum(1) / (tolerance * NOISE) ** 2).rsqrt()[:, None, None]  # Cauchy's loss
        residuals, by_point = (errors[..., None] * trust).flatten().numpy(), by_point * trust
        curvatures = points.new_zeros(len(points), 3, 3).index_add(0, owners, by_point.mT @ by_point) + damping
        inverse = _blocks(curvatures.inverse().contiguous(), torch.arange(len(points), device="cpu"), len(points))
        of_points = _blocks(by_point, owners, len(points))
        if not hold:  # eliminate the points, and solve for the poses
            of_poses = _blocks(by_pose * trust, views, len(cameras))
            coupling = of_poses.T @ of_points
            reduced = of_poses.T @ of_poses - coupling @ inverse @ coupling.T + diags_array(stiffness)
            slope = of_poses.T @ residuals - coupling @ (inverse @ (of_points.T @ residuals))
            change = -spsolve(reduced.tocsc(), slope + stiffness * adjustments.flatten().numpy())
            adjustments += torch.from_numpy(change).view(-1, 6)
            residuals = residuals + of_poses @ change
        points = points - torch.from_numpy(inverse @ (of_points.T @ residuals)).view(-1, 3)
    return adjustments, _linearise(adjusted(cameras, adjustments)[views], points[owners], pixels)[0].norm(dim=1)
