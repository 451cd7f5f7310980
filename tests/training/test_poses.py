from dataclasses import replace

import cv2
import pytest
import torch
from torch.nn.functional import normalize

from adele_ns.errors import AdeleError
from adele_ns.geometry.bundle import Fit, bundle_adjust
from adele_ns.geometry.frontier import Outlines
from adele_ns.geometry.pose_adjustment import Poses, adjusted
from adele_ns.geometry.tracks import Tracks
from adele_ns.geometry.views import Views
from adele_ns.training import pose_refinement
from adele_ns.training.optimisation import Optimisation
from adele_ns.training.reconstruction import Reconstruction


def shaken(cameras, pixels, moved=slice(None)):
    """Turned and shifted by about so many pixels of reprojection, around the same mean."""
    noise = torch.zeros(len(cameras), 6)
    noise[moved] = torch.randn(len(cameras), 6, generator=torch.Generator().manual_seed(1))[moved] * pixels / 2
    noise[:, :3] *= cameras.pixel_width(torch.zeros(3))
    noise[:, 3:] /= cameras.intrinsics[:, :1]
    return adjusted(cameras, noise)


def reprojection_errors(cameras, true):
    """[V] in pixels, of points around the origin."""
    points = torch.randn(100, 3, generator=torch.Generator().manual_seed(0)) * 0.25
    return (cameras.project(points)[0] - true.project(points)[0]).norm(dim=-1).mean(1)


def test_bundle_adjustment_finds_the_poses_despite_false_matches_and_keeps_their_frame(shapes):
    torch.manual_seed(0)
    true, points = shapes.cameras(30, size=400), torch.rand(600, 3) - 0.5
    owners, views = (torch.rand(600, 30) < 0.2).nonzero().unbind(1)
    pixels = true.project(points)[0][views, owners] + 0.05 * torch.randn(len(views), 2)
    pixels[::10] += 4 * torch.randn_like(pixels[::10])
    given, width = shaken(true, 2), true.pixel_width(torch.zeros(3))
    tracks = Tracks(points + 2 * width * torch.randn_like(points), owners, views, pixels)
    adjustments, errors, _ = bundle_adjust(given, tracks, None, width, torch.zeros(30, 6))
    assert errors.median() < 0.1
    assert reprojection_errors(adjusted(given, adjustments), true).mean() < reprojection_errors(given, true).mean() / 4
    assert adjustments[:, :3].mean(0).norm() < 0.15 * width
    held, errors, _ = bundle_adjust(given, tracks, None, width, torch.zeros(30, 6), hold=True)
    assert errors.median() > 0.8 and not held.any()


def test_silhouettes_alone_correct_poses_far_beyond_a_patchs_reach_but_not_by_cut_off_outlines(shapes):
    true, corners = shapes.cameras(30, size=400), torch.randn(12, 3, generator=torch.Generator().manual_seed(0))
    rgba, usable = torch.zeros(30, 400, 400, 4, dtype=torch.uint8), torch.ones(30, 400, 400, dtype=torch.bool)
    for photo, pixels in zip(rgba.numpy(), true.project(0.5 * normalize(corners, dim=1))[0].numpy(), strict=True):
        cv2.fillConvexPoly(photo, cv2.convexHull(((pixels - 0.5) * 16).astype("int32")), (255,) * 4, shift=4)
    usable[1::4, :, 230:] = False
    given, outlines = shaken(true, 15, slice(None, None, 5)), Outlines.of(Views(true, rgba, usable, True))
    nothing = Tracks(torch.empty(0, 3), *torch.empty(2, 0, dtype=torch.long), torch.empty(0, 2))
    before, after = (
        bundle_adjust(given, nothing, outlines, true.pixel_width(torch.zeros(3)), torch.zeros(30, 6), hold)
        for hold in (True, False)
    )
    assert reprojection_errors(given, true).max() > 10 and pose_refinement._is_better(after, before)
    assert reprojection_errors(adjusted(given, after.adjustments), true).max() < 1.5


def test_matches_that_make_the_silhouettes_fit_worse_are_not_believed():
    def fit(matches, outlines):
        return Fit(torch.zeros(2, 6), torch.tensor([matches, 0.2]), torch.tensor([outlines, torch.nan]))

    assert not pose_refinement._is_better(fit(0.3, 0.1), fit(1.3, 0.05))
    assert pose_refinement._is_better(fit(0.3, torch.nan), fit(1.3, torch.nan))


def test_matches_in_a_few_views_of_a_plain_subject_are_not_believed():
    before, after = (torch.tensor([error, torch.nan, torch.nan]) for error in (0.8, 0.2))
    assert not pose_refinement._is_better(*(Fit(torch.zeros(3, 6), each, each * 0) for each in (after, before)))


@pytest.mark.usefixtures("hasty_start")
@pytest.mark.parametrize("pixels", [0, 2])
def test_training_corrects_shaken_poses_and_leaves_true_ones_alone(shapes, tiny, monkeypatch, pixels):
    monkeypatch.setattr(pose_refinement, "_PATCHES", 5000)
    views = shapes.views(shapes.cup, count=32)
    given = shaken(views.cameras, pixels, slice(None, None, 3))
    optimisation = Optimisation(Reconstruction(tiny("adele")), replace(views, cameras=given), 20, 0)
    optimisation.start()
    for step in range(10):
        optimisation.step(step)
    before = reprojection_errors(given, views.cameras)[::3].mean()
    after = reprojection_errors(optimisation.model.poses.refined(given), views.cameras)[::3].mean()
    assert after <= before / 3


@pytest.mark.usefixtures("hasty_start")
def test_without_masks_the_mesh_outvotes_wrong_poses_which_are_never_served(shapes, tiny):
    views, turns = shapes.views(shapes.cup, count=32, masks=False), torch.zeros(32, 6)
    turns[[4, 20], 3:] = 0.07
    views = replace(views, cameras=adjusted(views.cameras, turns))
    optimisation = Optimisation(Reconstruction(tiny("adele")), views, 20, 0)
    optimisation.start()
    assert optimisation.model.flaws.nonzero()[:, 0].tolist() == [4, 20]
    served = {view for step in range(40) for view in optimisation.sampler.batch(step).indices.tolist()}
    assert served == set(range(32)) - {4, 20} and len(optimisation.model.sound_views(views)) == 30


def test_refined_poses_do_not_fit_another_number_of_photos(shapes):
    poses = Poses()
    poses.pose_adjustment.data = torch.ones(5, 6)
    with pytest.raises(AdeleError, match="trained on 5 photos, but 4"):
        poses.refined(shapes.cameras(4))
