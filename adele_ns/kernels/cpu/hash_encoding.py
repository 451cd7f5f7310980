"""Hash encoding, a level at a time so that its part of the table stays in cache and threads never share an entry.

Within a level, blocks of points pass through short loops: the arithmetic ones compile to vector instructions, and
the ones that touch the table do nothing else, so that many cache misses are in flight at once.
"""

from functools import cache

import numpy as np
from numba import get_num_threads, prange
from numpy import float32 as f32
from numpy import uint32 as u32
from torch import Tensor

from adele_ns.kernels.cpu.jit import Array, array, empty, inlined, serial, threaded
from adele_ns.kernels.hash_encoding import FEATURES, PRIMES, HashLayout

BLOCK = 256
PRIME_Y, PRIME_Z = PRIMES[1:]


@serial
def _locate(axes: Array, start: int, count: int, level: Array, entries: Array, fractions: Array) -> None:
    """Fill entries [8 * BLOCK] and fractions [3 * BLOCK] for a block of the points' axes [3, N]."""
    scale, resolution, size = f32(level[0]), u32(level[1]), u32(level[2])
    dense = level[1] ** 3 <= level[2]
    step_y, step_z = (resolution, u32(resolution * resolution)) if dense else (u32(PRIME_Y), u32(PRIME_Z))
    for axis in range(3):
        source, fraction, cell = axes[axis, start:], fractions[axis * BLOCK :], entries[(8 + axis) * BLOCK :]
        for i in range(count):
            position = min(max(source[i], f32(0)), f32(1)) * scale + f32(0.5)
            whole = np.int32(position)
            cell[i], fraction[i] = whole, position - f32(whole)
    xs, ys, zs = entries[8 * BLOCK :], entries[9 * BLOCK :], entries[10 * BLOCK :]
    last = u32(size - 1)
    for corner in range(8):
        dx, dy, dz = u32(corner & 1), u32(corner >> 1 & 1), u32(corner >> 2)
        row = entries[corner * BLOCK :]
        for i in range(count):
            x, y, z = u32(xs[i] + dx), u32(u32(ys[i] + dy) * step_y), u32(u32(zs[i] + dz) * step_z)
            if dense:
                index = u32(x + y + z)
                row[i] = min(u32(index - size) if index >= size else index, last)
            else:
                row[i] = u32(x ^ y ^ z) & last


@inlined
def _lerp(low: f32, high: f32, fraction: f32) -> f32:
    return low + fraction * (high - low)


@inlined
def _corner_values(values: Array, i: int) -> tuple[f32, ...]:
    """One feature at a cell's eight corners, x changing fastest."""
    row = FEATURES * BLOCK
    low = values[i], values[row + i], values[2 * row + i], values[3 * row + i]
    return low + (values[4 * row + i], values[5 * row + i], values[6 * row + i], values[7 * row + i])  # noqa: RUF005


@serial
def _interpolate(values: Array, fractions: Array, count: int, out: Array) -> None:
    for i in range(count):
        a, b, c, d, e, f, g, h = _corner_values(values, FEATURES * i)
        x, y, z = fractions[i], fractions[BLOCK + i], fractions[2 * BLOCK + i]
        out[i] = _lerp(_lerp(_lerp(a, b, x), _lerp(c, d, x), y), _lerp(_lerp(e, f, x), _lerp(g, h, x), y), z)


@serial
def _differentiate(values: Array, fractions: Array, count: int, scale: f32, dx: Array, dy: Array, dz: Array) -> None:
    for i in range(count):
        a, b, c, d, e, f, g, h = _corner_values(values, FEATURES * i)
        x, y, z = fractions[i], fractions[BLOCK + i], fractions[2 * BLOCK + i]
        dx[i] = scale * _lerp(_lerp(b - a, d - c, y), _lerp(f - e, h - g, y), z)
        dy[i] = scale * _lerp(_lerp(c - a, d - b, x), _lerp(g - e, h - f, x), z)
        dz[i] = scale * _lerp(_lerp(e - a, f - b, x), _lerp(g - c, h - d, x), y)


