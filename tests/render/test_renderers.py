import pytest
import torch

from adele_ns.geometry.region import Region
from adele_ns.grid.tetrahedra import tangent_planes
from adele_ns.kernels.backends import using
from adele_ns.render.offsets import draw_strata, opacity_rate, stratum_weights
from adele_ns.render.surface import coverage, intersect, shade
from adele_ns.render.volume import occupancy, render_volume, segment_log_transparency
from adele_ns.settings import FieldSettings, HashGridSettings, Settings
from adele_ns.training.reconstruction import Reconstruction


@pytest.fixture
def field():
    """The starting sphere, roughened and coloured at random, in double precision."""
    torch.manual_seed(0)
    grid = HashGridSettings(levels=2, log2_size=9, coarsest=4, finest=12)
    model = Reconstruction(Settings(networks=FieldSettings(shape_grid=grid, colour_grid=grid)))
    model.place(Region(torch.zeros(3), torch.eye(3), torch.ones(3)), 0.01, torch.zeros(1, dtype=torch.uint8), True)
    model.field.colour_grid.table.data.normal_()
    model.field.shape.grid.table.data.normal_(std=0.02)
    with using("reference"):
        yield model.field.double()


@pytest.mark.parametrize("count", [1, 2, 3])
def test_offset_weights_sum_to_one_with_finite_gradients(count):
    distance, rate = torch.rand(200, requires_grad=True), (torch.rand(200) * 2000 + 1).requires_grad_()
    strata = draw_strata(count, distance, rate, torch.Generator().manual_seed(0))
    weights = stratum_weights(strata, distance, rate)
    torch.testing.assert_close(weights.sum(0), torch.ones(200))
    assert (weights - 1 / count).abs().max() <= 0.5 / count + 1e-3
    assert (strata.offsets.diff(dim=0) > 0).all()
    assert all(part.isfinite().all() for part in torch.autograd.grad(weights.square().sum(), (distance, rate)))


@pytest.mark.parametrize(("photo", "movement"), [(1.0, 1), (0.0, -1)])
def test_offsets_pull_the_surface_towards_the_better_colour(photo, movement):
    distance, rate = torch.ones(50, requires_grad=True), torch.full((50,), 100.0)
    strata = draw_strata(2, distance, rate, torch.Generator().manual_seed(0))
    white_behind = (strata.offsets > 0).float()
    ((stratum_weights(strata, distance, rate) * white_behind).sum(0) - photo).abs().sum().backward()
    assert (-distance.grad.sign() == movement).all()


@pytest.mark.parametrize("count", [1, 3])
def test_mesh_gradients_are_those_of_finite_differences_with_the_strata_frozen(field, count):
    unit = torch.tensor([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]], dtype=torch.float64)
    corners = (torch.tensor([0, 0, 0.45]) + 0.1 * unit[:, None] + 0.01 * torch.randn(4, 5, 3)).requires_grad_()
    anchors = corners.detach().mean(0)
    directions = torch.nn.functional.normalize(torch.randn(5, 3).double() * 0.3 - unit[3], dim=1)

    def hits():
        heights, normals = tangent_planes(corners, field.distance(corners.flatten(0, 1)).view(4, 5), anchors)
        return intersect(anchors, directions, heights, normals), heights

    first = hits()[0]
    strata = draw_strata(count, first.distances, opacity_rate(field.sharpness, first.cosines), torch.Generator())

    def render(*_):
        now, heights = hits()
        return shade(field, now, strata), coverage(heights, torch.tensor(0.01))

    leaves = corners, field.shape.grid.table, field.colour_grid.table, field.log_sharpness
    assert torch.autograd.gradcheck(render, leaves, fast_mode=True, eps=1e-7)


def test_segment_opacity_is_neus():
    log_clear = segment_log_transparency(torch.tensor([0.1, -0.1]), torch.tensor([-0.1, 0.1]), torch.tensor(10.0))
    assert (1 - log_clear.exp()).tolist() == pytest.approx([(0.731059 - 0.268941) / 0.731059, 0], abs=1e-5)


def rays_down(field, offsets, extent=(1.0, 1.0, 1.0), cells=None):
    origins = torch.tensor([[x, 0, 3] for x in offsets], dtype=torch.float64)
    directions = torch.tensor([0, 0, -1.0]).double().expand_as(origins)
    cells = occupancy(field, 32) if cells is None else cells
    return render_volume(field, cells, torch.tensor(extent), origins, directions, 400, origins[:, 1] + 0.5)


def test_volume_finds_the_sphere_and_the_regions_cut(field):
    field.log_sharpness.data.fill_(5)
    render = rays_down(field, [0, 0.3, 0.7, 5])
    assert render.accumulation.tolist() == pytest.approx([1, 1, 0, 0], abs=0.01)
    assert render.depth[:2].tolist() == pytest.approx([2.5, 2.6], abs=0.04)
    assert render.normals[1].tolist() == pytest.approx([0.6, 0, 0.8], abs=0.1)
    assert rays_down(field, [0], extent=(1, 1, 0.2)).depth.tolist() == pytest.approx([2.8], abs=0.01)
    assert rays_down(field, [5]).accumulation.tolist() == [0]


def test_volume_gradients_are_those_of_finite_differences(field):
    cells, leaves = occupancy(field, 16), (field.shape.output.weight, field.colour_grid.table, field.log_sharpness)
    assert torch.autograd.gradcheck(
        lambda *_: rays_down(field, [0.1, 0.48], cells=cells)[:4], leaves, fast_mode=True, eps=1e-7
    )
