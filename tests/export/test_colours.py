from dataclasses import replace

import numpy as np
import pytest
import torch
import trimesh

from adele_ns.export.paint import Painter, diffuse
from adele_ns.export.photos import Photos


def painted(shapes, mesh, views, model=torch.zeros_like):
    run = shapes.StandIn(mesh, model)
    photos = Photos(views, mesh, run.pixel_width)
    return Painter(run, photos).paint(mesh.vertices.numpy(), mesh.vertex_normals().numpy()).astype(float)


def test_photos_give_the_true_colours_despite_occlusion_and_backgrounds(shapes):
    mesh = shapes.joined(shapes.ball(0.35, (0.45, 0, 0)), shapes.ball(0.35, (-0.45, 0, 0)))
    errors = np.abs(painted(shapes, mesh, shapes.photograph(mesh, 30)) - 255 * shapes.pattern(mesh.vertices).numpy())
    assert errors.mean() < 2.1 and errors.max() < 20


def test_exposures_are_levelled_to_the_typical_photo(shapes):
    mesh = shapes.joined(shapes.ball())
    views = shapes.photograph(mesh, 20, colour=lambda points: torch.full_like(points, 0.6))
    views.rgba[:6, ..., :3] = (views.rgba[:6, ..., :3] * torch.tensor([0.6, 0.7, 0.8])).byte()
    assert np.abs(painted(shapes, mesh, views) - 153).max() <= 2


def spoil(views, flaw):
    """The first view."""
    eyes, pixels = views.cameras.eyes, views.rgba[0, ..., :3]
    if flaw == "looks away":
        eyes[0] *= -1
    elif flaw == "inside":
        eyes[0] = 0
    elif flaw == "touches":
        eyes[0] *= 0.7001 / 3
        pixels[:] = 250
    elif flaw == "unusable":
        views.usable[0] = False
    elif flaw == "black":
        pixels[:] = 0
    elif flaw == "white":
        pixels[:] = 255
    elif flaw == "half black":
        pixels[:, 48:] = 0
    elif flaw == "wrong pose":
        views.rgba[0] = (views.rgba[0] * (views.rgba[0, ..., 3:] > 0)).roll(30, 1)


@pytest.mark.parametrize(
    "flaw", ["looks away", "inside", "touches", "unusable", "black", "white", "half black", "wrong pose"]
)
def test_one_bad_view_spoils_no_colours(shapes, flaw):
    mesh = shapes.joined(shapes.ball())
    views = shapes.photograph(mesh, 20)
    spoil(views, flaw)
    errors = np.abs(painted(shapes, mesh, views) - 255 * shapes.pattern(mesh.vertices).numpy())
    assert errors.mean() < 2.2 and np.percentile(errors, 99) < 10


def test_a_subject_with_black_parts_keeps_its_colours(shapes):
    mesh = shapes.joined(shapes.ball())
    views = shapes.photograph(mesh, 20, colour=lambda points: 0.9 * (points > 0))
    clear = (mesh.vertices.abs() > 0.1).numpy()
    assert np.abs(painted(shapes, mesh, views) - 230 * (mesh.vertices > 0).numpy())[clear].mean() < 3


def test_without_any_usable_view_the_model_gives_the_colours(shapes):
    mesh = shapes.joined(shapes.ball())
    views = shapes.photograph(mesh, 2)
    views.usable[:] = False
    assert (painted(shapes, mesh, views, lambda points: torch.full_like(points, 0.2)) == 51).all()


def test_excluded_pixels_and_padding_give_no_colour(shapes):
    mesh = shapes.joined(shapes.ball())
    views = shapes.photograph(mesh, 30, colour=lambda points: torch.full_like(points, 0.6))
    sizes = views.cameras.sizes.clone()
    sizes[::3, 0] = 60
    views.usable[::3, :, 60:] = views.usable[1::3, 40:50] = False
    views.rgba[~views.usable] = torch.tensor([255, 0, 0, 255], dtype=torch.uint8)
    colours = painted(shapes, mesh, replace(views, cameras=replace(views.cameras, sizes=sizes)))
    assert np.abs(colours - 153).max() <= 5


def test_what_no_photo_sees_continues_its_surroundings_smoothly(shapes):
    mesh = shapes.joined(shapes.ball(subdivisions=4))
    views = shapes.photograph(mesh, 8, (0.8, 0.9), lambda p: (0.3 + 0.4 * (p[..., :1] > 0)).expand_as(p))
    levels, (x, _, z) = painted(shapes, mesh, views)[:, 0], mesh.vertices.numpy().T
    rim = (z < -0.1) & (z > -0.3)
    assert levels[rim & (x > 0.5)].min() > 135 and levels[rim & (x < -0.5)].max() < 120
    assert 76 <= levels[z < -0.1].min() < levels[z < -0.1].max() <= 179
    edges = shapes.solid(mesh).edges
    assert np.abs(np.diff(levels[edges[(z[edges] < -0.4).all(1)]])).max() < 10


def test_a_highlight_in_the_best_views_leaves_no_mark(shapes):
    mesh = shapes.joined(shapes.ball())
    views = shapes.photograph(mesh, 30, colour=lambda points: torch.full_like(points, 0.4))
    views.rgba[::4, 40:56, 40:56, :3] = 255
    assert np.abs(painted(shapes, mesh, views) - 102).max() <= 10


def test_masks_and_a_mesh_that_are_too_wide_let_no_background_in(shapes):
    ball, wider = shapes.joined(shapes.ball(0.66)), shapes.joined(shapes.ball(0.7))
    views = shapes.photograph(ball, 12, (0.6, 0.7), lambda points: torch.full_like(points, 0.6))
    views.rgba[..., :3] = torch.where(views.rgba[..., 3:] > 0, views.rgba[..., :3], torch.tensor([0, 255, 0]).byte())
    views.rgba[..., 3] = shapes.photograph(wider, 12, (0.6, 0.7)).rgba[..., 3]
    assert np.abs(painted(shapes, wider, replace(views, masks_are_estimated=True)) - 153).max() <= 4


def test_a_wire_keeps_its_own_colour(shapes):
    wire = trimesh.creation.cylinder(0.03, segment=[(0, 0, 0.3), (0, 0, 0.8)], sections=8).subdivide().subdivide()
    mesh = shapes.joined(shapes.ball(0.4), wire)
    views = shapes.photograph(mesh, 12, (-0.3, 0.3), lambda p: torch.where(p[..., 2:] > 0.41, 0.1, 0.9).expand_as(p))
    views.rgba[views.rgba[..., 3] == 0] = 0
    assert painted(shapes, mesh, replace(views, masks_are_estimated=True))[mesh.vertices[:, 2] > 0.55].max() < 45


def test_the_models_colour_is_a_mean_over_the_hemisphere_without_its_highlights(shapes, ring):
    run, normals = shapes.StandIn(ring), ring.vertex_normals()[:50].numpy()
    run.shade = lambda points, normals, directions: -(normals * directions).sum(-1, keepdim=True).expand(-1, 3)
    assert diffuse(run, normals, normals, 32) == pytest.approx(2 / 3 * 0.75**0.5, abs=0.01)
    run.shade = lambda points, normals, directions: 0.3 + (directions < -0.95)
    assert diffuse(run, normals, normals, 32) == pytest.approx(0.3)
