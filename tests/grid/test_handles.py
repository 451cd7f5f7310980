import pytest
import torch

from adele_ns.grid.handles import without_small_handles
from adele_ns.grid.tetrahedra import marching_tetrahedra


def drilled(radius):
    return lambda points: (points.norm(dim=1) - 0.5).maximum(radius - points[:, :2].norm(dim=1))


def with_loop(radius):
    def distance(points):
        ring = (points[:, :2] - torch.tensor([0.4, 0])).norm(dim=1) - 0.35
        return (points.norm(dim=1) - 0.4).minimum(torch.hypot(ring, points[:, 2]) - radius)

    return distance


def dumbbell(points):
    rod = (points[:, :2].norm(dim=1) - 0.025).maximum(points[:, 2].abs() - 0.5)
    return rod.minimum((points.abs() - torch.tensor([0, 0, 0.5])).norm(dim=1) - 0.25)


@pytest.mark.parametrize(
    ("distance", "before", "after"),
    [(drilled(0.03), 0, 2), (drilled(0.12), 0, 0), (with_loop(0.028), 0, 2), (with_loop(0.07), 0, 0), (dumbbell, 2, 2)],
    ids=["pinhole", "real hole", "thread", "real handle", "thin link"],
)
def test_only_small_handles_go(shapes, distance, before, after):
    grid = shapes.grid(distance, 0.03)
    points = grid.points.detach()
    values = distance(points)
    cleaned = without_small_handles(values, grid.tets, 0.06)
    assert [shapes.euler(marching_tetrahedra(points, each, grid.tets).mesh) for each in (values, cleaned)] == [
        before,
        after,
    ]
    changed = int(((cleaned < 0) != (values < 0)).sum())
    assert changed == 0 if before == after else changed < 25
