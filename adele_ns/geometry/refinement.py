"""Where grid points are added and which are kept."""

from collections.abc import Callable

import torch
from torch import Generator, Tensor

from adele_ns.geometry.region import box_distance

_MARGIN = 1.05  # points reach a little beyond the region, so that the mesh closes along its walls
_BAND = 1.05  # a cell is kept while its centre is within this many of its sides of the surface


def scatter_points(count: int, extent: Tensor, generator: Generator) -> Tensor:
    """[count, 3] at random, in and just around the region."""
    return (torch.rand(count, 3, generator=generator, device=extent.device) * 2 - 1) * extent * _MARGIN


def draw_insertions(points: Tensor, tets: Tensor, scores: Tensor, count: int, generator: Generator) -> Tensor:
    """[count, 3] uniform within tetrahedra that are drawn in proportion to their corners' mean score [N]."""
    cumulative = (scores[tets].mean(1).double() + 1e-30).cumsum(0)
    picks = torch.rand(count, generator=generator, device=points.device, dtype=torch.float64) * cumulative[-1]
    corners = points[tets[torch.searchsorted(cumulative, picks)]]
    weights = points.new_empty(count, 4, 1).exponential_(generator=generator)  # normalised: Dirichlet(1, 1, 1, 1)
    return (corners * weights).sum(1) / weights.sum(1)


def with_rings(marked: Tensor, tets: Tensor, rings: int) -> Tensor:
    """[N] the marked points, and those within so many edges of them."""
    marked = marked.clone()
    for _ in range(rings):
        marked[tets[marked[tets].any(1)]] = True
    return marked


def band_lattice(distance: Callable[[Tensor], Tensor], extent: Tensor, side: float) -> Tensor:
    """[N, 3] a body-centred cubic lattice with cells of the given side at the surface, doubling away from it.

    That lattice's tetrahedra are all alike and nearly regular, which gives cleaner normals than scattered points.
    """
    unit = torch.arange(2, device=extent.device)
    octants = torch.cartesian_prod(unit, unit, unit)
    size = 2  # of a cell, in half sides
    while size * side < 0.25:
        size *= 2
    reach = (extent * _MARGIN / (size * side / 2)).ceil().long().tolist()
    cells = torch.cartesian_prod(*(torch.arange(-count, count, device=extent.device) for count in reach)) * size
    found = [cells]
    while size >= 2:
        centres = cells + size // 2
        near = distance(centres * (side / 2)).abs() < _BAND * size * side / 2
        found += [centres[near], (cells[near, None] + octants * size).flatten(0, 1)]
        size //= 2
        cells = (cells[near, None] + octants * size).flatten(0, 1)
    shifted = torch.cat(found) + 2**19
    keys = torch.unique(shifted[:, 0] << 40 | shifted[:, 1] << 20 | shifted[:, 2])
    points = (torch.stack([keys >> 40, keys >> 20 & 2**20 - 1, keys & 2**20 - 1], 1) - 2**19) * (side / 2)
    return points[box_distance(points, extent) < 0.3]
