from types import SimpleNamespace

import numpy as np
import pytest
import torch

from adele_ns.evaluation.renderings import rendering_scores
from adele_ns.geometry.cameras import Pinholes
from adele_ns.geometry.views import Views


def test_both_renderings_are_compared_with_the_photo_on_white(sheet):
    """A 20x16 photo, padded, of a card that covers its columns 10 to 19 and rows 0 to 7 and reddens to the right."""
    camera = Pinholes(
        torch.tensor([[10.0, 10, 10, 8]]), torch.eye(3)[None], torch.zeros(1, 3), torch.tensor([[20, 16]])
    )
    card = sheet((0, 1), (-1, 0), 1)
    rgba = torch.zeros(1, 18, 24, 4, dtype=torch.uint8)
    rgba[0, :8, 10:20, 3], rgba[0, :8, 10:20, 0] = 255, 10 + 20 * torch.arange(10)
    views = Views(camera, rgba, torch.ones(1, 18, 24, dtype=torch.bool), has_masks=True)
    photo = torch.where(rgba[0, :16, :20, 3:] > 0, rgba[0, :16, :20, :3] / 255, 1)
    model = SimpleNamespace(render=lambda *_: photo - 0.01, background=lambda _, rays: torch.ones_like(rays))

    assert rendering_scores(model, card, views).keys() == {"native_psnr", "native_ssim"}
    card.visual.vertex_colors = (card.vertices[:, :1] * [200, 0, 0]).astype(np.uint8)
    scores = rendering_scores(model, card, views)
    assert scores["native_psnr"] == pytest.approx(40, abs=0.01)
    assert scores["diffuse_psnr"] > 90
    assert scores["diffuse_ssim"] == pytest.approx(1, abs=1e-4)
