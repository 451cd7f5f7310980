import math

import pytest
import torch

from adele_ns.kernels.backends import using
from adele_ns.networks import appearance
from adele_ns.networks.appearance import harmonics
from adele_ns.networks.sdf import BETA, DistanceNetwork
from adele_ns.settings import FieldSettings, HashGridSettings


def sphere(base_resolution=0):
    torch.manual_seed(0)
    grid = HashGridSettings(levels=3, log2_size=9, coarsest=4, finest=16, falloff=0.5)
    network = DistanceNetwork(FieldSettings(grid, 64, base_resolution), 2)
    network.grid.allocate(0.01)
    network.make_sphere()
    return network


@pytest.fixture
def network():
    return sphere()


def test_a_base_holds_the_starting_shape_and_the_residual_starts_at_zero():
    network, normal = sphere(base_resolution=8), torch.tensor([0.48, -0.6, 0.64])
    network.start_from_base(lambda points: points @ normal - 0.1)
    points = torch.cat([torch.rand(200, 3) * 2 - 1, torch.tensor([[1.0, 1, 1], [-1, -1, -1]]) * 0.9999])
    outputs, gradient = network.with_gradient(points)
    torch.testing.assert_close(outputs[0], points @ normal - 0.1, atol=1e-5, rtol=0)
    torch.testing.assert_close(network(points), outputs)
    torch.testing.assert_close(gradient, normal.expand_as(points), atol=1e-4, rtol=0)
    outputs[0].sum().backward()
    assert network.grid.table.grad.any()


def test_starts_as_a_sphere_of_radius_one_half(network):
    points = torch.nn.functional.normalize(torch.randn(500, 3), dim=1) * (0.2 + torch.rand(500, 1))
    torch.testing.assert_close(network(points)[0], points.norm(dim=1) - 0.5, atol=0.02, rtol=0)


def test_is_one_softplus_layer_with_a_true_gradient_that_can_be_trained(network):
    network.double().grid.table.data.normal_(std=0.1)
    points = (torch.rand(20, 3, dtype=torch.float64) * 2 - 1).requires_grad_()
    with using("reference"):
        outputs, gradient = network.with_gradient(points.detach())
        inputs = torch.cat([points, network.grid(points).T * network.grid.gains], 1)
        plain = network.output(torch.nn.functional.softplus(network.hidden(inputs), BETA))
        torch.testing.assert_close(outputs.T, plain)
        torch.testing.assert_close(gradient, torch.autograd.grad(plain[:, 0].sum(), points)[0])
        leaves = network.grid.table, network.hidden.weight
        assert torch.autograd.gradcheck(lambda *_: network.with_gradient(points.detach()), leaves, fast_mode=True)


def test_harmonics_are_orthonormal():
    directions = torch.nn.functional.normalize(
        torch.randn(3, 200_000, generator=torch.Generator().manual_seed(0)), dim=0
    )
    values = harmonics(directions)
    torch.testing.assert_close(values @ values.T * (4 * math.pi / 200_000), torch.eye(16), atol=0.02, rtol=0)


def test_a_gpus_precision_changes_colours_by_less_than_a_grey_level(monkeypatch):
    torch.manual_seed(0)
    network, features = appearance.Appearance(16, FieldSettings()), torch.randn(16, 600, requires_grad=True)
    directions, normals = torch.nn.functional.normalize(torch.randn(2, 3, 200), dim=1)

    def run():
        colours = network(features, directions, normals, None)
        return colours, torch.autograd.grad(colours.sum(), features)[0]

    exact = run()
    monkeypatch.setattr(appearance, "precision", lambda _: torch.bfloat16)
    rough = run()
    assert rough[0].dtype == torch.float32
    assert 0 < (rough[0] - exact[0]).abs().max() < 1 / 255
    assert torch.cosine_similarity(rough[1].flatten(), exact[1].flatten(), 0) > 0.99
