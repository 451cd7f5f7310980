"""Cutting patches from photos and choosing the views to compare them with."""

import math

import torch
from torch import Tensor

from adele_ns.geometry.cameras import Pinholes

NOISE = 0.5
"""Variance, in squared grey levels, added to every patch's so that blank ones correlate with nothing."""
CLIPPED = 245
"""Grey levels from here on are burnt out. Their rims move with the light, so they are not matched."""
_BEST_ANGLE = math.radians(15)


def grey(rgba: Tensor) -> Tensor:
    """[H, W] luma in 0..255 of a uint8 photo [H, W, 4], over black."""
    return rgba[..., :3].float() @ rgba.new_tensor([0.299, 0.587, 0.114], dtype=torch.float32) * (rgba[..., 3] / 255)


def transfers(cameras: Pinholes) -> Tensor:
    """[V, V, 3, 4] from (u, v, 1, 1 / depth) in the first view to a multiple of (u, v, 1) in the second."""
    lifts = torch.cat([cameras.unprojections(), cameras.eyes[..., None]], -1)
    projections = cameras.projections()
    matrices = projections[..., :3] @ lifts[:, None]
    matrices[..., 3] += projections[..., 3]
    return matrices.contiguous()


def neighbours(cameras: Pinholes, focus: Tensor, count: int) -> Tensor:
    """[V, count] for each view, the others that see the focus from a useful angle: near, but with parallax."""
    rays = torch.nn.functional.normalize(cameras.eyes - focus, dim=-1)
    angles = (rays @ rays.T).clamp(-1, 1).acos().clamp(min=1e-4)
    unfit = (angles / _BEST_ANGLE).log().abs().fill_diagonal_(torch.inf)
    return unfit.topk(min(count, len(cameras) - 1), largest=False).indices


def square_offsets(side: int, device: torch.device) -> Tensor:
    """[side^2, 2] from the centre of a square of pixels to theirs."""
    axis = torch.arange(side, device=device) - (side - 1) / 2
    return torch.cartesian_prod(axis, axis).flip(1)


def cut(images: Tensor, views: Tensor, centres: Tensor, offsets: Tensor) -> Tensor:
    """[K, N] indices into flattened images [V, H, W] of patches at centres [N, 2], kept inside the images."""
    _, height, width = images.shape
    first = offsets[0]
    x, y = (centres + first).int().unbind(1)
    steps = (offsets - first).int()
    x, y = x.clamp(0, width - 1 - int(steps[-1, 0])), y.clamp(0, height - 1 - int(steps[-1, 1]))
    views = views.int() if images.numel() < 2**31 else views.long()  # narrow indices are faster
    return (views * height + y) * width + x + (steps[:, 1] * width + steps[:, 0])[:, None]


def take(images: Tensor, indices: Tensor) -> Tensor:
    """The values of flattened images at indices of any shape."""
    return images.flatten().index_select(0, indices.flatten()).view(indices.shape)


def weighted_template(values: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Weights [K, N] that sum to one, and the template that `Patches` wants for grey values [K, N]."""
    weights = weights / weights.sum(0).clamp(min=1e-9)
    centred = values - (weights * values).sum(0)
    template = weights * centred
    return weights, template * ((template * centred).sum(0) + NOISE).rsqrt()
