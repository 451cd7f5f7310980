"""Colours of surface points, blended from the photos that see them.

Broad colour comes from a wide average of the views, which hides their borders. Fine detail comes from the few most
frontal and nearest, which keeps it sharp. A view that departs from the others at a point, with a highlight or a piece
of the background, has little say there.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import compress
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numba import prange

from adele_ns.export.vectors import Vector, add, dot, length, row, scaled, set_row, sub
from adele_ns.geometry.mesh import Mesh
from adele_ns.geometry.views import Views
from adele_ns.kernels.cpu.jit import array, exact, serial, threaded
from adele_ns.kernels.raster import rasterise
from adele_ns.utils.progress import announce, counted

BROAD = 4
"""The broad colours are kept at this many times fewer pixels a side."""
DEPTH_SLACK = 1.5
"""How many pixel widths a point that faces the camera may lie behind the depth map and count as seen."""
OUTLINE_JUMP = 6.0
"""Neighbouring pixels whose depths differ by this many pixel widths lie across an outline."""
FEATHER = 3.0
"""Trust grows over this many pixels from outlines and borders, where a pixel may show another surface."""
MARGIN, ESTIMATED_MARGIN = 1.0, 3.0
"""It starts this many pixels in; farther if a network drew the silhouettes."""
THIN = 0.6
"""The trust along the middle of a part that is too thin for that."""
DETAIL_POWER = 3
"""A view's weight is raised to this power for fine detail."""
LEAST_DETAIL = 0.04
"""Views with less than this share of the best one's weight give no detail."""
NOISE, TOLERANCE = 4.0, 0.06
"""A view is discounted once it is brighter than the others by this many levels plus this share of their level."""
LENIENCE = 3.0
"""A view may differ in other ways, such as by being darker, this many times as much."""
SIGHTINGS = 2**20
"""How many pairs of a point and a photo are held at once."""
NEAREST = 4.0
"""A view gains no more weight once its pixels on the surface are this many times smaller than the typical one."""
PROBES = 5000
MOST_GAIN = 8.0
"""A photo that is this many times darker than the typical one holds no colour worth having."""
WHITE, LEAST_WHITE_GAIN = 250, 0.8
"""Nor does one that is mostly this white, where the others are darker by this factor."""
MISFIT_RATIO, LEAST_MISFIT = 4.0, 0.1
"""A levelled photo is outvoted if its mean error in log colour is this many times the typical, and at least this."""


class Photo(NamedTuple):
    """One view, ready to be projected on a mesh."""

    projection: np.ndarray
    """[3, 4]"""
    eye: np.ndarray
    """[1, 3]"""
    focal: float
    rgba: np.ndarray
    """At least [H, W, 4] uint8."""
    broad: np.ndarray
    """[H / BROAD, W / BROAD, 3] the mesh's part of the photo, blurred, in 0..255."""
    depth: np.ndarray
    """[H, W] of the mesh."""
    trust: np.ndarray
    """[H, W] uint8; 0 only on unusable pixels."""


class Sightings(NamedTuple):
    """What V photos show of N points. Where a weight is zero, the rest is undefined."""

    weights: np.ndarray
    """[V, N] a frontal view at the typical distance weighs 1."""
    broad: np.ndarray
    """[V, N, 3] in 0..255, before levelling."""
    pixels: np.ndarray
    """[V, N, 2]"""
    clarity: np.ndarray
    """[N] the greatest trust times cosine."""


