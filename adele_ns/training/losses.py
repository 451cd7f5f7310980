"""The terms that training minimises, unweighted."""

import math

import torch
from torch import Generator, Tensor
from torch.nn.functional import normalize

from adele_ns.networks.field import SurfaceField

WORST_MATCH = 0.3
"""Patches that correlate less than this show a highlight, an occluder or nothing, and are ignored."""
EDGE = 0.1


def colour_errors(rendered: Tensor, photo: Tensor) -> Tensor:
    """[N] mean absolute error of colours [N, 3]. A clipped photo only says that the truth is at least as bright."""
    excess = (rendered - photo).T
    return torch.where((photo.T >= 1) & (excess > 0), 0, excess.abs()).mean(0)


def eikonal(gradients: Tensor) -> Tensor:
    """The mean squared deviation of the field's gradients [N, 3] from unit length."""
    return ((gradients.T.square().sum(0) + 1e-12).sqrt() - 1).square().sum() / max(len(gradients), 1)


def patch_mismatch(correlations: Tensor) -> Tensor:
    """The mean over patches and sources [N, S] of 1 - correlation, where they match at all."""
    return (1 - correlations.clamp(min=WORST_MATCH)).mean()


def regularity(
    field: SurfaceField, points: Tensor, reach: float, anywhere: Tensor, generator: Generator
) -> tuple[Tensor, Tensor]:
    """The eikonal term near surface points [N, 3] and at others [M, 3], and how much normals turn within reach.

    Small turns cost their square and large ones little more than their size, which spares sharp edges.
    """
    steps = torch.randn(len(points), 3, generator=generator, device=points.device) * reach
    _, gradients = field.distance_and_gradient(torch.cat([points + steps, points - steps, anywhere]))
    slopes = gradients.T[:, : 2 * len(points)]
    here, there = (slopes * (slopes.square().sum(0) + 1e-12).rsqrt()).chunk(2, 1)
    return eikonal(gradients), ((here - there).square().sum(0) + EDGE**2).sqrt().mean() - EDGE


def fairness(corners: Tensor) -> Tensor:
    """The mean squared deviation from 60 degrees, in radians, of the angles of triangles [F, 3, 3]."""
    edges = normalize(corners.roll(-1, 1) - corners, dim=-1, eps=1e-7)
    cosines = -(edges * edges.roll(1, 1)).sum(-1)
    return (cosines.clamp(-0.9999, 0.9999).acos() - math.pi / 3).square().mean()
