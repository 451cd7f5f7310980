"""Normalised cross-correlation of small patches warped into other views."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from adele_ns.kernels.backends import implementation


@dataclass(frozen=True)
class Patches:
    """N patches of K samples, each to be compared with S other views."""

    images: Tensor
    """[V, H, W] uint8 grey."""
    transfers: Tensor
    """[V, V, 3, 4] from (u, v, 1, 1 / depth) in the first view to a multiple of (u, v, 1) in the second."""
    offsets: Tensor
    """[K, 2] from a patch's centre to its samples, in pixels."""
    views: Tensor
    """[N] the view that each patch was cut from."""
    centres: Tensor
    """[N, 2] in that view."""
    weights: Tensor
    """[K, N] summing to one."""
    template: Tensor
    """[K, N] weight * (grey - mean) / deviation."""
    relief: Tensor
    """[K, N] inverse depth added to the plane's, so that a patch can follow a curved surface."""
    sources: Tensor
    """[N, S] the views to compare with; -1 for none."""


class _Correlate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, planes: Tensor, patches: Patches) -> Tensor:
        scores, slopes = implementation("patches", planes.device).correlate(patches, planes, ctx.needs_input_grad[0])
        ctx.save_for_backward(slopes)
        return scores

    @staticmethod
    def backward(ctx: Any, d_scores: Tensor) -> tuple[Tensor, None]:
        return (ctx.saved_tensors[0] * d_scores).sum(2).T, None


def correlate(patches: Patches, planes: Tensor) -> Tensor:
    """Correlations [N, S] in -1..1, differentiable in the planes; -1 without a source or outside its image.

    A plane [N, 3] is the inverse depth at the patch's centre and its change per pixel along u and along v.
    """
    return _Correlate.apply(planes, patches)
