import numpy as np
import pytest
import torch

from adele_ns.kernels.backends import using
from adele_ns.kernels.cpu.predicates import in_sphere, orientation
from adele_ns.kernels.delaunay import HULL, delaunay, hull_corners


def enclosed(points):
    return torch.cat([hull_corners(points.device), (points * 2**14).round() / 2**14])


def lattice(count):
    return torch.cartesian_prod(*[torch.arange(count) / 4 - 0.5] * 3)


def scattered(count, seed=0):
    return torch.rand(count, 3, generator=torch.Generator().manual_seed(seed)) * 2 - 1


@pytest.mark.kernel("delaunay", but="reference")
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.filterwarnings("error:radfoam failed")
def test_equals_qhull_in_general_position(backend, seed):
    points = enclosed(scattered(3000, seed))
    ours = delaunay(points)
    with using("reference"):
        theirs = delaunay(points)

    def inner(tets):  # those on the cube's faces are not unique
        return {tuple(sorted(tet)) for tet in tets[(tets < 8).sum(1) < 3].tolist()}

    assert inner(ours) == inner(theirs)


@pytest.mark.kernel("delaunay", but="reference")
@pytest.mark.filterwarnings("ignore:radfoam failed")
@pytest.mark.parametrize(
    "inner",
    [
        torch.empty(0, 3),
        lattice(6),
        torch.cat([lattice(5), lattice(5) + 0.125]),
        torch.cat([scattered(100)] * 3),
        scattered(200) * torch.tensor([1, 1, 0]),
        scattered(50) * torch.tensor([1, 0, 0]),
        torch.cat([torch.nn.functional.normalize(scattered(400), dim=1), torch.zeros(1, 3)]),
        torch.cat([scattered(120) * torch.tensor([1, 0, 0]), scattered(120, 1) * torch.tensor([0, 1, 0]) + 0.3]),
    ],
    ids=["empty", "lattice", "body-centred", "duplicates", "plane", "line", "sphere and centre", "skew lines"],
)
def test_degenerate_points_fill_the_cube_with_empty_spheres(backend, inner):
    points = enclosed(inner).double()
    tets = delaunay(points)
    edges = points[tets[:, 1:]] - points[tets[:, :1]]
    volumes = torch.linalg.det(edges) / 6
    assert volumes.min() > 0
    assert float(volumes.sum()) == pytest.approx((2 * HULL) ** 3, rel=1e-12)
    assert len(tets.unique()) == len(points.unique(dim=0))
    offsets = torch.linalg.solve(2 * edges, edges.square().sum(-1))
    nearest = torch.cdist(points[tets[:, 0]] + offsets, points).amin(1)
    assert (nearest > offsets.norm(dim=1) * (1 - 1e-6)).all()


@pytest.mark.parametrize("nudge", [-1, 0, 1])
def test_the_sphere_test_is_exact_where_floating_point_is_not(nudge):
    rng = np.random.default_rng(0)
    for _ in range(40):
        reach = rng.integers(2**18, 2**19 - 1, 3)
        points = 2**19 + np.array([rng.permutation(reach) * rng.choice([-1, 1], 3) for _ in range(5)])
        points[4, 0] += nudge
        if orientation(points, 0, 1, 2, 3) < 0:
            points[[0, 1]] = points[[1, 0]]
        if orientation(points, 0, 1, 2, 3):
            inside = sum(int(value - 2**19) ** 2 for value in points[4]) < sum(int(value) ** 2 for value in reach)
            assert in_sphere(points, 0, 1, 2, 3, 4) == inside
