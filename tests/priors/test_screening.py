"""A few bad photos are named, whatever is wrong with them, and sound ones never are."""

from dataclasses import replace

import pytest
import torch
from torch.nn.functional import avg_pool2d

from adele_ns.errors import AdeleError
from adele_ns.geometry.pose_adjustment import adjusted
from adele_ns.priors.screening import Flaw, screen

BAD = [2, 7, 11, 19]


def lopsided(points):
    balls = torch.tensor([[0, 0, -0.1, 0.35], [0.4, 0, 0.2, 0.2], [-0.2, 0.35, 0.3, 0.15]])
    return (torch.cdist(points, balls[:, :3]) - balls[:, 3]).amin(1)


@pytest.fixture(scope="module")
def clean(shapes):
    return shapes.views(lopsided, size=160)


@pytest.fixture
def views(clean):
    return replace(clean, rgba=clean.rgba.clone())


def named(views):
    return {view: flaw for view, flaw in enumerate(screen(views).tolist()) if flaw}


def moved(views, adjustment, which=BAD):
    adjustments = torch.zeros(len(views), 6)
    adjustments[which] = torch.tensor(adjustment)
    return replace(views, cameras=adjusted(views.cameras, adjustments))


def test_sound_photos_are_all_kept(views):
    assert named(views) == named(replace(views, has_masks=False)) == {}


def test_turned_cameras(views):
    assert named(moved(views, [0, 0, 0, 0.04, 0.04, 0.06])) == dict.fromkeys(BAD, Flaw.SILHOUETTE)


def test_cameras_that_look_away(views):
    assert named(moved(views, [0, 0, 0, 0, 0, 2.0], [11, 13])) == dict.fromkeys([11, 13], Flaw.ELSEWHERE)


def test_cut_masks(views):
    views.rgba[BAD, :65, :, 3] = 0
    assert named(views) == dict.fromkeys(BAD, Flaw.SILHOUETTE)


@pytest.mark.parametrize("masks", [True, False])
def test_a_camera_far_away(views, masks):
    assert named(replace(moved(views, [4e5, 0, 0, 0, 0, 0], [5]), has_masks=masks)) == {5: Flaw.STRAY}


@pytest.mark.parametrize("smear", [(7, 7), (1, 11)], ids=["defocus", "motion"])
def test_blurred_photos(views, smear):
    grain = torch.randn(*views.usable.shape, 1, generator=torch.Generator().manual_seed(0)) * 8
    colours = (views.rgba[..., :3] + grain).permute(0, 3, 1, 2)
    colours[BAD] = avg_pool2d(colours[BAD], smear, 1, (smear[0] // 2, smear[1] // 2))
    views.rgba[..., :3] = colours.permute(0, 2, 3, 1).clamp(0, 255).byte()
    assert named(views) == dict.fromkeys(BAD, Flaw.BLUR)


def test_masks_that_belong_to_other_poses_are_refused(views):
    jolts = torch.randn(len(views), 6, generator=torch.Generator().manual_seed(0)) * 0.04
    with pytest.raises(AdeleError, match=r"masks do not show one thing|inside the silhouettes"):
        screen(replace(views, cameras=adjusted(views.cameras, jolts)))
