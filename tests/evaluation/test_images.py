import math

import pytest
import pytorch_msssim
import torch

from adele_ns.utils.image_metrics import psnr, ssim


@pytest.fixture
def pair():
    generator = torch.Generator().manual_seed(0)
    photo = torch.rand(30, 40, 3, generator=generator)
    return (photo + 0.2 * torch.randn(30, 40, 3, generator=generator)).clamp(0, 1), photo


def test_psnr(pair):
    photo = pair[1]
    assert psnr(photo + 0.1, photo) == pytest.approx(20)
    assert psnr(photo, photo) == 100


def test_ssim_matches_the_one_that_splatfacto_reports(pair):
    theirs = pytorch_msssim.ssim(*(part.permute(2, 0, 1)[None] for part in pair), data_range=1)
    assert ssim(*pair) == pytest.approx(float(theirs), abs=1e-5)
    assert math.isnan(ssim(*(part[:10] for part in pair)))


@pytest.mark.parametrize("measure", [psnr, ssim])
def test_unusable_pixels_do_not_count(pair, measure):
    picture, photo = pair
    picture[:, 25:] = 0
    usable = (torch.arange(40) < 25).expand(30, 40)
    assert measure(picture, photo, usable) == pytest.approx(measure(picture[:, :25], photo[:, :25]), abs=1e-5)
    assert math.isnan(measure(picture, photo, torch.zeros_like(usable)))
