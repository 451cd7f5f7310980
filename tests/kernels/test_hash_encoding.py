import pytest
import torch

from adele_ns.kernels.backends import using
from adele_ns.kernels.hash_encoding import HashLayout, encode, encode_with_jacobian

pytestmark = pytest.mark.kernel("hash_encoding")

LAYOUT = HashLayout.geometric(5, 10, 4, 64)  # two dense levels, three hashed


def inputs(count):
    generator = torch.Generator().manual_seed(count)
    return torch.rand(count, 3, generator=generator), torch.randn(LAYOUT.entries, 2, generator=generator)


def test_the_papers_table_has_tiny_cuda_nns_sizes():
    layout = HashLayout.geometric(16, 19, 32, 2048)
    assert layout.resolutions[:4] == (32, 43, 56, 74)
    assert layout.sizes[:5] == (32768, 79512, 175616, 405224, 2**19)
    assert layout.scales[-1] == 2047


@pytest.mark.filterwarnings("ignore:tinycudann lays")
def test_nodes_read_their_own_entries(backend):
    layout = HashLayout((3.0, 63.0), (4, 64), (64, 1024), (0, 64))
    table = torch.arange(2.0 * layout.entries).view(-1, 2)
    points = torch.tensor([[1.0, 2.0, 3.0], [5.0, 6.0, 7.0]]).sub(0.5) / torch.tensor([[3.0], [63.0]])
    features = encode(points, table, layout)
    assert features[:2, 0].tolist() == pytest.approx(table[1 + 2 * 4 + 3 * 16].tolist(), abs=0.01)
    assert features[2:, 1].tolist() == pytest.approx(
        table[64 + (5 ^ 6 * 2654435761 ^ 7 * 805459861) % 1024].tolist(), abs=0.01
    )


@pytest.mark.filterwarnings("error:tinycudann lays")
@pytest.mark.parametrize("count", [0, 1, 255, 1500])
@pytest.mark.kernel("hash_encoding", but="reference")
def test_forward_and_backward_match_the_reference(backend, count):
    points, table = inputs(count)
    points[:3] = torch.tensor([[1.0, 1, 1], [0, 0, 0], [-0.5, 0.3, 7]])[:count]
    cotangents = torch.randn(LAYOUT.width, count), torch.randn(3, LAYOUT.width, count) / 50

    def run():
        leaves = points.clone().requires_grad_(), table.clone().requires_grad_()
        plain, both = encode(*leaves, LAYOUT), encode_with_jacobian(*leaves, LAYOUT)
        return (
            plain,
            *both,
            *torch.autograd.grad(plain, leaves, cotangents[0]),
            *torch.autograd.grad(both, leaves[1], cotangents),
        )

    ours = run()
    with using("reference"):
        for actual, expected in zip(ours, run(), strict=True):
            torch.testing.assert_close(actual, expected, rtol=1e-3, atol=5e-3)


@pytest.mark.filterwarnings("error:tinycudann lays")
@pytest.mark.kernel("hash_encoding", but="reference")
@pytest.mark.parametrize(
    "shape", [(4, 15, 16, 2437), pytest.param((16, 19, 32, 2048), marks=pytest.mark.gpu)], ids=["fine", "paper"]
)
def test_large_tables_match_the_reference_to_a_hundredth_of_a_cell(backend, shape):
    layout, generator = HashLayout.geometric(*shape), torch.Generator().manual_seed(0)
    points, table = torch.rand(100, 3, generator=generator), torch.rand(layout.entries, 2, generator=generator)
    table.requires_grad_()

    def run():
        features = encode(points, table, layout)
        return features, torch.autograd.grad(features.sum(), table)[0]

    ours = run()
    with using("reference"):
        for actual, expected in zip(ours, run(), strict=True):
            assert (actual - expected).abs().max() < 0.01


def test_the_reference_has_the_gradients_of_finite_differences():
    points, table = (part.double().requires_grad_() for part in inputs(6))
    with using("reference"):
        assert torch.autograd.gradcheck(lambda *parts: encode(*parts, LAYOUT), (points, table), fast_mode=True)
        assert torch.autograd.gradcheck(
            lambda t: encode_with_jacobian(points.detach(), t, LAYOUT), table, fast_mode=True
        )
