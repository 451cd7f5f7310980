"""Bundle adjustment: the poses under which matched pixels agree on their points."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import bsr_array, diags_array
from scipy.sparse.linalg import spsolve
from torch import Tensor

from adele_ns.geometry.cameras import Pinholes
from adele_ns.geometry.frontier import Outlines
from adele_ns.geometry.pose_adjustment import adjusted, cross_matrices
from adele_ns.geometry.tracks import Tracks, joined

NOISE, OUTLINE_NOISE = 0.25, 1.0
"""Pixels of error from which a match, and a frontier point, count for less."""
DOUBT = 3.0
"""Pixels by which most given poses may be expected to be off. Holding them so loosely keeps their frame."""
_TOLERANCES = (16, 16, 16, 8, 8, 4, 4, 2, 1, 1, 1, 1)  # in units of noise: false matches drop out as the poses settle
_FEWEST = 20  # errors in a view, for their median to mean something


class Fit(NamedTuple):
    adjustments: Tensor
    """[V, 6] of the cameras."""
    matches: Tensor
    """[V] each view's median error, in pixels; NaN if it has too few matches."""
    outlines: Tensor
    """[V] the same of its frontier points."""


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


def _medians(errors: Tensor, views: Tensor, count: int) -> Tensor:
    groups = errors[views.argsort()].split(torch.bincount(views, minlength=count).tolist())
    return errors.new_tensor([float(group.median()) if len(group) >= _FEWEST else torch.nan for group in groups])


def bundle_adjust(
    cameras: Pinholes, tracks: Tracks, outlines: Outlines | None, pixel_width: float, start: Tensor, hold: bool = False
) -> Fit:
    """Gauss-Newton under Cauchy's loss, from adjustments [V, 6]. With `hold`, only the points move."""
    cameras = cameras.to("cpu")
    cameras = Pinholes(cameras.intrinsics.double(), cameras.rotations.double(), cameras.eyes.double(), cameras.sizes)
    tracks = Tracks(*(part.cpu() for part in vars(tracks).values()))
    tracks, adjustments = replace(tracks, points=tracks.points.double()), start.cpu().double()
    pixels_per_unit = torch.cat([torch.full_like(cameras.eyes, 1 / pixel_width), cameras.intrinsics[:, [0, 0, 0]]], 1)
    damping, matched = torch.eye(3, device="cpu") * (0.01 / pixel_width) ** 2, len(tracks.views)
    for tolerance in _TOLERANCES[-5:] if hold else _TOLERANCES:
        moved = adjusted(cameras, adjustments)
        points, owners, views, pixels = vars(
            joined([tracks, outlines.frontier(moved)]) if outlines else tracks
        ).values()
        errors, by_point, by_pose = _linearise(moved[views], points[owners], pixels)
        noise = torch.full_like(errors[:, 0], OUTLINE_NOISE)
        noise[:matched] = NOISE
        trust = (NOISE * (noise**2 + errors.square().sum(1) / tolerance**2).rsqrt())[:, None, None]
        residuals, by_point = (errors[..., None] * trust).flatten().numpy(), by_point * trust
        curvatures = points.new_zeros(len(points), 3, 3).index_add(0, owners, by_point.mT @ by_point) + damping
        inverse = _blocks(curvatures.inverse().contiguous(), torch.arange(len(points), device="cpu"), len(points))
        of_points = _blocks(by_point, owners, len(points))
        if not hold:  # eliminate the points, and solve for the poses
            doubts = DOUBT**2 + (adjustments * pixels_per_unit).square().mean(1, keepdim=True)
            stiffness = ((pixels_per_unit * NOISE).square() / doubts).flatten().numpy()
            of_poses = _blocks(by_pose * trust, views, len(cameras))
            coupling = of_poses.T @ of_points
            reduced = of_poses.T @ of_poses - coupling @ inverse @ coupling.T + diags_array(stiffness)
            slope = of_poses.T @ residuals - coupling @ (inverse @ (of_points.T @ residuals))
            change = -spsolve(reduced.tocsc(), slope + stiffness * adjustments.flatten().numpy())
            adjustments = adjustments + torch.from_numpy(change).view(-1, 6)
            residuals = residuals + of_poses @ change
        points = points - torch.from_numpy(inverse @ (of_points.T @ residuals)).view(-1, 3)
        tracks = replace(tracks, points=points[: len(tracks.points)])
    parts = slice(matched), slice(matched, None)
    return Fit(adjustments, *(_medians(errors[part].norm(dim=1), views[part], len(cameras)) for part in parts))
