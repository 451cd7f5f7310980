"""The terms that training minimises, unweighted."""

import math

import torch
from torch import Tensor
from torch.nn.functional import normalize

WORST_MATCH = 0.3
"""Patches that correlate less than this show a highlight, an occluder or nothing, and are ignored."""
LEAST_WEIGHT = 0.2
"""Of patches that are not trusted, so that they can still find a surface that is misplaced."""
RIPPLE, CREASE = 0.03, 0.3
"""Changes of the normal's turn, in radians: from the first they cost their size, and from the second ever less."""
EDGE = 0.1
"""The turn of the normal, in radians, from which it counts as an edge."""


def colour_errors(rendered: Tensor, photo: Tensor) -> Tensor:
    """[N] mean |rendered - photo| of colours [N, 3]. A clipped photo only says that the truth is as bright or more."""
    excess = (rendered - photo).T
    return torch.where((photo.T >= 1) & (excess > 0), 0, excess.abs()).mean(0)


def eikonal(gradients: Tensor) -> Tensor:
    """mean((|g| - 1)^2) of the field's gradients g [N, 3] (Gropp et al. 2020)."""
    return ((gradients.T.square().sum(0) + 1e-12).sqrt() - 1).square().sum() / max(len(gradients), 1)


def ncc_loss(correlations: Tensor, trust: Tensor) -> Tensor:
    """mean(w (1 - max(NCC, WORST_MATCH))) over patches and their sources [N, S], where w rises with trust [N]."""
    weights = LEAST_WEIGHT + (1 - LEAST_WEIGHT) * trust
    return (weights[:, None] * (1 - correlations.clamp(min=WORST_MATCH))).mean()


def _unit(gradients: Tensor) -> Tensor:
    """[3, N] of [N, 3]."""
    return gradients.T * (gradients.T.square().sum(0) + 1e-12).rsqrt()


def normal_smoothness(here: Tensor, there: Tensor) -> Tensor:
    """mean(sqrt(|n - m|^2 + EDGE^2)) - EDGE, for the directions n and m of gradients [N, 3] at nearby places.

    This is Charbonnier's penalty. Small turns cost their square and large ones their size, which spares edges.
    """
    return ((_unit(here) - _unit(there)).square().sum(0) + EDGE**2).sqrt().mean() - EDGE


def curvature_change(before: Tensor, here: Tensor, after: Tensor) -> Tensor:
    """[N] CREASE log(1 + sqrt(|l - 2 n + m|^2 + RIPPLE^2) / CREASE), for the directions of gradients [N, 3] in a row.

    Planes, cylinders and spheres cost next to nothing, so they do not shrink. The logarithm spares creases.
    """
    change = (_unit(before) - 2 * _unit(here) + _unit(after)).square().sum(0)
    return CREASE * ((change + RIPPLE**2).sqrt() / CREASE).log1p()


def thinness(distances: Tensor) -> Tensor:
    """mean(max(f + 0.6, 0)^2) of the distances f [N] at some depth under the surface, in units of that depth."""
    return (distances + 0.6).clamp(min=0).square().mean()


def fairness(corners: Tensor) -> Tensor:
    """mean((angle - pi / 3)^2) over the corners of triangles [F, 3, 3], ADELE's optional term."""
    edges = normalize(corners.roll(-1, 1) - corners, dim=-1, eps=1e-7)
    cosines = -(edges * edges.roll(1, 1)).sum(-1)
    return (cosines.clamp(-0.9999, 0.9999).acos() - math.pi / 3).square().mean()
