"""What surrounds radfoam's triangulation: the exact check, and the fall-back, with Qhull standing in for it."""

import runpy
import sys
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import torch
from scipy.spatial import Delaunay

from adele_ns.kernels.cpu.delaunay import triangulate
from adele_ns.kernels.delaunay import STEPS
from adele_ns.kernels.external.verification import verified

pytestmark = pytest.mark.filterwarnings("error:radfoam failed", "ignore:.*found in sys.modules")

CORNERS = torch.cartesian_prod(*[torch.tensor([0, STEPS])] * 3)
POINTS = torch.cat(
    [CORNERS, torch.randint(STEPS // 4, STEPS - 9, (200, 3), generator=torch.Generator().manual_seed(0))]
)


def inner(tets):
    return {tuple(sorted(tet)) for tet in tets[(tets < 8).sum(1) < 3].tolist()}


def test_a_right_triangulation_comes_back_oriented():
    tets = triangulate(POINTS).long()
    found = verified(POINTS, tets[:, [1, 0, 2, 3]])
    assert found.dtype == torch.int32
    assert inner(found) == inner(tets)
    assert (torch.linalg.det((POINTS[found[:, 1:]] - POINTS[found[:, :1]]).double()) > 0).all()


def test_wrong_triangulations_are_refused():
    tets = triangulate(POINTS).long()
    assert verified(POINTS, tets[1:]) is None
    assert verified(POINTS, torch.cat([tets, tets[:1]])) is None
    assert verified(POINTS, triangulate(POINTS[:-1]).long()) is None
    sheared = torch.cat([CORNERS, POINTS[8:] - POINTS[8:].roll(1, 1) // 30])
    assert verified(POINTS, triangulate(sheared).long()) is None


def test_a_tiling_whose_spheres_are_not_empty_is_refused():
    points = torch.cat(
        [CORNERS, torch.tensor([[STEPS // 2] * 3, [STEPS // 2 + 900, STEPS // 2 + 500, STEPS // 2 + 70]])]
    )
    star = triangulate(points[:9]).long()
    edges = (points[star[:, 1:]] - points[star[:, :1]]).double()
    shares = torch.linalg.solve(edges.mT, (points[9] - points[star[:, 0]]).double())
    holds = (shares > 0).all(1) & (shares.sum(1) < 1)
    split = torch.cat([star[~holds], star[holds].repeat(4, 1).fill_diagonal_(9)])
    assert torch.linalg.det((points[split[:, 1:]] - points[split[:, :1]]).double()).sum() == pytest.approx(6 * STEPS**3)
    assert verified(points, split) is None
    assert verified(points, triangulate(points).long()) is not None


class Failure(Exception):
    pass


class Qhull:
    """Like the library, it sorts the points and indexes its sorted copy."""

    def __init__(self, points):
        self.order = points[:, 0].argsort()
        self.simplices = torch.from_numpy(Delaunay(points[self.order].double().numpy()).simplices)

    def permutation(self):
        return self.order

    def tets(self):
        return self.simplices


class Incomplete(Qhull):
    def tets(self):
        return self.simplices[:-30]


def failing(points):
    raise Failure("ambiguous triangulation")


def adapter(monkeypatch, library):
    stand_in = SimpleNamespace(Triangulation=library, TriangulationFailedError=Failure)
    monkeypatch.setitem(sys.modules, "radfoam", stand_in)
    monkeypatch.setattr(torch.cuda, "device", nullcontext)
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: None)
    return runpy.run_module("adele_ns.kernels.external.radfoam")["triangulate"]


@pytest.mark.parametrize("library", [Qhull, Incomplete, failing])
def test_the_result_is_right_whatever_the_library_does(monkeypatch, library):
    with nullcontext() if library is Qhull else pytest.warns(UserWarning, match="radfoam failed"):
        assert inner(adapter(monkeypatch, library)(POINTS)) == inner(triangulate(POINTS))


def test_lattices_and_few_points_never_reach_the_library(monkeypatch):
    lattice = torch.cat([CORNERS, torch.cartesian_prod(*[torch.arange(1, 7) * 9000] * 3)])
    for points in lattice, POINTS[:31]:
        assert torch.equal(adapter(monkeypatch, failing)(points), triangulate(points))
