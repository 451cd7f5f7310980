"""Hash encoding, one level and one cell corner at a time."""

from collections.abc import Iterator
from itertools import product

import torch
from torch import Tensor

from adele_ns.kernels.hash_encoding import FEATURES, PRIMES, HashLayout


def _corners(points: Tensor, layout: HashLayout) -> Iterator[tuple[slice, Tensor, Tensor, Tensor]]:
    """The output rows, table entries [N], weights [N] and the weights' derivatives [3, N] of every corner."""
    for level, scale in enumerate(layout.scales):
        resolution, size = layout.resolutions[level], layout.sizes[level]
        position = points.T.clamp(0, 1) * scale + 0.5
        cell, fraction = position.floor().long(), position.frac()
        for corner in product((0, 1), repeat=3):
            x, y, z = (cell[axis] + side for axis, side in enumerate(corner))
            dense = resolution**3 <= size
            index = x + resolution * (y + resolution * z) if dense else x ^ y * PRIMES[1] ^ z * PRIMES[2]
            wx, wy, wz = (fraction[axis] if side else 1 - fraction[axis] for axis, side in enumerate(corner))
            sx, sy, sz = (scale if side else -scale for side in corner)
            rows = slice(level * FEATURES, (level + 1) * FEATURES)
            slopes = torch.stack([sx * wy * wz, wx * sy * wz, wx * wy * sz])
            yield rows, layout.offsets[level] + index % size, wx * wy * wz, slopes


def forward(points: Tensor, table: Tensor, layout: HashLayout, with_jacobian: bool) -> tuple[Tensor, Tensor | None]:
    features = table.new_zeros(layout.width, len(points))
    jacobian = table.new_zeros(3, *features.shape) if with_jacobian else None
    for rows, entries, weights, slopes in _corners(points, layout):
        values = table[entries].T
        features[rows] += weights * values
        if jacobian is not None:
            jacobian[:, rows] += slopes[:, None] * values
    return features, jacobian


def backward(points: Tensor, layout: HashLayout, d_features: Tensor, d_jacobian: Tensor | None) -> Tensor:
    d_table = d_features.new_zeros(layout.entries, FEATURES)
    for rows, entries, weights, slopes in _corners(points, layout):
        shares = weights * d_features[rows]
        if d_jacobian is not None:
            shares += (slopes[:, None] * d_jacobian[:, rows]).sum(0)
        d_table.index_add_(0, entries, shares.T)
    return d_table
