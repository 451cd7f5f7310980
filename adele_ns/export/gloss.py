"""Roughness and metalness, from how the colours of points change between views.

What a matte surface could not do, and what recurs in the same mirror direction all over the subject, is a reflection.
The width of the brightest one gives the roughness. A metal's reflections are strong and have its own colour; those of
paint and plastic are weak and white, and grow towards grazing angles. Points of one hue are judged together.
"""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter

from adele_ns.export.paint import Observations
from adele_ns.export.vectors import unit
from adele_ns.utils.srgb import decoded

LEAST_WEIGHT, LEAST_SAMPLES = 0.05, 2000
FRONTAL = 0.3
"""A point counts if it has a view with this share of the typical point's best weight."""
CLIPPED = 0.97
"""A level above this has lost its colour."""
MAP_CELLS = 32
"""Across the sphere of mirror directions."""
HUES, HUE_BLUR = 64, 0.035
"""Cells along a side of the table of hues, and how far a hue's evidence reaches, as a share of that side."""
SHARED = 0.03
"""Each hue also gets this much of the whole subject's evidence, which decides for rare ones."""
UNEXPLAINED = 0.12
"""The share of a matte surface's shading that a quadratic in the normal can miss."""
MATTE, SMOOTHEST = 0.95, 0.15
BLUR = np.radians(7)
"""The width that a mirror's highlight would have, from the lamp's own size and errors in the normals."""

# Each of these is a range over which a judgement goes from no to yes.
GLOSSY = (0.06, 0.25)
"""The brightest reflection, over the subject's mean brightness."""
MIRRORING, GREY_MIRRORING = (0.05, 0.09), (0.08, 0.12)
"""The typical reflection, over the hue's own brightness. A grey metal has only this to show."""
TINTED = (0.3, 0.5)
"""How much of the hue's colour its reflections have."""
COLOURED = (0.3, 0.55)
"""The spread of the hue's log channels. Without it, the reflections' colour says nothing."""
BRIGHT = (0.12, 0.22)
"""The linear brightness that a grey metal needs."""
FRESNEL = (9.0, 14.0)
"""The slope of relative brightness against Schlick's term. It is 24 for black glaze, and small for metals."""


class Samples(NamedTuple):
    """K sightings of points."""

    points: np.ndarray
    """[K] which point."""
    weights: np.ndarray
    """[K]"""
    light: np.ndarray
    """[K, 3] linear."""

    def typical(self, values: np.ndarray) -> np.ndarray:
        """[K, 3] for each sample, about the median of values [K, 3] over its point's samples."""
        weights = self.weights
        for _ in range(5):
            sums = _binned(self.points, np.column_stack([values, np.ones(len(values))]) * weights[:, None])
            middle = (sums[:, :3] / (sums[:, 3:] + 1e-30))[self.points]
            weights = self.weights / (np.abs(values - middle).sum(1) / (middle.sum(1) + 0.01) + 0.05)
        return middle


def hue_cells(colours: np.ndarray) -> np.ndarray:
    """[N] places in the table of hues, for linear colours [N, 3]. Dark colours, whose hue is noise, tend to grey."""
    red, green, blue = np.sqrt(colours.T + 0.004)
    scale = HUES / (red + green + blue)
    return (red * scale).astype(np.int32) * HUES + (blue * scale).astype(np.int32)


