"""Patch correlation, differentiated by autograd."""

import torch
from torch import Tensor

from adele_ns.geometry.patches import NOISE
from adele_ns.kernels.patches import Patches


def _scores(patches: Patches, planes: Tensor) -> Tensor:
    """[N, S] correlations for planes [3, N, S]."""
    _, height, width = patches.images.shape
    du, dv = patches.offsets.T[..., None, None]
    inverse_depth = patches.relief[..., None] + planes[0] + du * planes[1] + dv * planes[2]
    sources = patches.sources.clamp(min=0)
    matrix = patches.transfers[patches.views[:, None], sources].permute(3, 2, 0, 1)[:, :, None]
    u, v = patches.centres[:, :1] + du, patches.centres[:, 1:] + dv
    x, y, z = matrix[0] * u + matrix[1] * v + matrix[2] + matrix[3] * inverse_depth
    x, y = x / z.clamp(min=1e-6) - 0.5, y / z.clamp(min=1e-6) - 0.5
    inside = ((z > 1e-6) & (x >= 0) & (x < width - 1) & (y >= 0) & (y < height - 1)).all(0) & (patches.sources >= 0)
    x, y = torch.where(inside, x, 0), torch.where(inside, y, 0)
    rows = [
        torch.lerp(*(patches.images[sources, y.long() + j, x.long() + i].to(x) for i in (0, 1)), x.frac())  # type: ignore[call-overload]
        for j in (0, 1)
    ]
    grey, weights = torch.lerp(rows[0], rows[1], y.frac()), patches.weights[..., None]
    grey = grey - (weights * grey).sum(0)
    scores = (patches.template[..., None] * grey).sum(0) * ((weights * grey**2).sum(0) + NOISE).rsqrt()
    return torch.where(inside, scores, -1)


def correlate(patches: Patches, planes: Tensor, with_slopes: bool) -> tuple[Tensor, Tensor | None]:
    with torch.set_grad_enabled(with_slopes):
        each = planes.detach().T[..., None].repeat(1, 1, patches.sources.shape[1]).requires_grad_(with_slopes)
        scores = _scores(patches, each)
        return scores.detach(), torch.autograd.grad(scores.sum(), each)[0] if with_slopes else None
