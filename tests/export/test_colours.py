from dataclasses import replace

import numpy as np
import pytest
import torch

from adele_ns.export.paint import diffuse, paint
from adele_ns.export.photos import Photos


def painted(shapes, mesh, views, model=torch.zeros_like):
    run = shapes.StandIn(mesh, model)
    photos = Photos(views, mesh, run.pixel_width)
    return paint(run, photos, mesh.vertices.numpy(), mesh.vertex_normals().numpy()).astype(float)


def test_photos_give_the_true_colours_despite_occlusion_and_backgrounds(shapes):
    mesh = shapes.joined(shapes.ball(0.35, (0.45, 0, 0)), shapes.ball(0.35, (-0.45, 0, 0)))
    errors = np.abs(painted(shapes, mesh, shapes.photograph(mesh, 30)) - 255 * shapes.pattern(mesh.vertices).numpy())
    assert errors.mean() < 2 and errors.max() < 20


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


def test_the_model_colours_what_no_photo_sees(shapes):
    mesh = shapes.joined(shapes.ball())
    views = shapes.photograph(mesh, 6, heights=(0.8, 0.9), colour=torch.ones_like)
    colours, heights = painted(shapes, mesh, views, lambda p: torch.full_like(p, 0.2)), mesh.vertices[:, 2].numpy()
    assert (colours[heights > 0.3] >= 254).all() and (colours[heights < -0.4] == 51).all()


def test_diffuse_colour_is_the_cosine_weighted_mean_over_the_hemisphere(shapes, ring):
    run = shapes.StandIn(ring)
    run.shade = lambda points, normals, directions: -directions
    normals = ring.vertex_normals()[:50].numpy()
    assert diffuse(run, normals, normals, 32) == pytest.approx(2 / 3 * normals, abs=0.03)