@serial
def _forward_part(axes: Array, first: int, last: int, table: Array, levels: Array, out: Array, slopes: Array) -> None:
    entries, fractions = np.empty(11 * BLOCK, u32), np.empty(3 * BLOCK, f32)
    pairs = np.empty(8 * BLOCK, np.uint64)
    values = pairs.view(f32)
    for level in range(len(levels)):
        part = table[int(levels[level, 3]) : int(levels[level, 3] + levels[level, 2])]
        if 32 * (last - first) > len(part):  # one pass in order fills the cache faster than misses at random
            pairs[0] = part[::8].max()
        for start in range(first, last, BLOCK):
            count = min(BLOCK, last - start)
            _locate(axes, start, count, levels[level], entries, fractions)
            for corner in range(8):
                wanted, found = entries[corner * BLOCK :], pairs[corner * BLOCK :]
                for i in range(count):
                    found[i] = part[wanted[i]]
            for feature in range(FEATURES):
                row = level * FEATURES + feature
                _interpolate(values[feature:], fractions, count, out[row, start:])
                if len(slopes):
                    dx, dy, dz = slopes[0, row, start:], slopes[1, row, start:], slopes[2, row, start:]
                    _differentiate(values[feature:], fractions, count, f32(levels[level, 0]), dx, dy, dz)


@threaded
def _forward(axes: Array, table: Array, levels: Array, out: Array, slopes: Array, threads: int) -> None:
    count = axes.shape[1]
    for part in prange(threads):
        index = np.int64(part)
        _forward_part(axes, index * count // threads, (index + 1) * count // threads, table, levels, out, slopes)


@serial
def _backward_level(axes: Array, level: Array, d_out: Array, d_slopes: Array, row: int, d_table: Array) -> None:
    entries, fractions = np.empty(11 * BLOCK, u32), np.empty(3 * BLOCK, f32)
    shares = np.empty((FEATURES, BLOCK), f32)
    scale, part = f32(level[0]), d_table[int(level[3]) : int(level[3] + level[2])]
    part[:] = 0
    for start in range(0, axes.shape[1], BLOCK):
        count = min(BLOCK, axes.shape[1] - start)
        _locate(axes, start, count, level, entries, fractions)
        for corner in range(8):
            # A corner's weight along an axis is base + sign * fraction.
            bx, by, bz = f32(1 - (corner & 1)), f32(1 - (corner >> 1 & 1)), f32(1 - (corner >> 2))
            sx, sy, sz = f32(1 - 2 * bx), f32(1 - 2 * by), f32(1 - 2 * bz)
            for feature in range(FEATURES):
                share, d_value = shares[feature], d_out[row + feature, start:]
                for i in range(count):
                    x, y, z = bx + sx * fractions[i], by + sy * fractions[BLOCK + i], bz + sz * fractions[2 * BLOCK + i]
                    share[i] = x * y * z * d_value[i]
                if len(d_slopes):
                    dx, dy = d_slopes[0, row + feature, start:], d_slopes[1, row + feature, start:]
                    dz = d_slopes[2, row + feature, start:]
                    for i in range(count):
                        x, y = bx + sx * fractions[i], by + sy * fractions[BLOCK + i]
                        z = bz + sz * fractions[2 * BLOCK + i]
                        share[i] += scale * (sx * y * z * dx[i] + x * sy * z * dy[i] + x * y * sz * dz[i])
            wanted, first, second = entries[corner * BLOCK :], shares[0], shares[1]
            for i in range(count):
                entry = wanted[i]
                part[entry, 0] += first[i]
                part[entry, 1] += second[i]


@threaded
def _backward(axes: Array, levels: Array, d_out: Array, d_slopes: Array, d_table: Array, threads: int) -> None:
    for part in prange(threads):
        for level in range(np.int64(part), len(levels), threads):  # interleaved: fine levels cost more
            _backward_level(axes, levels[level], d_out, d_slopes, level * FEATURES, d_table)


@cache
def _levels(layout: HashLayout) -> Array:
    """[levels, 4] scale, resolution, size and offset."""
    return np.column_stack([layout.scales, layout.resolutions, layout.sizes, layout.offsets])


def forward(points: Tensor, table: Tensor, layout: HashLayout, with_jacobian: bool) -> tuple[Tensor, Tensor | None]:
    features, jacobian = empty(layout.width, len(points)), empty(3 * with_jacobian, layout.width, len(points))
    pairs = array(table).reshape(-1).view(np.uint64)
    _forward(array(points.T), pairs, _levels(layout), features.numpy(), jacobian.numpy(), get_num_threads())
    return features, jacobian if with_jacobian else None


def backward(points: Tensor, layout: HashLayout, d_features: Tensor, d_jacobian: Tensor | None) -> Tensor:
    d_table = empty(layout.entries, FEATURES)
    d_slopes = np.empty((0, 0, 0), f32) if d_jacobian is None else array(d_jacobian)
    _backward(array(points.T), _levels(layout), array(d_features), d_slopes, d_table.numpy(), get_num_threads())
    return d_table
