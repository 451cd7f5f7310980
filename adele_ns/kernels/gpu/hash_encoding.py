"""Hash encoding. A program takes a block of points at one level, and moves both features of an entry at once."""

from functools import cache

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from adele_ns.kernels.gpu.blocks import BLOCK, blocks
from adele_ns.kernels.hash_encoding import FEATURES, PRIMES, HashLayout


@triton.jit
def _cell(coordinates: tl.tensor, live: tl.tensor, scale: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    position = tl.minimum(tl.maximum(tl.load(coordinates, live, 0.0), 0.0), 1.0) * scale + 0.5
    whole = position.to(tl.int32)
    return whole, position - whole


@triton.jit(do_not_specialize=["count", "point_stride", "axis_stride"])
def encode_kernel(
    points: tl.tensor,
    scales: tl.tensor,
    levels: tl.tensor,
    table: tl.tensor,
    features: tl.tensor,
    jacobian: tl.tensor,
    count: int,
    point_stride: int,
    axis_stride: int,
    JACOBIAN: tl.constexpr,
    BACKWARD: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """Forward, gathers from the table into the features and Jacobian. Backward, scatters their gradients into its."""
    level, feature = tl.program_id(1), tl.arange(0, 2)[None, :]
    point = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    live, scale = point < count, tl.load(scales + level)
    row = levels + 5 * level
    step_y, step_z, size, offset = tl.load(row), tl.load(row + 1), tl.load(row + 2), tl.load(row + 3)
    dense = tl.load(row + 4) != 0
    cell_x, fraction_x = _cell(points + point * point_stride, live, scale)
    cell_y, fraction_y = _cell(points + point * point_stride + axis_stride, live, scale)
    cell_z, fraction_z = _cell(points + point * point_stride + 2 * axis_stride, live, scale)

    at, plane = (2 * level + feature).to(tl.int64) * count + point, 2 * tl.num_programs(1).to(tl.int64) * count
    value = tl.zeros([BLOCK, 2], tl.float32)
    dx, dy, dz = value, value, value
    if BACKWARD:
        value = tl.load(features + at, live, 0.0)
        if JACOBIAN:
            dx = tl.load(jacobian + at, live, 0.0)
            dy = tl.load(jacobian + at + plane, live, 0.0)
            dz = tl.load(jacobian + at + 2 * plane, live, 0.0)
    for corner in tl.static_range(8):
        x, y, z = cell_x + corner % 2, (cell_y + corner // 2 % 2) * step_y, (cell_z + corner // 4) * step_z
        index = tl.where(dense, tl.where(x + y + z >= size, x + y + z - size, x + y + z), (x ^ y ^ z) & (size - 1))
        entry = table + (2 * (offset + index) + feature)
        wx = fraction_x if corner % 2 else 1 - fraction_x
        wy = fraction_y if corner // 2 % 2 else 1 - fraction_y
        wz = fraction_z if corner // 4 else 1 - fraction_z
        slope_x = (scale if corner % 2 else -scale) * wy * wz
        slope_y = (scale if corner // 2 % 2 else -scale) * wx * wz
        slope_z = (scale if corner // 4 else -scale) * wx * wy
        if BACKWARD:
            share = wx * wy * wz * value
            if JACOBIAN:
                share += slope_x * dx + slope_y * dy + slope_z * dz
            tl.atomic_add(entry, share, tl.broadcast_to(live, [BLOCK, 2]), sem="relaxed")
        else:
            stored = tl.load(entry)
            value += wx * wy * wz * stored
            if JACOBIAN:
                dx, dy, dz = dx + slope_x * stored, dy + slope_y * stored, dz + slope_z * stored
    if not BACKWARD:
        tl.store(features + at, value, live)
        if JACOBIAN:
            tl.store(jacobian + at, dx, live)
            tl.store(jacobian + at + plane, dy, live)
            tl.store(jacobian + at + 2 * plane, dz, live)


@cache
def _levels(layout: HashLayout, device: torch.device) -> tuple[Tensor, Tensor]:
    """Scales [levels], and [levels, 5] the index's steps along y and z, size, offset and whether it is dense."""
    rows = [
        (*((side, side**2) if side**3 <= size else PRIMES[1:]), size, offset, side**3 <= size)
        for side, size, offset in zip(layout.resolutions, layout.sizes, layout.offsets, strict=True)
    ]
    return torch.tensor(layout.scales, device=device), torch.tensor(np.array(rows).astype(np.int32), device=device)


def _launch(
    points: Tensor, layout: HashLayout, table: Tensor, features: Tensor, jacobian: Tensor | None, backward: bool
) -> None:
    encode_kernel[blocks(len(points)), len(layout.scales)](
        points,
        *_levels(layout, points.device),
        table,
        features,
        jacobian,
        len(points),
        *points.stride(),
        JACOBIAN=jacobian is not None,
        BACKWARD=backward,
        BLOCK=BLOCK,
    )


def forward(points: Tensor, table: Tensor, layout: HashLayout, with_jacobian: bool) -> tuple[Tensor, Tensor | None]:
    features = table.new_empty(layout.width, len(points))
    jacobian = table.new_empty(3, *features.shape) if with_jacobian else None
    _launch(points, layout, table.contiguous(), features, jacobian, backward=False)
    return features, jacobian


def backward(points: Tensor, layout: HashLayout, d_features: Tensor, d_jacobian: Tensor | None) -> Tensor:
    d_table = d_features.new_zeros(layout.entries, FEATURES)
    _launch(points, layout, d_table, d_features, None if d_jacobian is None else d_jacobian.contiguous(), backward=True)
    return d_table
