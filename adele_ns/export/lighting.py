"""The light that the subject was photographed in, estimated so that its shading can be divided out.

Distant lamps in all directions, and one term for light that bounces off the subject, are fitted to the differences
between nearby points: paint seldom changes just where the normal or the shadow does.
"""

import numpy as np
from scipy.optimize import nnls
from scipy.spatial import KDTree

from adele_ns.export.detail import Detail
from adele_ns.export.spread import spread
from adele_ns.export.vectors import spiral

LAMPS = spiral(96).astype(np.float32)
EVEN = np.append(np.ones(len(LAMPS)), 0.3)
"""The strengths of an even sky. The last is what a direction gives that the subject blocks."""
REACH, NEIGHBOURS = 1 / 100, 12
"""A point is compared with one of its nearest, which make up this share of the surface."""
BLACK = 0.015
"""Added to linear light before taking logarithms, since darker values are mostly noise."""
SMALL_MISFIT, PAINT_EDGE = 0.02, 0.8
"""Misfits in log brightness count squared below the first, then linearly, and hardly more beyond the second."""
EVENNESS, WHITENESS = 3e-5, 1e-3
"""How strongly the lamps are drawn towards one strength, and towards one colour, where the shape gives no evidence."""
WELL_LIT = 75
"""The percentile of the shading at which colours stay as photographed."""
DARKEST = 0.2
"""No colour is divided by less than this."""
LIFT = 0.008
"""Shadows are carried between points at this height, as a share of the mesh's size, so as not to cross thin walls."""
CACHED = 4096
"""So many points' cosines to the lamps fit a processor's cache."""


class Lighting:
    """Fitted to linear colours [N, 3] at points that cover `surface` evenly, of which some [N] were seen."""

    def __init__(
        self, surface: Detail, points: np.ndarray, normals: np.ndarray, colours: np.ndarray, seen: np.ndarray
    ) -> None:
        facing = _facing(normals, LAMPS)
        lit = facing * surface.open_towards(points, normals, LAMPS)
        transfer = np.column_stack([lit, (facing - lit).sum(1)])
        strengths = _fit(points[seen], transfer[seen], np.log(colours[seen] + BLACK)).astype(np.float32)
        shading, burning = transfer @ strengths + BLACK, strengths[:-1].any(1)
        self._lamps, self._strengths, self._lift = LAMPS[burning], strengths[:-1][burning], LIFT * surface.size
        self._points = points + self._lift * normals
        shading /= np.percentile(shading[seen].mean(1), WELL_LIT) if seen.any() else 1
        self._shadows = np.column_stack([shading / self._unshadowed(normals), transfer @ EVEN / facing.sum(1)])

    def at(self, points: np.ndarray, normals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The shading [N, 3], about 1 where well lit, and the share [N] of an even sky's light that arrives."""
        weights = np.ones(len(self._points), np.float32)
        shadows = spread(self._points, self._shadows, weights, points + self._lift * normals)
        shading = np.empty_like(points)
        for start in range(0, len(points), CACHED):
            part = slice(start, start + CACHED)
            shading[part] = shadows[part, :3] * self._unshadowed(normals[part])
        return np.maximum(shading, DARKEST, out=shading), shadows[:, 3]

    def _unshadowed(self, normals: np.ndarray) -> np.ndarray:
        """With an ambient term, so that a shadow's ratio to it is never large."""
        return _facing(normals, self._lamps) @ self._strengths + 0.1


def _facing(normals: np.ndarray, lamps: np.ndarray) -> np.ndarray:
    """[N, L] the light from each lamp at unit strength; about 1 from all of LAMPS."""
    cosines = normals @ (lamps.T * np.float32(4 / len(LAMPS)))
    return np.maximum(cosines, 0, out=cosines)


def _fit(points: np.ndarray, transfer: np.ndarray, logs: np.ndarray) -> np.ndarray:
    """Strengths [L, 3] with which transfer [N, L] explains how log colours [N, 3] differ between neighbours."""
    if len(points) < 10 * len(EVEN):
        return np.stack([EVEN] * 3, -1)
    stride = max(int(REACH * len(points) / NEIGHBOURS), 1)
    nearest = stride * KDTree(points[::stride]).query(points, NEIGHBOURS + 1)[1]
    others = nearest[np.arange(len(points)), np.random.default_rng(0).integers(1, NEIGHBOURS + 1, len(points))]
    grey = _refined(EVEN, EVENNESS, 7, transfer, logs.mean(1), others)
    return np.stack([_refined(grey, WHITENESS, 3, transfer, channel, others) for channel in logs.T], -1)


def _refined(
    start: np.ndarray, pull: float, rounds: int, transfer: np.ndarray, logs: np.ndarray, others: np.ndarray
) -> np.ndarray:
    """Reweighted Gauss-Newton steps on strengths [L], which stay at or above zero and are drawn towards their start."""
    strengths, mean = start, transfer.mean(0, float)
    # The second term holds the overall level, and so the white balance, on which differences are silent.
    prior = pull / len(start) * np.eye(len(start)) + np.outer(mean, mean)
    for _ in range(rounds):
        shading = transfer @ strengths.astype(np.float32) + BLACK
        albedo, slopes = logs - np.log(shading), transfer / shading[:, None]
        misfits, slopes = albedo - albedo[others], slopes - slopes[others]
        weights = 1 / (np.abs(misfits) + SMALL_MISFIT) / (1 + (misfits / PAINT_EDGE) ** 2)
        weighted = slopes.T * (weights / weights.sum())
        curvature = (weighted @ slopes).astype(float)
        scales, axes = np.linalg.eigh(curvature + prior)
        roots, target = np.sqrt(scales.clip(1e-12)), curvature @ strengths + weighted @ misfits + prior @ start
        strengths = nnls((axes * roots).T, target @ axes / roots, maxiter=100 * len(start))[0]
    return strengths
