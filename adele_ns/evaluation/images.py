"""How alike two images [H, W, 3] in 0..1 are, over the pixels [H, W] that are usable (by default all)."""

from __future__ import annotations

import math

import torch
from torch import Tensor
from torch.nn.functional import conv2d

WINDOW, SIGMA = 11, 1.5


def psnr(picture: Tensor, photo: Tensor, usable: Tensor | None = None) -> float:
    """In dB, and at most 100."""
    errors = (picture - photo).square()
    return -10 * math.log10(max(float((errors if usable is None else errors[usable]).mean()), 1e-10))


def ssim(picture: Tensor, photo: Tensor, usable: Tensor | None = None) -> float:
    """The mean over the Gaussian windows that lie wholly on usable pixels, or NaN if there are none."""
    if min(photo.shape[:2]) < WINDOW:
        return math.nan
    x, y = picture.permute(2, 0, 1), photo.permute(2, 0, 1)
    mean_x, mean_y = _blurred(x), _blurred(y)
    product, squares = mean_x * mean_y, mean_x**2 + mean_y**2
    luminance = (2 * product + 0.01**2) / (squares + 0.01**2)
    structure = (2 * (_blurred(x * y) - product) + 0.03**2) / (_blurred(x * x + y * y) - squares + 0.03**2)
    similarity = (luminance * structure).mean(0)
    return float((similarity if usable is None else similarity[_blurred((~usable)[None].to(x))[0] == 0]).mean())


def _blurred(planes: Tensor) -> Tensor:
    """[C, H - 10, W - 10] weighted means over the windows that fit in planes [C, H, W]."""
    weights = (-((torch.arange(WINDOW).to(planes) - WINDOW // 2) ** 2) / (2 * SIGMA**2)).softmax(0)
    return conv2d(conv2d(planes[:, None], weights.view(1, 1, -1, 1)), weights.view(1, 1, 1, -1))[:, 0]
