"""Depth-offset sampling: colour taken just before and behind a surface pulls it along the ray.

From ADELE (arXiv 2609.06723). With S the logistic function, s the sharpness, c the cosine and d the surface's distance,
(0, 1) is cut at u_k into strata with midpoints m_k. Then t_k = d + logit(u_k) / (s c) is held constant, sample k lies
at d + logit(m_k) / (s c), and it weighs S(s c (t_k - d)) - S(s c (t_(k-1) - d)).
"""

from typing import NamedTuple

import torch
from torch import Generator, Tensor

LEAST_COSINE = 0.5


class Strata(NamedTuple):
    """Distances along N rays that carry no gradient."""

    cuts: Tensor
    """[K - 1, N] between the strata."""
    offsets: Tensor
    """[K, N] from the surface to each stratum's sample."""


def opacity_rate(sharpness: Tensor, cosine: Tensor) -> Tensor:
    """[N] the logistic's slope along rays that meet the surface at the given cosines."""
    return sharpness * cosine.abs().clamp(min=LEAST_COSINE)


@torch.no_grad()
def draw_strata(count: int, distance: Tensor, rate: Tensor, generator: Generator) -> Strata:
    """Cut the opacity around surfaces at distances [N] into `count` jittered strata of about equal weight."""
    jitter = torch.rand(count - 1, len(distance), generator=generator, device=distance.device) - 0.5
    inner = (torch.arange(1, count, device=distance.device)[:, None] + jitter / 2) / count
    bounds = torch.cat([torch.zeros_like(distance)[None], inner, torch.ones_like(distance)[None]])
    return Strata(distance + inner.logit() / rate, ((bounds[1:] + bounds[:-1]) / 2).logit() / rate)


def stratum_weights(strata: Strata, distance: Tensor, rate: Tensor) -> Tensor:
    """[K, N] summing to one. Moving the surface back shifts weight to the later strata."""
    gathered = torch.sigmoid(rate * (strata.cuts - distance))
    return torch.diff(gathered, dim=0, prepend=torch.zeros_like(distance)[None], append=torch.ones_like(distance)[None])
