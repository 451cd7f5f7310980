"""The scale at which depth maps from different cameras describe one surface.

Files do not say reliably what unit they are in, and poses from structure from motion have none.
"""

from __future__ import annotations

import torch
from torch import Tensor

from adele_ns.capture.split import evenly_spaced
from adele_ns.geometry.depths import Depths

POINTS, WITNESSES = 1500, 24
TOLERANCE = 0.03
"""Two depths agree within this share of their size."""
USUAL_SCALES = (1.0, 1e3, 1e-3)
"""As stated, or with metres and millimetres confused. These are preferred where they do nearly as well as any."""


def agreeing_scale(depths: Depths) -> float | None:
    """What to multiply the maps by, or None if they contradict each other at any scale."""
    if not depths.maps.any():
        return None
    trial = _Trial(depths)
    # The scene may be 50 times nearer or farther than the cameras are apart.
    best = trial.best(torch.logspace(-1.7, 1.7, 200) * trial.span / trial.typical_depth)
    best = trial.best(torch.linspace(0.96, 1.04, 33) * best)
    agreeing, contradicting = trial.count(best)
    if agreeing < max(0.05 * POINTS, 0.5 * contradicting):
        return None
    return next((scale for scale in USUAL_SCALES if trial.count(scale)[0] >= 0.9 * agreeing), best)


class _Trial:
    """Shows points of all the maps to the other cameras among a few witnesses."""

    def __init__(self, depths: Depths) -> None:
        known = depths.maps.nonzero()
        drawn = torch.randint(len(known), (POINTS,), generator=torch.Generator().manual_seed(0))
        views, y, x = known[drawn].unbind(1)
        cameras, along_z = depths.cameras, depths.maps[views, y, x]
        self.eyes = cameras.eyes[views]
        self.rays = cameras.directions(views, torch.stack([x, y], 1) + 0.5) * along_z[:, None]
        self.span = float(torch.cdist(cameras.eyes, cameras.eyes).max())
        self.typical_depth = float(along_z.median())
        witnesses = torch.tensor(evenly_spaced(len(cameras), WITNESSES))
        self.cameras, self.maps = cameras[witnesses], depths.maps[witnesses]
        self.others = witnesses[:, None] != views

    def best(self, scales: Tensor) -> float:
        return max(scales.tolist(), key=lambda scale: self.count(scale)[0])

    def count(self, scale: float) -> tuple[float, float]:
        """How often a witness sees a surface at a point, and how often it sees through the point."""
        pixels, depths = self.cameras.project(self.eyes + scale * self.rays)
        inside = self.cameras.contain(pixels, depths) & self.others
        x, y = torch.where(inside[..., None], pixels, 0).long().unbind(-1)
        seen = scale * self.maps.flatten(1).gather(1, y * self.maps.shape[2] + x)
        # Without the cap, cameras that face one way would agree on anything that is far enough away.
        gaps = ((seen - depths) / (TOLERANCE * depths.clamp(max=4 * self.span)))[inside & (seen > 0)]
        return float((1 - gaps.square()).clamp(min=0).sum()), float((gaps > 2).sum())
