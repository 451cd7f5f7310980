"""Where grid points are added and which are kept."""

from collections.abc import Callable

import torch
from torch import Generator, Tensor

from adele_ns.geometry.region import voxel_values

COARSENING = 4
_MARGIN = 1.05  # points reach a little beyond the region, so that the mesh closes along its walls
_BAND = 1.05  # a cell is kept while its centre is within this many of its sides of the surface
_POINTS_PER_SPLIT = 12  # what halving a cell at the surface adds, on average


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


def _distinct(nodes: Tensor) -> Tensor:
    """Each row of integer nodes [N, 3] once, in order."""
    shifted = nodes + 2**19
    keys = torch.unique(shifted[:, 0] << 40 | shifted[:, 1] << 20 | shifted[:, 2])
    return torch.stack([keys >> 40, keys >> 20 & 2**20 - 1, keys & 2**20 - 1], 1) - 2**19


def band_lattice(
    distance: Callable[[Tensor], Tensor], extent: Tensor, side: float, budget: int, detailed: Tensor | None = None
) -> Tensor:
    """About `budget` points [N, 3] of body-centred cubic lattices, whose tetrahedra are alike and nearly regular.

    Cells halve towards the surface until they have the given side. What is left of the budget halves them once more
    where the field is least linear: at edges, thin parts and relief, not on flat areas. Outside the voxels [X, Y, Z]
    of the region that are to be detailed, if those are given, cells stay COARSENING times as large.
    """
    unit = side / 4  # nodes are whole numbers of it
    octants = torch.cartesian_prod(*[torch.arange(2, device=extent.device)] * 3)
    size = 4
    while size * unit < 0.125:
        size *= 2
    reach = (extent * _MARGIN / (size * unit)).ceil().long().tolist()
    cells = torch.cartesian_prod(*(torch.arange(-count, count, device=extent.device) for count in reach)) * size
    nodes = cells
    while size >= 2:
        values = distance((cells + size // 2) * unit)
        near = values.abs() < _BAND * size * unit
        if detailed is not None and size < 4 * COARSENING:
            near &= voxel_values(detailed, extent, (cells + size // 2) * unit)
        cells, values = cells[near], values[near]
        corners = cells[:, None] + octants * size
        nodes = _distinct(torch.cat([nodes, cells + size // 2, corners.flatten(0, 1)]))
        if size == 4:
            bends = (distance(corners.flatten(0, 1) * unit).view(-1, 8).mean(1) - values).abs()
            spare = min(max(budget - len(nodes), 0) // _POINTS_PER_SPLIT, len(cells))
            cells = cells[(bends * (values.abs() < 0.8 * side)).topk(spare, sorted=False).indices]
        size //= 2
        cells = (cells[:, None] + octants * size).flatten(0, 1)
    return nodes * unit
