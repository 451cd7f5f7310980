import math
import subprocess
import sys

import pytest
import torch

from adele_ns.errors import AdeleError
from adele_ns.geometry.region import Region
from adele_ns.grid.tetrahedra import FIXED
from adele_ns.settings import PRESETS, GridSettings, MeshSettings, Settings
from adele_ns.training import losses
from adele_ns.training.optimisation import Optimisation
from adele_ns.training.reconstruction import Reconstruction
from adele_ns.training.schedule import Schedule

PIXEL = 3 / (1.8 * 96)


def small():
    return Settings(
        grid=GridSettings(start_points=10_000, max_points=15_000), mesh=MeshSettings(pixels=1024, steps_per_mesh=8)
    )


@pytest.fixture
def paper(tiny):
    settings = tiny("adele-paper")
    settings.losses.fairness = 0.01
    return settings


def started(settings, views, steps, region=None):
    optimisation = Optimisation(Reconstruction(settings), views, steps, 0, region)
    optimisation.start()
    return optimisation


def error(shapes, model):
    return float(shapes.cup(model.mesh().vertices).abs().mean()) / PIXEL


@pytest.mark.parametrize("masks", [True, False])
def test_recovers_a_dented_ball_under_drifting_exposure(shapes, masks):
    views = shapes.views(shapes.cup, count=32, masks=masks)
    gains = 0.85 + 0.15 * torch.rand(32, 1, 1, 3, generator=torch.Generator().manual_seed(0))
    views.rgba[..., :3] = (views.rgba[..., :3] * gains).round().byte()
    optimisation = started(small(), views, 200)
    for step in range(200):
        optimisation.step(step)
    model = optimisation.model
    assert error(shapes, model) < 0.25
    assert shapes.is_closed(model.mesh())
    learned = model.exposures(torch.arange(32)).detach()
    assert torch.corrcoef(torch.stack([learned.flatten(), gains.flatten()]))[0, 1] > 0.8


def test_the_papers_method_improves_on_its_sphere_and_stays_closed_through_refinement(shapes, paper):
    optimisation = started(paper, shapes.views(shapes.cup, size=48), 150)
    model, counts = optimisation.model, set()
    before = error(shapes, model)
    for step in range(150):
        optimisation.step(step)
        if len(model.grid.points) not in counts:
            counts.add(len(model.grid.points))
            assert shapes.is_closed(model.mesh())
    assert len(counts) >= 3
    assert max(counts) == 6000
    assert not model.grid.points.requires_grad
    assert error(shapes, model) < before / 3


def test_points_keep_their_optimiser_state_and_go_on_training_when_the_grid_changes(shapes, paper):
    optimisation = started(paper, shapes.views(shapes.cup, size=32), 45)
    for step in range(20):
        optimisation.step(step)
    grid, adam = optimisation.model.grid, optimisation.optimiser
    old = {tuple(p): m for p, m in zip(grid.points.tolist(), adam.state[grid.points]["exp_avg"].tolist(), strict=True)}
    assert optimisation.densification.update(20, adam)  # prunes and inserts
    points = grid.points.detach().clone()
    kept = sum(tuple(point) in old for point in points.tolist())
    assert FIXED < kept < min(len(old), len(points))
    assert adam.state[grid.points]["exp_avg"].tolist() == [old.get(tuple(p), [0, 0, 0]) for p in points.tolist()]
    optimisation.densification.update = lambda *_: False
    optimisation.step(20)
    assert (grid.points[kept:] != points[kept:]).any()
    assert torch.equal(grid.points[:FIXED], points[:FIXED])


def test_the_mesh_is_closed_where_the_region_cuts_the_subject(shapes):
    region = Region(torch.tensor([0, 0, 0.4]), torch.eye(3), torch.tensor([0.8, 0.8, 0.4]))
    optimisation = started(small(), shapes.views(shapes.ball), 20, region)
    for step in range(20):
        optimisation.step(step)
    mesh = optimisation.model.mesh()
    assert shapes.is_closed(mesh)
    assert mesh.vertices[:, 2].min() == pytest.approx(0, abs=1e-3)
    assert shapes.volume(mesh) == pytest.approx(2 / 3 * math.pi * 0.5**3, rel=0.12)


@pytest.mark.usefixtures("hasty_start")
def test_photos_embeddings_learn_their_lighting(shapes, tiny):
    views, settings = shapes.views(shapes.ball, count=8, size=48), tiny("adele-scene")
    settings.networks.exposure = False
    views.rgba[::2, ..., :3] //= 2
    optimisation = started(settings, views, 150)
    for step in range(150):
        optimisation.step(step)
    model, normals = optimisation.model, torch.eye(3)[[2] * 8]
    colours = model.field.colour(model.field.features(0.5 * normals), -normals, normals, model.codes(torch.arange(8)))
    assert colours[::2].mean() < 0.8 * colours[1::2].mean()


@pytest.mark.usefixtures("hasty_start")
def test_crops_give_the_samples_and_patches_of_the_whole_views(shapes, tiny):
    optimisation = started(tiny("adele"), shapes.views(shapes.cup, size=64), 10)
    whole, draws = optimisation.sampler.batch(0), []
    for batch in whole, whole.cropped(2, 4, 60, 58):
        optimisation.mesh.rasterise(batch, 1)
        draws.append(optimisation.mesh.draws)
    assert (draws[0].interior.pixels == draws[1].interior.pixels).float().mean() > 0.99
    assert (draws[0].patches.relief - draws[1].patches.relief).abs().median() < 1e-6
    assert (draws[0].patches.sources == draws[1].patches.sources).float().mean() > 0.95


def test_a_vanished_surface_is_an_error(shapes, paper):
    optimisation = started(paper, shapes.views(shapes.ball, size=32), 10)
    optimisation.model.field.shape.output.bias.data += 5
    with pytest.raises(AdeleError, match="vanished"):
        optimisation.step(0)


@pytest.mark.parametrize("scale", [1, 10])
def test_the_papers_schedule_scales_with_the_run(scale):
    schedule = Schedule(PRESETS["adele-paper"].settings, 4500 * scale)
    weights = [schedule.volume_weight(step * scale) for step in (0, 1000, 2000, 3000, 4499)]
    assert weights == pytest.approx([0.5, 0.5, 0.25, 0, 0])
    assert [schedule.rate(step * scale) for step in (250, 500, 4500)] == pytest.approx([0.5, 1, 0.25], abs=0.01)


def test_fairness_is_the_mean_squared_deviation_from_sixty_degrees():
    equilateral, right = torch.eye(3)[None], torch.tensor([[[0.0, 0, 0], [1, 0, 0], [0, 1, 0]]])
    assert losses.fairness(equilateral) == pytest.approx(0, abs=1e-6)
    assert losses.fairness(right) == pytest.approx((math.radians(30) ** 2 + 2 * math.radians(15) ** 2) / 3)


def test_the_core_needs_neither_nerfstudio_nor_mesh_libraries():
    code = "import sys, adele_ns.training.optimisation; print({'nerfstudio', 'open3d', 'trimesh'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
