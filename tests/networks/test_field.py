import math

import pytest
import torch

from adele_ns.kernels.backends import using
from adele_ns.networks.appearance import harmonics
from adele_ns.networks.sdf import BETA, DistanceNetwork
from adele_ns.settings import HashGridSettings


@pytest.fixture
def network():
    torch.manual_seed(0)
    network = DistanceNetwork(HashGridSettings(levels=3, log2_size=9, coarsest=4, finest=16, falloff=0.5), 64, 2)
    network.grid.allocate(0.01)
    network.make_sphere()
    return network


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
