"""The colour of the surface: from the photos where they see it, and from the model elsewhere."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import torch

from adele_ns.export.photos import Photos
from adele_ns.export.vectors import perpendicular
from adele_ns.utils.progress import chunks

if TYPE_CHECKING:
    from adele_ns.training.reconstruction import Reconstruction

DIRECTIONS = 32
FEWEST_DIRECTIONS = 4
SHADING_BUDGET = 1_000_000
"""Samples of the model. With more points than this allows at DIRECTIONS each, each gets fewer."""


def paint(reconstruction: Reconstruction, photos: Photos | None, points: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """[N, 3] uint8 sRGB at points [N, 3] of the surface, in the world frame."""
    colours, reliance = np.zeros_like(points), np.zeros_like(points[:, :1])
    if photos is not None:
        for part in chunks("Blending the photos", len(points)):
            colours[part], reliance[part] = photos.blend(points[part], normals[part])
    unseen = np.flatnonzero(reliance < 1)
    count = min(max(SHADING_BUDGET // max(len(unseen), 1), FEWEST_DIRECTIONS), DIRECTIONS)
    for part in chunks("Colouring from the model", len(unseen)):
        at = unseen[part]
        colours[at] += (1 - reliance[at]) * (diffuse(reconstruction, points[at], normals[at], count) - colours[at])
    return (colours * 255).round().astype(np.uint8)


def diffuse(reconstruction: Reconstruction, points: np.ndarray, normals: np.ndarray, count: int) -> np.ndarray:
    """[N, 3] the model's mean colour from `count` directions, spread over the hemisphere by their cosine."""
    across = perpendicular(normals)
    parts = (points, normals, across, np.cross(normals, across))
    at, up, right, ahead = (torch.from_numpy(part).to(reconstruction.region.centre) for part in parts)
    total = torch.zeros_like(at)
    for index in range(count):
        share, angle = (index + 0.5) / count, index * np.pi * (3 - 5**0.5)
        to_eye = share**0.5 * (right * np.cos(angle) + ahead * np.sin(angle)) + (1 - share) ** 0.5 * up
        total += reconstruction.shade(at, up, -to_eye)
    return (total / count).cpu().numpy()
