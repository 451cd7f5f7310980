"""A photo's fine texture, without the shading and the highlights that move when the camera does."""

import math

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate, pad

_BLACK = 16.0  # grey levels added before the logarithm, which would otherwise magnify the noise in shadows
_FAINTEST = 0.005  # relative contrast that is still raised to full strength
_STRENGTH = 40.0  # grey levels


def blurred(images: Tensor, sigma: float) -> Tensor:
    """Nearly a Gaussian blur of images [C, H, W] that are zero beyond their rims. A wide one runs at a small size."""
    if not sigma:
        return images
    step = max(1, int(sigma / 1.2))
    small = avg_pool2d(images, step, ceil_mode=True) if step > 1 else images
    variance = (sigma / step) ** 2 - (step > 1) / 4  # shrinking and enlarging blur as well
    radius = math.ceil(2 * math.sqrt(variance))
    taps = [math.exp(-(offset**2) / (2 * variance)) for offset in range(-radius, radius + 1)]
    for axis, rims in (1, (0, 0, radius, radius)), (2, (radius, radius)):
        padded, small = pad(small, rims), torch.zeros_like(small)
        for first, tap in enumerate(taps):
            small.add_(padded.narrow(axis, first, small.shape[axis]), alpha=tap / sum(taps))
    if step == 1:
        return small
    return interpolate(small[None], scale_factor=step, mode="bilinear")[0, :, : images.shape[1], : images.shape[2]]


def texture(luma: Tensor, solid: Tensor, fine: float, coarse: float) -> Tensor:
    """[H, W] uint8: the band of log(luma) between two blurs, in pixels, over its local strength. Grey where not solid.

    A faint grain then counts for as much as the rim of a highlight beside it, and a slope of shading for nothing.
    """
    result = torch.full_like(luma, 128, dtype=torch.uint8)
    rows, columns = (solid.any(axis).nonzero()[:, 0].tolist() for axis in (1, 0))
    if not rows:
        return result
    box = slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)
    weights = solid[box].float()

    def mean(values: Tensor, sigma: float) -> Tensor:
        total, weight = blurred(torch.stack([values * weights, weights]), sigma)
        return total / (weight + 1e-6)

    logs = (luma[box] + _BLACK).log()
    band = (mean(logs, fine) - mean(logs, coarse)) * weights
    result[box] = (128.5 + _STRENGTH * band * (mean(band.square(), coarse) + _FAINTEST**2).rsqrt()).clamp(0, 255).byte()
    return result
