"""Deciding the voxels that no photo does: the surface of least area that the votes allow."""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool3d, interpolate

AREA = 0.4
"""The votes that a face of a block of voxels costs."""
SOLIDITY = 0.03
"""The vote for solid that every voxel has."""
_BLOCK, _ITERATIONS = 2, 120


def emptiness(votes: Tensor, hull: Tensor) -> Tensor:
    """[X, Y, Z] u in 0..1 that minimises the sum of AREA |grad u| - (votes - SOLIDITY) u within the hull.

    The hull's own surface costs nothing, so without votes it stays whole. A narrow shaft closes, and the lids and
    pillars that are left between the rays into a hollow go. The solver is Chambolle and Pock's (2011).
    """
    inside, gains = avg_pool3d(torch.stack([hull.float(), (votes - SOLIDITY) * hull]), _BLOCK, ceil_mode=True)
    pairs = [(axis, length - 1) for axis, length in enumerate(inside.shape)]
    limits = [AREA * inside.narrow(axis, 0, count).minimum(inside.narrow(axis, 1, count)) for axis, count in pairs]
    flows, step = [torch.zeros_like(limit) for limit in limits], 0.6 / AREA
    empty = ahead = (gains > 0).float()
    for _ in range(_ITERATIONS):
        slope = gains.clone()
        for (axis, count), flow, limit in zip(pairs, flows, limits, strict=True):
            flow.add_(ahead.diff(dim=axis), alpha=1 / (12 * step)).clamp_(-limit, limit)
            slope.narrow(axis, 0, count).add_(flow)
            slope.narrow(axis, 1, count).sub_(flow)
        before, empty = empty, empty.add(slope, alpha=step).clamp_(0, 1)
        ahead = 2 * empty - before
    total, weight = interpolate(torch.stack([empty * inside, inside])[None], scale_factor=_BLOCK, mode="trilinear")[0]
    return (total / weight.clamp(min=1e-3))[tuple(map(slice, hull.shape))]
