import pytest
import torch

from adele_ns.kernels.backends import using
from adele_ns.kernels.marching import march


@pytest.mark.kernel("marching", but="reference")
@pytest.mark.parametrize("share", [0, 0.3, 1])
def test_matches_the_reference(backend, shapes, share):
    tets = shapes.grid(shapes.ball, 0.3).tets
    inside = torch.rand(int(tets.max()) + 1, generator=torch.Generator().manual_seed(0)) < share
    edges, faces, owners = march(inside, tets)
    with using("reference"):
        true_edges, true_faces, true_owners = march(inside, tets)
    assert len(edges) == len(true_edges)
    assert bool(len(faces)) == (0 < share < 1)
    torch.testing.assert_close((edges[faces], owners), (true_edges[true_faces], true_owners))
