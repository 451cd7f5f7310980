from dataclasses import replace

import pytest
import torch

from adele_ns.geometry.patches import cut, square_offsets, take, weighted_template
from adele_ns.kernels.backends import using
from adele_ns.kernels.patches import Patches, correlate

pytestmark = pytest.mark.kernel("patches")


def sideways_pair(count=100):
    """The second image is the first, moved by the 6 pixels of an inverse depth of 0.5."""
    generator = torch.Generator().manual_seed(0)
    coarse = torch.rand(1, 1, 12, 16, generator=generator) * 255
    image = torch.nn.functional.interpolate(coarse, (48, 64), mode="bilinear")[0, 0].byte()
    images, offsets = torch.stack([image, image.roll(6, 1)]), square_offsets(5, image.device)
    transfers = torch.tensor([[1, 0, 0, 12.0], [0, 1, 0, 0], [0, 0, 1, 0]]).repeat(2, 2, 1, 1)
    views, centres = torch.zeros(count, dtype=torch.long), torch.randint(5, 40, (count, 2), generator=generator) + 0.5
    values = take(images, cut(images, views, centres, offsets)).float()
    weights, template = weighted_template(values, torch.rand(values.shape, generator=generator))
    return Patches(images, transfers, offsets, views, centres, weights, template, 0 * weights, views[:, None] + 1)


def test_the_true_plane_correlates_and_the_gradient_leads_to_it(backend):
    patches = sideways_pair()
    assert correlate(patches, torch.tensor([0.5, 0, 0]).repeat(100, 1)).min() > 0.98
    for inverse_depth, sign in (0.45, 1), (0.55, -1):
        planes = torch.tensor([inverse_depth, 0, 0]).repeat(100, 1).requires_grad_()
        correlate(patches, planes).sum().backward()
        assert (planes.grad[:, 0] * sign > 0).float().mean() > 0.9


def test_missing_sources_and_patches_that_leave_the_image_score_minus_one(backend):
    patches = replace(sideways_pair(2), sources=torch.tensor([[-1], [1]]))
    planes = torch.tensor([[0.5, 0, 0], [9, 0, 0]], requires_grad=True)
    scores = correlate(patches, planes)
    scores.sum().backward()
    assert scores.tolist() == [[-1], [-1]]
    assert not planes.grad.any()


@pytest.mark.kernel("patches", but="reference")
def test_forward_and_backward_match_the_reference(backend):
    torch.manual_seed(0)
    patches = sideways_pair(150)
    transfers = patches.transfers + torch.randn(2, 2, 3, 4) * torch.tensor([[0.05], [0.05], [0.002]])
    patches = replace(
        patches, transfers=transfers, relief=torch.randn(25, 150) / 50, sources=torch.randint(-1, 2, (150, 3))
    )
    planes, cotangent = (torch.randn(150, 3) / 40 + torch.tensor([0.5, 0, 0])).requires_grad_(), torch.randn(150, 3)

    def run():
        scores = correlate(patches, planes)
        return scores, torch.autograd.grad(scores, planes, cotangent)[0]

    ours = run()
    with using("reference"):
        torch.testing.assert_close(ours, run(), rtol=1e-2, atol=1e-2)
