"""The terms that training minimises, unweighted."""

import math

import torch
from torch import Tensor
from torch.nn.functional import normalize

WORST_MATCH = 0.3
"""Patches that correlate less than this show a highlight, an occluder or nothing, and are ignored."""
EDGE = 0.1
"""The turn of the normal, in radians, from which it counts as an edge."""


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


def normal_smoothness(here: Tensor, there: Tensor) -> Tensor:
    """How much the field's gradients [N, 3] turn between nearby places.

    Small turns cost their square and large ones only their size, which spares sharp edges.
    """
    first, second = (slopes.T * (slopes.T.square().sum(0) + 1e-12).rsqrt() for slopes in (here, there))
    return ((first - second).square().sum(0) + EDGE**2).sqrt().mean() - EDGE


def thinness(distances: Tensor) -> Tensor:
    """From the field's distances [N] under the surface, in units of that depth: zero unless the solid is thinner."""
    return (distances + 0.6).clamp(min=0).square().mean()


def fairness(corners: Tensor) -> Tensor:
    """The mean squared deviation from 60 degrees, in radians, of the angles of triangles [F, 3, 3]."""
    edges = normalize(corners.roll(-1, 1) - corners, dim=-1, eps=1e-7)
    cosines = -(edges * edges.roll(1, 1)).sum(-1)
    return (cosines.clamp(-0.9999, 0.9999).acos() - math.pi / 3).square().mean()
