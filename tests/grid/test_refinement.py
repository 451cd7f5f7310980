import pytest
import torch

from adele_ns.grid.refinement import band_lattice, draw_insertions, with_rings


def test_insertions_follow_the_scores_and_fill_their_tetrahedra_evenly():
    corners = torch.cat([torch.zeros(1, 3), torch.eye(3)])
    points, tets = torch.cat([corners, corners + 5]), torch.arange(8).view(2, 4)
    added = draw_insertions(
        points, tets, torch.tensor([1.0, 1, 1, 1, 12, 0, 0, 0]), 20_000, torch.Generator().manual_seed(0)
    )
    first = added[added[:, 0] < 2]
    assert len(first) / len(added) == pytest.approx(0.25, abs=0.01)
    assert (first >= 0).all() and (first.sum(1) <= 1 + 1e-6).all()
    assert (first.sum(1) < 0.5).float().mean() == pytest.approx(1 / 8, abs=0.015)


def test_rings_grow_by_one_edge_each():
    tets, marked = torch.arange(12).unfold(0, 4, 1), torch.arange(12) == 0
    assert [int(with_rings(marked, tets, rings).sum()) for rings in range(3)] == [1, 4, 7]


def test_a_lattices_spare_points_go_to_edges_not_to_flat_faces():
    def cube(points):
        return points.abs().amax(1) - 0.6

    even = band_lattice(cube, torch.ones(3), 0.06, 0)
    budget = round(1.5 * len(even))
    points = band_lattice(cube, torch.ones(3), 0.06, budget)
    assert len(points) == pytest.approx(budget, rel=0.15)
    added = points[((points / 0.03).round() * 0.03 - points).abs().amax(1) > 1e-4]
    assert (added.abs().median(1).values > 0.45).float().mean() > 0.75  # an even spread would give 0.44


def test_the_lattice_stays_coarse_where_nothing_is_seen(shapes):
    upper_half = torch.tensor([[[False, True]]])
    points = band_lattice(shapes.ball, torch.ones(3), 0.02, 0, upper_half)
    assert (points[:, 2] > 0.1).sum() > 8 * (points[:, 2] < -0.1).sum() > 0