class Photos:
    """The training photos with their exposures levelled, and what a mesh hides from each. All on the CPU.

    Photos that no exposure brings into line with the others are left out.
    """

    def __init__(self, views: Views, mesh: Mesh, pixel_width: float) -> None:
        self._pixel_width = pixel_width
        photos = [_prepare(views, view, mesh) for view in counted("Projecting the photos", len(views))]
        probes = slice(None, None, 1 + len(mesh.vertices) // PROBES)
        points, normals = array(mesh.vertices[probes]), array(mesh.vertex_normals()[probes])
        seen = self._look(points, normals, photos)
        gains, kept = _level(np.where(seen.weights[..., None] > 0, seen.broad, 0), seen.weights[..., None])
        self._photos, self._gains = list(compress(photos, kept)), gains[kept]
        self.see_anything = bool(seen.weights[kept].any())
        self.cameras = views.cameras[torch.from_numpy(kept)]
        if not kept.all():
            announce(f"Photos that disagree with the others, and give no colour: {(~kept).sum()} of {len(kept)}")

    def blend(self, points: np.ndarray, normals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """sRGB colours [N, 3] in 0..1, and the clarity [N] of the best view, from 0 where unseen to 1 if frontal."""
        colours, clarity = np.zeros((len(points), 3), np.float32), np.zeros(len(points), np.float32)
        for part, seen in self._sightings(points, normals):
            _agree(seen.weights, seen.broad, self._gains, colours[part])
            for photo, gain, *sighting in zip(self._photos, self._gains, *seen[:3], strict=True):
                _add_detail(photo.rgba, *photo.depth.shape, gain, colours[part], *sighting)
            clarity[part] = seen.clarity
        return (colours / 255).clip(0, 1), clarity

    def clarity(self, points: np.ndarray, normals: np.ndarray) -> np.ndarray:
        """[N] as `blend` gives it."""
        return np.concatenate([seen.clarity for _, seen in self._sightings(points, normals)])

    def count(self, points: np.ndarray, normals: np.ndarray) -> np.ndarray:
        """[N] how many photos see each point."""
        return np.concatenate([(seen.weights > 0).sum(0) for _, seen in self._sightings(points, normals)])

    def observe(self, points: np.ndarray, normals: np.ndarray, views: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Levelled sRGB [V, N, 3] in some of `cameras` [V], which can exceed 1, and the weights [V, N]."""
        photos = [self._photos[view] for view in views]
        seen = self._look(points, normals, photos)
        colours = np.zeros_like(seen.broad)
        for photo, gain, colour, weights, pixels in zip(photos, self._gains[views], colours, *seen[:3:2], strict=True):
            shares = (weights > 0).astype(np.float32)
            _add_detail(photo.rgba, *photo.depth.shape, gain, colour, shares, np.zeros_like(colour), pixels)
        return colours.clip(0) / 255, seen.weights

    def _sightings(self, points: np.ndarray, normals: np.ndarray) -> Iterator[tuple[slice, Sightings]]:
        step = SIGHTINGS // max(len(self._photos), 1)
        for start in range(0, len(points), step):
            part = slice(start, start + step)
            yield part, self._look(points[part], normals[part], self._photos)

    def _look(self, points: np.ndarray, normals: np.ndarray, photos: list[Photo]) -> Sightings:
        points, normals = (np.ascontiguousarray(part, np.float32) for part in (points, normals))
        weights, broad, pixels = (np.empty((len(photos), len(points), *last), np.float32) for last in ((), (3,), (2,)))
        clarity = np.zeros(len(points), np.float32)
        for photo, *sighting in zip(photos, weights, broad, pixels, strict=True):
            _project(points, normals, self._pixel_width, *photo[:3], *photo[4:], *sighting, clarity)
        return Sightings(weights, broad, pixels, clarity)


def _level(colours: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Gains [V, 3] that make the photos agree at the typical exposure, and [V] for which photos they do.

    Takes each photo's colours [V, N, 3] at some points, and their weights [V, N, 1].
    """
    gains, kept = np.ones((len(colours), 3)), np.ones(len(colours), bool)
    seeing = weights.any((1, 2))
    if not seeing.any():
        return gains, kept
    # Sharpening overshoots below black. However near a photo is, it has one vote.
    logs, votes = np.log1p(colours[seeing].clip(0)), np.minimum(weights[seeing], 1)
    # Dark pixels are mostly noise. Reweighting discounts highlights, which are no change of exposure.
    trust = votes * np.exp(logs) / 255
    weights, offsets = trust, np.zeros((len(logs), 1, 3), np.float32)
    for _ in range(20):
        agreed = (weights * (logs + offsets)).sum(0) / (weights.sum(0) + 1e-30)
        offsets = (weights * (agreed - logs)).sum(1, keepdims=True) / (weights.sum(1, keepdims=True) + 1e-3)
        errors = np.abs(logs + offsets - agreed)
        weights = trust / (1 + errors / 0.02)
    gains[seeing] = np.exp(offsets - np.median(offsets, 0))[:, 0]
    misfits = (votes * errors).mean((1, 2)) / (votes.mean((1, 2)) + 1e-30)
    white = (votes * (colours[seeing].min(-1, keepdims=True) > WHITE)).sum((1, 2)) > votes.sum((1, 2)) / 2
    blown_out = white & (gains[seeing].min(1) < LEAST_WHITE_GAIN)
    kept[seeing] = ~blown_out & (misfits < max(MISFIT_RATIO * np.median(misfits), LEAST_MISFIT))
    return gains, kept & (gains.max(1) < MOST_GAIN)


def _prepare(views: Views, view: int, mesh: Mesh) -> Photo:
    camera = views.cameras[view : view + 1]
    focal = float(camera.intrinsics[0, 0])
    depth = array(rasterise(mesh, camera)[1][0].clamp(max=1e30))
    height, width = depth.shape
    rgba, usable = array(views.rgba[view], np.uint8), views.usable[view, :height, :width].numpy()

    covered = usable & (rgba[:height, :width, 3] > 127) & (depth < 1e30)
    clean = covered & (rgba[:height, :width, 3] == 255)
    clean &= cv2.dilate(depth, np.ones((3, 3), np.uint8)) < depth * (1 + OUTLINE_JUMP / focal)
    clean[[0, -1]] = clean[:, [0, -1]] = False
    inset, thickness = (cv2.distanceTransform(part.view(np.uint8), cv2.DIST_L2, 3) for part in (clean, covered))
    margin = ESTIMATED_MARGIN if views.masks_are_estimated else MARGIN
    middle = covered & (thickness >= cv2.dilate(thickness, np.ones((5, 5), np.uint8))) & (thickness < margin + FEATHER)
    belief = np.maximum(np.minimum((inset - margin) / FEATHER, 1), middle * np.float32(THIN))
    trust = (belief * 254 + 1).astype(np.uint8) * usable

    weighted = rgba[:height, :width].astype(np.float32)
    weighted[..., 3] = 1
    weighted *= belief[..., None] + np.float32(1e-3)
    small = cv2.resize(weighted, (-(-width // BROAD), -(-height // BROAD)), interpolation=cv2.INTER_AREA)
    small = cv2.GaussianBlur(small, (0, 0), 1.0)
    broad = small[..., :3] / small[..., 3:]
    return Photo(array(camera.projections()[0]), array(camera.eyes), focal, rgba, broad, depth, trust)


@serial
def _cubic(image: np.ndarray, width: int, height: int, x: float, y: float) -> Vector:
    """Keys's interpolation with a = -1, whose slight sharpening offsets the blur of resampling; x and y in pixels."""
    left, top = int(np.floor(x - 0.5)), int(np.floor(y - 0.5))
    across, down = _cubic_weights(x - 0.5 - left), _cubic_weights(y - 0.5 - top)
    colour = (0.0, 0.0, 0.0)
    for j in range(4):
        line = min(max(top + j - 1, 0), height - 1)
        for i in range(4):
            column = min(max(left + i - 1, 0), width - 1)
            pixel = (image[line, column, 0], image[line, column, 1], image[line, column, 2])
            colour = add(colour, scaled(pixel, across[i] * down[j]))
    return colour


@exact
def _cubic_weights(t: float) -> tuple[float, float, float, float]:
    s = 1 - t
    return -t * s * s, 1 + t * t * (t - 2), 1 + s * s * (s - 2), -s * t * t


@serial
def _bilinear(image: np.ndarray, x: float, y: float) -> Vector:
    rows, columns, _ = image.shape
    x, y = max(x - 0.5, 0.0), max(y - 0.5, 0.0)
    left, top = int(x), int(y)
    colour = (0.0, 0.0, 0.0)
    for line, down in (top, top + 1 - y), (min(top + 1, rows - 1), y - top):
        for column, across in (left, left + 1 - x), (min(left + 1, columns - 1), x - left):
            pixel = (image[line, column, 0], image[line, column, 1], image[line, column, 2])
            colour = add(colour, scaled(pixel, across * down))
    return colour


@threaded
def _project(
    points: np.ndarray,
    normals: np.ndarray,
    pixel_width: float,
    projection: np.ndarray,
    eye: np.ndarray,
    focal: float,
    broad: np.ndarray,
    depth: np.ndarray,
    trust: np.ndarray,
    weights: np.ndarray,
    colours: np.ndarray,
    pixels: np.ndarray,
    clarity: np.ndarray,
) -> None:
    """Fill in one photo's part of `Sightings`."""
    height, width = depth.shape
    rows, columns, _ = broad.shape
    for n in prange(len(points)):
        point, weights[n] = row(points, n), 0
        sight = sub(row(eye, 0), point)
        facing, z = dot(sight, row(normals, n)), dot(row(projection, 2), point) + projection[2, 3]
        if facing <= 0 or z <= 0:
            continue
        x = (dot(row(projection, 0), point) + projection[0, 3]) / z
        y = (dot(row(projection, 1), point) + projection[1, 3]) / z
        if not (0 <= x < width and 0 <= y < height):
            continue
        cosine, footprint, trusted = facing / length(sight), z / focal, trust[int(y), int(x)] / 255
        if trusted == 0 or z > depth[int(y), int(x)] + DEPTH_SLACK * footprint / max(cosine, 0.25):
            continue
        weights[n] = trusted * (cosine * min(pixel_width / footprint, NEAREST)) ** 2
        pixels[n, 0], pixels[n, 1], clarity[n] = x, y, max(clarity[n], trusted * cosine)
        set_row(colours, n, _bilinear(broad, x * columns / width, y * rows / height))


@threaded
def _agree(weights: np.ndarray, broad: np.ndarray, gains: np.ndarray, colours: np.ndarray) -> None:
    """Find the broad colours [N, 3] by reweighting, and turn the weights [V, N] into shares of the detail."""
    for block in prange(-(-len(colours) // 256)):
        _agree_on(256 * block, min(256 * (block + 1), len(colours)), weights, broad, gains, colours)


@serial
def _agree_on(
    start: int, stop: int, weights: np.ndarray, broad: np.ndarray, gains: np.ndarray, colours: np.ndarray
) -> None:
    views, seen = np.empty(len(gains), np.int64), np.empty((5, len(gains)), np.float32)
    for n in range(start, stop):
        found = 0
        for view in range(len(gains)):
            if weights[view, n] > 0:
                views[found], seen[3, found] = view, weights[view, n]
                for k in range(3):
                    seen[k, found] = gains[view, k] * broad[view, n, k]
                found += 1
        if found:
            set_row(colours, n, _consensus(seen, found))
            _share_detail(seen, found)
            for i in range(found):
                weights[views[i], n] = seen[4, i]


@serial
def _consensus(seen: np.ndarray, count: int) -> Vector:
    """The rows of `seen` are red, green, blue and weight. A fifth gets how well each view agrees, in 0..1."""
    red = green = blue = strictness = 0.0
    for _ in range(4):
        reds = greens = blues = total = 0.0
        for i in range(count):
            r, g, b = seen[0, i] - red, seen[1, i] - green, seen[2, i] - blue
            misfit = (max(r + g + b, 0.0) / 3) ** 2 + (r * r + g * g + b * b) / (3 * LENIENCE**2)
            seen[4, i] = 1 / (1 + strictness * misfit) ** 2
            weight = seen[3, i] * seen[4, i]
            reds, greens, blues, total = reds + weight * r, greens + weight * g, blues + weight * b, total + weight
        red, green, blue = red + reds / total, green + greens / total, blue + blues / total
        strictness = 0.5 / (NOISE + TOLERANCE * (red + green + blue) / 3) ** 2
    return red, green, blue


@serial
def _share_detail(seen: np.ndarray, count: int) -> None:
    """Turn that fifth row into shares that sum to one."""
    heaviest = best = total = 0.0
    for i in range(count):
        heaviest = max(heaviest, seen[3, i])
    for i in range(count):
        seen[4, i] *= (seen[3, i] / heaviest) ** DETAIL_POWER
        best = max(best, seen[4, i])
    for i in range(count):
        seen[4, i] = max(seen[4, i] - LEAST_DETAIL * best, 0.0)
        total += seen[4, i]
    for i in range(count):
        seen[4, i] /= total


@threaded
def _add_detail(
    rgba: np.ndarray,
    height: int,
    width: int,
    gain: np.ndarray,
    colours: np.ndarray,
    shares: np.ndarray,
    broad: np.ndarray,
    pixels: np.ndarray,
) -> None:
    """Add to colours [N, 3] a share [N] of what one photo has beyond its broad colours."""
    for n in prange(len(colours)):
        if shares[n] > 0:
            sharp = _cubic(rgba, width, height, pixels[n, 0], pixels[n, 1])
            for k in range(3):
                colours[n, k] += shares[n] * gain[k] * (sharp[k] - broad[n, k])