def finishes(seen: Observations, normals: np.ndarray) -> np.ndarray:
    """[HUES * HUES, 2] the roughness and metalness of each hue, from views of points with normals [N, 3]."""
    best = seen.weights.max(0)
    views, points = np.nonzero((seen.weights > LEAST_WEIGHT) & (best > FRONTAL * np.percentile(best, 75)))
    if len(points) < LEAST_SAMPLES:
        return np.tile(np.array([MATTE, 0], np.float32), (HUES**2, 1))
    levels, normals, to_eye = seen.colours[views, points], normals[points], seen.to_eye[views, points]
    samples = Samples(points, np.minimum(seen.weights[views, points], 1), decoded(levels))
    cosines = np.einsum("ki,ki->k", to_eye, normals)
    own = samples.typical(samples.light)
    matte, swing = _matte(samples, own, np.einsum("ki,kij->kj", normals, seen.rotations[views]))
    excess, mirrored = samples.light - matte, 2 * cosines[:, None] * normals - to_eye

    frames = (np.einsum("ki,kij->kj", mirrored, axes[views]) for axes in _frames(seen.rotations))
    maps = ((directions, _recurring(directions, excess.mean(1), samples.weights)) for directions in frames)
    directions, shine = max(maps, key=lambda found: samples.weights @ (found[1] * excess.mean(1)))
    roughness = _roughness(directions, shine, excess.mean(1))

    def by_hue(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return _hue_means(hue_cells(own), values, samples.weights * weights)

    # The excess's slope against the map is the colour of a hue's reflections.
    fit = (levels.max(1) < CLIPPED) * shine
    response = by_hue(excess * (shine / (shine**2 + 1e-12))[:, None], fit * shine).clip(1e-4)
    colour = by_hue(matte, fit * shine).clip(1e-4)
    brightness = by_hue(own, np.ones(len(own))).max(1).clip(1e-4)
    ratios, schlick = ((samples.light.sum(1) + 0.01) / (own.sum(1) + 0.01)).clip(0, 6), (1 - cosines) ** 5
    x, y, xx, xy = by_hue(np.stack([schlick, ratios, schlick**2, schlick * ratios], -1), np.ones(len(own))).T
    fresnel = (xy - x * y) / (xx - x * x + 1e-6)

    tint, hue = (np.log(part) - np.log(part).mean(1, keepdims=True) for part in (response, colour))
    tinted = _ramp((tint * hue).sum(1) / ((hue**2).sum(1) + 1e-6), TINTED)
    coloured = _ramp(np.ptp(hue, axis=1) / 2, COLOURED)
    strength = response.max(1) * np.median(np.abs(shine)) / brightness
    grey = _ramp(brightness, BRIGHT) * _ramp(strength, GREY_MIRRORING)
    metalness = coloured * tinted * _ramp(strength, MIRRORING) + (1 - coloured) * grey
    metalness *= 1 - _ramp(fresnel, FRESNEL)
    peak = response.mean(1) * np.percentile(shine, 99.5) / (matte.mean() + 1e-4)
    glossy = _ramp(peak - UNEXPLAINED * swing, GLOSSY)
    finish = [MATTE + np.maximum(glossy, metalness) * (roughness - MATTE), _ramp(metalness, (0.25, 0.75))]
    return np.stack(finish, -1).astype(np.float32)


def _matte(samples: Samples, own: np.ndarray, normals: np.ndarray) -> tuple[np.ndarray, float]:
    """[K, 3] what a matte surface would show, and the range of its shading between views.

    Light that moves with the camera shades it by its normal [K, 3] in the camera's axes.
    """
    x, y, z = normals.T
    basis = np.stack([np.ones_like(x), x, y, z, x * x, y * y, x * y, x * z, y * z], -1)
    shading = np.ones(len(x))
    for _ in range(3):
        ratios = samples.light.sum(1) / (own.sum(1) + 1e-3)
        weighted = basis.T * (samples.weights / (np.abs(ratios - shading) + 0.05))
        shading = (basis @ np.linalg.lstsq(weighted @ basis, weighted @ ratios, rcond=None)[0]).clip(0.1)
        own = samples.typical(samples.light / shading[:, None])
    return own * shading[:, None], float(np.ptp(np.percentile(shading, [5, 95])))


def _frames(rotations: np.ndarray) -> list[np.ndarray]:
    """Axes [V, 3, 3] in which the light may stand still: the subject's, the camera's, and a turntable's room's."""
    right = rotations[..., 0]
    up = np.broadcast_to(np.linalg.eigh(right.T @ right)[1][:, 0], right.shape)
    ahead = unit(np.cross(up, right))
    return [np.broadcast_to(np.eye(3), rotations.shape), rotations, np.stack([np.cross(ahead, up), ahead, up], -1)]


def _recurring(directions: np.ndarray, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """[K] the mean of the values [K] in about each one's direction [K, 3]. Rare directions tend to zero."""
    shape = (MAP_CELLS,) * 3
    cells = np.ravel_multi_index(((directions.T + 1) * MAP_CELLS / 2).astype(int), shape, mode="clip")
    sums = _binned(cells, np.stack([values * weights, weights], -1), MAP_CELLS**3)
    total, weight = gaussian_filter(sums.reshape(*shape, 2), 0.7, axes=(0, 1, 2)).reshape(-1, 2)[cells].T
    return total / (weight + 2)


def _roughness(directions: np.ndarray, shine: np.ndarray, excess: np.ndarray) -> float:
    """From the angle at which the brightest reflection falls to half: 1.29 times the squared roughness, in GGX."""
    angles = np.arccos((directions @ directions[shine.argmax()]).clip(-1, 1))
    rings = (np.degrees(angles) / 3).astype(int).clip(1)
    sums = _binned(rings, np.stack([excess, np.ones(len(rings)), angles], -1))
    profile, radii = (sums[sums[:, 1] > 0, ::2] / sums[sums[:, 1] > 0, 1:2]).T
    width = np.interp(-profile[0] / 2, -np.minimum.accumulate(profile), radii)
    return float(np.clip((max(width**2 - BLUR**2, 0) ** 0.5 / 1.29) ** 0.5, SMOOTHEST, MATTE))


def _hue_means(cells: np.ndarray, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """[HUES * HUES, C] weighted means of values [K, C] over the samples of about each hue."""
    sums = _binned(cells, np.column_stack([values * weights[:, None], weights]), HUES**2)
    near = gaussian_filter(sums.reshape(HUES, HUES, -1), HUE_BLUR * HUES, axes=(0, 1)).reshape(sums.shape)
    near = near * 2 * np.pi * (HUE_BLUR * HUES) ** 2 + SHARED * sums.sum(0)
    return near[:, :-1] / (near[:, -1:] + 1e-30)


def _binned(bins: np.ndarray, values: np.ndarray, count: int = 0) -> np.ndarray:
    return np.stack([np.bincount(bins, column, count) for column in values.T], -1)


def _ramp(values: np.ndarray, span: tuple[float, float]) -> np.ndarray:
    return np.interp(values, span, (0, 1))
