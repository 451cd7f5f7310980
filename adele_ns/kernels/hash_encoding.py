"""Multi-resolution hash encoding (Instant-NGP, Müller et al. 2022), laid out and indexed as tiny-cuda-nn does."""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

from adele_ns.kernels.backends import implementation

FEATURES = 2
"""Values per table entry."""
PRIMES = (1, 2654435761, 805459861)


@dataclass(frozen=True)
class HashLayout:
    """Where each level lies in the table. A level is dense while its lattice fits, and hashed beyond."""

    scales: tuple[float, ...]
    """Cells per unit length."""
    resolutions: tuple[int, ...]
    sizes: tuple[int, ...]
    offsets: tuple[int, ...]

    @staticmethod
    def geometric(levels: int, log2_size: int, coarsest: int, finest: float) -> HashLayout:
        growth = (finest / coarsest) ** (1 / max(levels - 1, 1))
        scales = tuple(round(coarsest * growth**level - 1, 4) for level in range(levels))
        resolutions = tuple(math.ceil(scale) + 1 for scale in scales)
        sizes = tuple(min(-(-(resolution**3) // 8) * 8, 2**log2_size) for resolution in resolutions)
        return HashLayout(scales, resolutions, sizes, (0, *accumulate(sizes[:-1])))

    @property
    def entries(self) -> int:
        return sum(self.sizes)

    @property
    def width(self) -> int:
        return len(self.scales) * FEATURES


class _Encode(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, points: Tensor, table: Tensor, layout: HashLayout, with_jacobian: bool
    ) -> tuple[Tensor, Tensor | None]:
        ctx.kernel, ctx.layout = implementation("hash_encoding", table.device), layout
        features, jacobian = ctx.kernel.forward(points, table, layout, with_jacobian)
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(points, jacobian)
        return features, jacobian

    @staticmethod
    def backward(ctx: Any, d_features: Tensor | None, d_jacobian: Tensor | None) -> tuple[Tensor | None, ...]:
        points, jacobian = ctx.saved_tensors
        d_features = points.new_zeros(ctx.layout.width, len(points)) if d_features is None else d_features.contiguous()
        d_points = (jacobian * d_features).sum(1).T if ctx.needs_input_grad[0] else None
        d_table = ctx.kernel.backward(points, ctx.layout, d_features, d_jacobian) if ctx.needs_input_grad[1] else None
        return d_points, d_table, None, None


def encode(points: Tensor, table: Tensor, layout: HashLayout) -> Tensor:
    """Features [width, N] of points [N, 3] in the unit cube, from a table [entries, 2].

    The points come last so that each level writes, and each later layer reads, whole rows.
    """
    return _Encode.apply(points, table, layout, points.requires_grad and torch.is_grad_enabled())[0]


def encode_with_jacobian(points: Tensor, table: Tensor, layout: HashLayout) -> tuple[Tensor, Tensor]:
    """The features and their derivatives [3, width, N] along x, y and z.

    Both are linear in the table, so a loss on normals needs no double backward. The derivatives pass no gradient
    to the points.
    """
    return _Encode.apply(points, table, layout, True)
