"""How alike two images [H, W, 3] in 0..1 are, over the pixels [H, W] that are usable (by default all)."""

import math

import numpy as np
from scipy.ndimage import minimum_filter
from skimage.metrics import structural_similarity
from torch import Tensor

WINDOW = 11
"""The side of scikit-image's Gaussian window."""


def psnr(picture: Tensor, photo: Tensor, usable: Tensor | None = None) -> float:
    """In dB, and at most 100."""
    errors = (picture - photo).square()
    return -10 * math.log10(max(float((errors if usable is None else errors[usable]).mean()), 1e-10))


def ssim(picture: Tensor, photo: Tensor, usable: Tensor | None = None) -> float:
    """The mean over the Gaussian windows that lie wholly on usable pixels, or NaN if there are none."""
    pixels = np.ones(photo.shape[:2], bool) if usable is None else usable.numpy(force=True)
    whole = minimum_filter(pixels, WINDOW, mode="constant")
    if not whole.any():
        return math.nan
    pair = picture.numpy(force=True), photo.numpy(force=True)
    _, similarity = structural_similarity(
        *pair, data_range=1, channel_axis=-1, gaussian_weights=True, use_sample_covariance=False, full=True
    )
    return float(similarity[whole].mean(dtype=float))
