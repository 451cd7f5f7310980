"""Carrying values from some points of a surface to others, through a pyramid of voxels (push-pull)."""

import numpy as np
import torch
from torch.nn.functional import avg_pool3d, grid_sample, interpolate

MOST_CELLS = 96
"""Along the longest side. Fewer points get fewer."""
MOST_SOURCES = 300_000


def spread(points: np.ndarray, values: np.ndarray, weights: np.ndarray, places: np.ndarray) -> np.ndarray:
    """[M, C] at places [M, 3], the weighted mean of values [N, C] at the nearest points [N, 3] that have weight [N].

    The farther those are, the wider the mean, so that a gap is filled smoothly. Some weight must be above zero.
    """
    sources = np.flatnonzero(weights)
    sources = sources[:: 1 + len(sources) // MOST_SOURCES]
    at, to, share = (torch.from_numpy(part).float() for part in (points[sources], places, weights[sources, None]))
    low, high = torch.aminmax(torch.cat([at, to[:: 1 + len(to) // MOST_SOURCES]]), dim=0)
    cell = (high - low).max().clamp(min=1e-20) / min(len(at) ** 0.5, MOST_CELLS)
    sides = ((high - low) / cell).long() + 1
    index = ((at - low) / cell).long() @ torch.stack([sides[1] * sides[2], sides[2], sides.new_ones(())])
    weighted = torch.cat([torch.from_numpy(values[sources]).float() * share, share], 1)
    sums = torch.zeros(weighted.shape[1], int(sides.prod())).index_add_(1, index, weighted.T)
    # A cell that holds a quarter of the usual number of points, at full weight, speaks for itself.
    filled = _filled(sums.view(1, -1, *sides.tolist()) * (4 * len(index.unique()) / len(at)))
    grid = ((to - low) / (cell * sides) * 2 - 1).flip(-1)[None, None, None]
    return grid_sample(filled, grid, padding_mode="border", align_corners=False)[0, :, 0, 0].T.numpy()


def _filled(sums: torch.Tensor) -> torch.Tensor:
    """[1, C, X, Y, Z] from weighted sums and, in one more channel, weights. Coarser cells make up weights below 1."""
    values, weights = sums[:, :-1], sums[:, -1:]
    if weights.numel() == 1:
        return values / weights
    halving = [min(side, 2) for side in sums.shape[2:]]
    coarse = _filled(avg_pool3d(sums, halving, ceil_mode=True, divisor_override=4))
    coarse = interpolate(coarse, scale_factor=tuple(map(float, halving)), mode="trilinear")
    x, y, z = sums.shape[2:]
    return (values + (1 - weights).clamp(min=0) * coarse[..., :x, :y, :z]) / weights.clamp(min=1)
