"""Colours of surface points, blended from the photos that see them.

Broad colour comes from a wide average of the views, which hides their borders and highlights. Fine detail comes
from the few most frontal and nearest, which keeps it sharp.
"""

from __future__ import annotations

from itertools import compress
from typing import NamedTuple

import cv2
import numpy as np
from numba import prange

from adele_ns.export.vectors import Vector, add, dot, length, row, scaled, sub
from adele_ns.geometry.mesh import Mesh
from adele_ns.geometry.views import Views
from adele_ns.kernels.cpu.jit import array, exact, threaded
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
DETAIL_POWER = 3
"""A view's weight is raised to this power for fine detail."""
WELL_SEEN = 0.02
"""The total weight from which the photos alone decide a colour. A frontal view weighs 1."""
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


class Photos:
    """The training photos with their exposures levelled, and what a mesh hides from each. All on the CPU.

    Photos that no exposure brings into line with the others are left out.
    """

    def __init__(self, views: Views, mesh: Mesh, pixel_width: float) -> None:
        self._pixel_width = pixel_width
        photos = [_prepare(views, view, mesh) for view in counted("Projecting the photos", len(views))]
        probes = slice(None, None, 1 + len(mesh.vertices) // PROBES)
        points, normals = array(mesh.vertices[probes]), array(mesh.vertex_normals()[probes])
        sums = np.stack([self._sums(points, normals, [photo], np.ones((1, 3))) for photo in photos])
        gains, kept = _level(sums[..., :3] / (sums[..., 3:4] + 1e-30), sums[..., 3:4])
        self._photos, self._gains = list(compress(photos, kept)), gains[kept]
        if not kept.all():
            announce(f"Photos that disagree with the others, and give no colour: {(~kept).sum()} of {len(kept)}")

    def blend(self, points: np.ndarray, normals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """sRGB colours [N, 3] in 0..1, and how far to rely on them [N, 1], from 0 where unseen to 1."""
        sums = self._sums(points, normals, self._photos, self._gains)
        colours = sums[:, :3] / (sums[:, 3:4] + 1e-30) + sums[:, 4:7] / (sums[:, 7:8] + 1e-30)
        return (colours / 255).clip(0, 1), np.minimum(sums[:, 3:4] / WELL_SEEN, 1)

    def count(self, points: np.ndarray, normals: np.ndarray) -> np.ndarray:
        """[N] how many photos see each point."""
        return self._sums(points, normals, self._photos, self._gains)[:, 8]

    def _sums(self, points: np.ndarray, normals: np.ndarray, photos: list[Photo], gains: np.ndarray) -> np.ndarray:
        points, normals = (np.ascontiguousarray(part, np.float32) for part in (points, normals))
        sums = np.zeros((len(points), 9), np.float32)
        for photo, gain in zip(photos, gains, strict=True):
            _accumulate(points, normals, self._pixel_width, tuple(gain), sums, *photo)
        return sums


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

    clean = usable & (rgba[:height, :width, 3] == 255) & (depth < 1e30)
    clean &= cv2.dilate(depth, np.ones((3, 3), np.uint8)) < depth * (1 + OUTLINE_JUMP / focal)
    clean[[0, -1]] = clean[:, [0, -1]] = False
    distance = cv2.distanceTransform(clean.view(np.uint8), cv2.DIST_L2, 3)
    trust = (np.minimum(distance / FEATHER, 1) * 254 + 1).astype(np.uint8) * usable

    weighted = rgba[:height, :width].astype(np.float32)
    weighted[..., 3] = 1
    weighted *= np.where(clean, np.float32(1), np.float32(1e-3))[..., None]
    small = cv2.resize(weighted, (-(-width // BROAD), -(-height // BROAD)), interpolation=cv2.INTER_AREA)
    small = cv2.GaussianBlur(small, (0, 0), 1.0)
    broad = small[..., :3] / small[..., 3:]
    return Photo(array(camera.projections()[0]), array(camera.eyes), focal, rgba, broad, depth, trust)


@exact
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


@threaded
def _accumulate(
    points: np.ndarray,
    normals: np.ndarray,
    pixel_width: float,
    gain: Vector,
    sums: np.ndarray,
    projection: np.ndarray,
    eye: np.ndarray,
    focal: float,
    rgba: np.ndarray,
    broad: np.ndarray,
    depth: np.ndarray,
    trust: np.ndarray,
) -> None:
    """Add a photo to sums [N, 9]: broad colour and its weight, detail and its weight, and the count of views."""
    height, width = depth.shape
    rows, columns, _ = broad.shape
    for n in prange(len(points)):
        point = row(points, n)
        sight = sub(row(eye, 0), point)
        facing, z = dot(sight, row(normals, n)), dot(row(projection, 2), point) + projection[2, 3]
        if facing <= 0 or z <= 0:
            continue
        x = (dot(row(projection, 0), point) + projection[0, 3]) / z
        y = (dot(row(projection, 1), point) + projection[1, 3]) / z
        if not (0 <= x < width and 0 <= y < height):
            continue
        cosine, footprint, trusted = facing / length(sight), z / focal, trust[int(y), int(x)]
        if trusted == 0 or z > depth[int(y), int(x)] + DEPTH_SLACK * footprint / max(cosine, 0.25):
            continue
        weight = trusted / 255 * (cosine * min(pixel_width / footprint, NEAREST)) ** 2
        sharp_weight = weight**DETAIL_POWER
        sharp = _cubic(rgba, width, height, x, y)
        blurred = _cubic(broad, columns, rows, x * columns / width, y * rows / height)
        for k in range(3):
            sums[n, k] += weight * gain[k] * blurred[k]
            sums[n, 4 + k] += sharp_weight * gain[k] * (sharp[k] - blurred[k])
        sums[n, 3] += weight
        sums[n, 7] += sharp_weight
        sums[n, 8] += 1
