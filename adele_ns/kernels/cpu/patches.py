"""Patch correlation, on blocks of patches so that all but the image reads compile to vector instructions."""

import numpy as np
from numba import prange
from numpy import float32 as f32
from torch import Tensor

from adele_ns.geometry.patches import NOISE
from adele_ns.kernels.cpu.jit import Array, array, serial, threaded
from adele_ns.kernels.patches import Patches

B = 64
# Rows of a block's scratch array, after the twelve of its warps.
# Constant offsets into one array let the compiler see that they do not overlap.
PLANE, INSIDE, X, Y, DX, DY, GREY, SLOPE, SUMS, MOMENTS, END = (
    row * B for row in (12, 15, 16, 17, 18, 19, 20, 21, 22, 25, 34)
)


@serial
def _warp(s: Array, du: f32, dv: f32, relief: Array, height: int, width: int, count: int) -> None:
    """One sample's position in each source, and how that moves with inverse depth."""
    right, bottom = f32(width - 1), f32(height - 1)
    for i in range(count):
        q = relief[i] + s[PLANE + i] + du * s[PLANE + B + i] + dv * s[PLANE + 2 * B + i]
        z = s[8 * B + i] * du + s[9 * B + i] * dv + s[10 * B + i] + s[11 * B + i] * q
        shrink = f32(1) / max(z, f32(1e-6))
        u = (s[i] * du + s[B + i] * dv + s[2 * B + i] + s[3 * B + i] * q) * shrink
        v = (s[4 * B + i] * du + s[5 * B + i] * dv + s[6 * B + i] + s[7 * B + i] * q) * shrink
        x, y = u - f32(0.5), v - f32(0.5)
        inside = (z > f32(1e-6)) & (x >= 0) & (x < right) & (y >= 0) & (y < bottom)
        s[INSIDE + i] *= f32(inside)
        s[X + i], s[Y + i] = x if inside else f32(0), y if inside else f32(0)
        s[DX + i], s[DY + i] = (s[3 * B + i] - u * s[11 * B + i]) * shrink, (s[7 * B + i] - v * s[11 * B + i]) * shrink


@serial
def _sample(s: Array, pixels: Array, bases: Array, taps: Array, width: int, count: int) -> None:
    """Bilinear grey values, about mid-grey for precision, and their derivatives in inverse depth."""
    for i in range(count):
        taps[i] = np.int32(s[Y + i]) * width + np.int32(s[X + i])
    for i in range(count):
        top = np.uint64(bases[i] + taps[i])
        low, one = top + np.uint64(width), np.uint64(1)
        taps[i] = pixels[top] | pixels[top + one] << 8 | pixels[low] << 16 | pixels[low + one] << 24
    for i in range(count):
        a, b, c, d = f32(taps[i] & 255), f32(taps[i] >> 8 & 255), f32(taps[i] >> 16 & 255), f32(taps[i] >> 24)
        x, y = s[X + i] - np.floor(s[X + i]), s[Y + i] - np.floor(s[Y + i])
        upper, lower = a + x * (b - a), c + x * (d - c)
        s[GREY + i] = upper + y * (lower - upper) - f32(128)
        s[SLOPE + i] = (b - a + y * (d - c - b + a)) * s[DX + i] + (lower - upper) * s[DY + i]


@serial
def _accumulate(s: Array, weights: Array, template: Array, count: int) -> None:
    for i in range(count):
        grey = s[GREY + i]
        s[SUMS + i] += weights[i] * grey
        s[SUMS + B + i] += weights[i] * grey * grey
        s[SUMS + 2 * B + i] += template[i] * grey


@serial
def _accumulate_moments(s: Array, du: f32, dv: f32, weights: Array, template: Array, count: int) -> None:
    """The derivatives of the three sums in the plane's three parameters (the second sum's halved)."""
    for i in range(count):
        mean, product = weights[i] * s[SLOPE + i], template[i] * s[SLOPE + i]
        square = mean * s[GREY + i]
        for parameter, lever in enumerate((f32(1), du, dv)):
            s[MOMENTS + 3 * parameter * B + i] += lever * mean
            s[MOMENTS + (3 * parameter + 1) * B + i] += lever * square
            s[MOMENTS + (3 * parameter + 2) * B + i] += lever * product


@serial
def _block(start: int, patches: tuple[Array, ...], planes: Array, scores: Array, slopes: Array) -> None:
    images, transfers, offsets, views, centres, weights, template, relief, sources = patches
    count, (_, height, width), pixels = min(B, len(views) - start), images.shape, images.reshape(-1)
    s, bases, taps = np.empty(END, f32), np.empty(B, np.int64), np.empty(B, np.uint32)
    for slot in range(sources.shape[1]):
        s[SUMS:] = 0
        for i in range(count):
            n = start + i
            view, source = views[n], max(sources[n, slot], 0)
            bases[i], s[INSIDE + i] = source * height * width, sources[n, slot] >= 0
            for row in range(3):
                for column in range(4):
                    s[(4 * row + column) * B + i] = transfers[view, source, row, column]
                s[(4 * row + 2) * B + i] += (
                    s[4 * row * B + i] * centres[n, 0] + s[(4 * row + 1) * B + i] * centres[n, 1]
                )
                s[PLANE + row * B + i] = planes[n, row]
        for k in range(len(offsets)):
            _warp(s, offsets[k, 0], offsets[k, 1], relief[k, start:], height, width, count)
            _sample(s, pixels, bases, taps, width, count)
            _accumulate(s, weights[k, start:], template[k, start:], count)
            if len(slopes):
                _accumulate_moments(s, offsets[k, 0], offsets[k, 1], weights[k, start:], template[k, start:], count)
        for i in range(count):
            mean, inside = s[SUMS + i], s[INSIDE + i] > 0
            scale = f32(1) / np.sqrt(max(s[SUMS + B + i] - mean * mean, f32(0)) + f32(NOISE))
            score = s[SUMS + 2 * B + i] * scale
            scores[start + i, slot] = score if inside else -1
            for parameter in range(len(slopes)):
                at = MOMENTS + 3 * parameter * B + i
                slope = scale * (s[at + 2 * B] - score * scale * (s[at + B] - mean * s[at]))
                slopes[parameter, start + i, slot] = slope if inside else 0


@threaded
def _correlate(patches: tuple[Array, ...], planes: Array, scores: Array, slopes: Array) -> None:
    for block in prange(-(-len(planes) // B)):
        _block(np.int64(block) * B, patches, planes, scores, slopes)


def correlate(patches: Patches, planes: Tensor, with_slopes: bool) -> tuple[Tensor, Tensor | None]:
    scores = planes.new_empty(patches.sources.shape)
    slopes = planes.new_empty(3 * with_slopes, *scores.shape)
    types = {"images": np.uint8, "views": np.int64, "sources": np.int64}
    arrays = tuple(array(part, types.get(name, f32)) for name, part in vars(patches).items())
    _correlate(arrays, array(planes), scores.numpy(), slopes.numpy())
    return scores, slopes if with_slopes else None
