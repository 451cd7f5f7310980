import copy
import time

import pytest
import torch

from adele_ns.settings import PRESETS
from adele_ns.training import densification
from adele_ns.training.optimisation import Optimisation
from adele_ns.training.reconstruction import Reconstruction

pytestmark = pytest.mark.usefixtures("hasty_start")
CASES = [("adele", True), ("adele-scene", False), ("adele-paper", True)]


def trained(settings, views, steps, device="cpu", until=None):
    optimisation = Optimisation(Reconstruction(settings).to(device), views, steps, 0)
    optimisation.start()
    for step in range(steps if until is None else until):
        optimisation.step(step)
    return optimisation


def resumed(earlier, device):
    model = Reconstruction(earlier.model.settings).to(device)
    model.load_state_dict(earlier.model.state_dict())
    optimisation = Optimisation(model, earlier.views, earlier.schedule.steps, 0)
    optimisation.load_state_dict(copy.deepcopy(earlier.state_dict()))
    return optimisation


@pytest.mark.parametrize(("preset", "masks"), CASES)
def test_no_tensor_is_made_on_the_default_device(shapes, tiny, monkeypatch, preset, masks):
    """On a GPU that would be the CPU. Here it is one that holds no data, so that any use of it fails."""
    views = shapes.views(shapes.cup, size=48, masks=masks)
    monkeypatch.setattr("adele_ns.priors.fusion.MATTE", 1)  # which takes every subject with masks for glossy
    optimisation = Optimisation(Reconstruction(tiny(preset)), views, 12, 0)
    with torch.device("meta"):
        optimisation.start()
        losses = [optimisation.step(step) for step in range(12)]
        picture = optimisation.model.render(views.cameras[:1])
    assert {"mesh_colour", "mesh_outline", "mesh_bending" if preset == "adele" else "volume_colour"} <= set(losses[0])
    assert picture.isfinite().all() and picture.std() > 0


@pytest.mark.parametrize("preset", ["adele", "adele-paper"])
def test_overlapped_triangulation_depends_on_neither_its_speed_nor_a_resumption(shapes, tiny, monkeypatch, preset):
    settings, views = tiny(preset), shapes.views(shapes.cup, size=48)
    settings.grid.overlap, settings.grid.longest_interval = True, 0.2
    first = trained(settings, views, 20, until=10)
    assert first.densification.plan
    second, triangulate = resumed(first, "cpu"), densification.triangulate
    for step in range(10, 20):
        first.step(step)
    monkeypatch.setattr(densification, "triangulate", lambda points: time.sleep(0.1) or triangulate(points))
    for step in range(10, 20):
        second.step(step)
    assert not first.densification.plan
    assert shapes.is_closed(first.model.mesh())
    torch.testing.assert_close(second.model.state_dict(), first.model.state_dict(), rtol=0, atol=0)


def test_passes_of_one_view_add_up_to_a_batch_of_as_many(shapes, tiny):
    views, gradients = shapes.views(shapes.cup, count=4, size=48), []
    for count in 4, 1:
        settings = tiny("adele-paper")
        settings.mesh.views, settings.passes, settings.mesh.max_offsets, settings.volume.weight = (
            count,
            4 // count,
            1,
            0,
        )
        settings.losses.outline = 0  # its backdrop is random
        optimisation = trained(settings, views, 100, until=1)
        gradients.append(optimisation.optimiser.state[optimisation.model.field.shape.hidden.weight]["exp_avg"])
    assert (gradients[1] - gradients[0]).norm() < 1e-3 * gradients[0].norm()


@pytest.mark.gpu
@pytest.mark.parametrize(("preset", "masks"), CASES)
def test_a_run_moves_between_the_gpu_and_the_cpu(shapes, tiny, preset, masks):
    views = shapes.views(shapes.cup, size=64, masks=masks)
    on_gpu = trained(tiny(preset), views, 30, "cuda", until=12)
    on_cpu = resumed(on_gpu, "cpu")
    pictures = [each.model.render(views.cameras[:1]).cpu() for each in (on_gpu, on_cpu)]
    assert (pictures[0] - pictures[1]).abs().mean() < 2e-3
    for step in range(12, 18):
        on_cpu.step(step)
    on_gpu = resumed(on_cpu, "cuda")
    for step in range(18, 30):
        on_gpu.step(step)
    assert shapes.is_closed(on_gpu.model.mesh())


@pytest.mark.gpu
def test_the_gpu_recovers_a_dented_ball(shapes):
    model = trained(PRESETS["adele-fast"].settings, shapes.views(shapes.cup, count=32), 200, "cuda").model
    assert shapes.cup(model.mesh().vertices.cpu()).abs().mean() < 0.25 * model.pixel_width
