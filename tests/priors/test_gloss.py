"""What keeps highlights and noise from becoming shape."""

import pytest
import torch
from scipy import ndimage

from adele_ns.geometry.depths import Depths
from adele_ns.geometry.texture import blurred, texture
from adele_ns.priors.confirmation import sheets
from adele_ns.priors.least_surface import emptiness
from adele_ns.priors.reflections import under_bulges
from adele_ns.priors.voxels import voxel_centres
from adele_ns.training.losses import curvature_change


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def correlation(first, second):
    return float(torch.corrcoef(torch.stack([first.flatten(), second.flatten()]).float())[0, 1])


@pytest.mark.parametrize("sigma", [0.65, 1.5, 3, 12])
def test_the_blur_is_nearly_gaussian(sigma):
    image = blurred(noise(1, 150, 131), 2)
    assert (
        correlation(blurred(image, sigma), torch.from_numpy(ndimage.gaussian_filter(image[0], sigma, mode="constant")))
        > 0.98
    )


def test_a_faint_grain_is_matched_although_the_highlight_has_moved():
    grain, x = 1 + 0.08 * blurred(noise(1, 96, 96), 1)[0], torch.arange(96.0)
    photos = [grain * (40 + 150 * (-((x - middle) ** 2 + (x[:, None] - 48) ** 2) / 400).exp()) for middle in (25, 70)]
    solid = torch.ones(96, 96, dtype=torch.bool)
    assert correlation(*photos) < 0.1
    assert correlation(*(texture(photo, solid, 0.65, 3) for photo in photos)) > 0.6


def test_the_rim_of_a_mask_is_no_texture():
    solid = noise(40, 1) + noise(1, 50) > 0
    assert (texture(200.0 * solid, solid, 0.65, 3) == 128).all()
    assert (texture(noise(40, 50) + 9, solid & False, 0.65, 3) == 128).all()


def test_sheets_of_depths_are_kept_to_their_rims_and_scattered_depths_are_not(shapes):
    maps = 3 + 0.5 * noise(1, 200, 200).clamp(-3, 3)
    maps[0, 50:90, 50:90] = maps[0, 20:24, 50:90] = 3 + 0.005 * torch.arange(40)
    (kept,), (broad,) = sheets(Depths(shapes.cameras(2, size=200)[:1], maps), maps > 0)
    assert kept[50:90, 50:90].all() and kept[20:24, 50:90].all() and kept[100:].float().mean() < 0.001
    assert broad[52:88, 52:88].all() and not broad[:40].any()


def test_silhouettes_vouch_for_a_rounded_edge_but_not_for_a_flat_face_or_the_depths():
    centres, side = voxel_centres(torch.tensor([1, 1, 0.6]), 100**3)
    slab = (centres.abs() - torch.tensor([0.7, 0.7, 0.3]).view(3, 1, 1, 1)).clamp(min=0).norm(dim=0) < 0.2
    points = torch.tensor([[0.8, 0, 0.4], [0, 0, 0.45], [0.5, 0, 0.1]])
    assert under_bulges(slab, side, points).tolist() == [True, False, False]


def test_a_hollow_loses_its_pillars_a_shaft_closes_and_the_rest_of_the_hull_stays():
    hull, votes = torch.zeros(48, 48, 41, dtype=torch.bool), torch.zeros(48, 48, 41)
    hull[2:46, 2:46, 2:38] = True
    assert emptiness(votes, hull).max() == 0
    votes[6:26, 6:26, 22:] = 2
    votes[12:18, 12:18] = 0
    votes[36:38, 36:38, 8:] = 1.2
    empty = emptiness(votes, hull) > 0.5
    assert empty[8:24, 8:24, 28:38].all()
    assert not empty[30:].any() and not empty[..., :18].any()


def test_ripples_cost_far_more_than_round_shapes_and_a_crease_less_than_its_size():
    def cost(*angles):
        return float(curvature_change(*(torch.tensor([[a.sin(), 0, a.cos()]]) for a in torch.tensor(angles))))

    flat = cost(0.0, 0, 0)
    assert cost(-0.1, 0, 0.1) - flat < 0.05 * (cost(0.1, 0, 0.1) - flat)
    assert cost(0, 0, 1.5) < 5 * cost(0, 0, 0.15)
