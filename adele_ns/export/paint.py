"""The colour of the surface: from the photos and continued where they do not see, or else from the model."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch

from adele_ns.export.photos import Photos
from adele_ns.export.spread import spread
from adele_ns.export.vectors import perpendicular, spiral, unit
from adele_ns.kernels.cpu.jit import array
from adele_ns.utils.progress import chunks

if TYPE_CHECKING:
    from adele_ns.export.detail import Detail
    from adele_ns.training.reconstruction import Reconstruction

DIRECTIONS = 32
FEWEST_DIRECTIONS = 4
SHADING_BUDGET = 1_000_000
"""Samples of the model. With more points than this allows at DIRECTIONS each, each gets fewer."""
GLIMPSED, WELL_SEEN = 0.1, 0.3
"""Between these clarities, a point's own colour takes over from its surroundings'."""
MOST_VIEWS = 48
MODEL_VIEWS = spiral(MOST_VIEWS, 0.0, 0.85).astype(np.float32)
"""The directions in which photos are usually taken, and so in which the model can be believed."""


class Observations(NamedTuple):
    """N points as V cameras see them."""

    colours: np.ndarray
    """[V, N, 3] sRGB, about 0..1."""
    weights: np.ndarray
    """[V, N] about 1 in a frontal view, and 0 where hidden."""
    to_eye: np.ndarray
    """[V, N, 3] unit."""
    rotations: np.ndarray
    """[V, 3, 3] camera to world."""


class Painter:
    """Answers for points [N, 3] of the surface with unit normals [N, 3], in the world frame."""

    def __init__(self, reconstruction: Reconstruction, photos: Photos | None) -> None:
        self._reconstruction = reconstruction
        self._photos = photos if photos is not None and photos.see_anything else None

    def paint(self, points: np.ndarray, normals: np.ndarray) -> np.ndarray:
        """[N, 3] uint8 sRGB."""
        return completed(points, *self.colours(points, normals))

    def colours(self, points: np.ndarray, normals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """sRGB [N, 3] in 0..1, and the clarity [N] of each as in `Photos.blend`, which is above zero somewhere."""
        colours, clarity = np.empty((len(points), 3), np.float32), np.zeros(len(points), np.float32)
        if self._photos is not None:
            for part in chunks("Blending the photos", len(points)):
                colours[part], clarity[part] = self._photos.blend(points[part], normals[part])
        if not clarity.any():
            count, clarity[:] = min(max(SHADING_BUDGET // len(points), FEWEST_DIRECTIONS), DIRECTIONS), 1
            for part in chunks("Colouring from the model", len(points)):
                colours[part] = diffuse(self._reconstruction, points[part], normals[part], count)
        return colours, clarity

    def sees(self, points: np.ndarray, normals: np.ndarray) -> np.ndarray:
        """[N] whether there is detail to be had."""
        return np.ones(len(points), bool) if self._photos is None else self._photos.clarity(points, normals) > GLIMPSED

    def observe(self, surface: Detail, points: np.ndarray, normals: np.ndarray) -> Observations:
        """In some of the photos, or else as the model shows them to upright cameras far away."""
        if self._photos is not None:
            count = len(self._photos.cameras)
            views = np.unique(np.arange(MOST_VIEWS) * count // MOST_VIEWS)
            eyes, rotations = (
                array(part)[views] for part in (self._photos.cameras.eyes, self._photos.cameras.rotations)
            )
            return Observations(*self._photos.observe(points, normals, views), unit(eyes[:, None] - points), rotations)
        weights = (surface.open_towards(points, normals, MODEL_VIEWS) * (normals @ MODEL_VIEWS.T) ** 2).T
        colours, (views, seen) = np.zeros((*weights.shape, 3), np.float32), np.nonzero(weights)
        places = _tensors(self._reconstruction, points[seen], normals[seen], -MODEL_VIEWS[views])
        colours[views, seen] = self._reconstruction.shade(*places).cpu().numpy()
        right = unit(np.cross([0, 0, 1], MODEL_VIEWS))
        rotations = np.stack([right, np.cross(right, MODEL_VIEWS), -MODEL_VIEWS], -1)
        return Observations(colours, weights, np.broadcast_to(MODEL_VIEWS[:, None], colours.shape), rotations)


def completed(points: np.ndarray, values: np.ndarray, clarity: np.ndarray) -> np.ndarray:
    """uint8 [N, C] from values in 0..1. Where a point's clarity [N] is poor, its surroundings continue."""
    values, unsure = values * 255, np.flatnonzero(clarity < WELL_SEEN)
    if len(unsure):
        reliance = np.interp(clarity, [0, GLIMPSED, WELL_SEEN], [0, 0.01, 1])
        around = spread(points, values, reliance, points[unsure])
        values[unsure] = around + reliance[unsure, None] * (values[unsure] - around)
    return values.round().astype(np.uint8)


def diffuse(reconstruction: Reconstruction, points: np.ndarray, normals: np.ndarray, count: int) -> np.ndarray:
    """[N, 3] the model's colour from `count` directions, spread over the hemisphere by their cosine.

    It is the mean of all but the brightest quarter, which holds the highlights.
    """
    across = perpendicular(normals)
    at, up, right, ahead = _tensors(reconstruction, points, normals, across, np.cross(normals, across))
    shown = []
    for index in range(count):
        share, angle = (index + 0.5) / count, index * np.pi * (3 - 5**0.5)
        to_eye = share**0.5 * (right * np.cos(angle) + ahead * np.sin(angle)) + (1 - share) ** 0.5 * up
        shown.append(reconstruction.shade(at, up, -to_eye).cpu().numpy())
    return np.sort(np.stack(shown, -1))[..., : count - count // 4].mean(-1)


def _tensors(reconstruction: Reconstruction, *arrays: np.ndarray) -> list[torch.Tensor]:
    return [torch.from_numpy(part).to(reconstruction.region.centre) for part in arrays]
