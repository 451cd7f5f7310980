"""Which parts of a surface the training photos show."""

import numpy as np
import torch

from adele_ns.geometry.cameras import Pinholes
from adele_ns.geometry.tracer import Tracer

CLEARANCE = 0.2
"""How far from its point a line of sight starts, in pixels, so that the point's own triangle does not block it."""


def seen(points: np.ndarray, surface: Tracer, cameras: Pinholes, least: int = 2) -> np.ndarray:
    """[N] whether `least` cameras or more have each point [N, 3] in frame, unhidden by the surface."""
    counts = np.zeros(len(points), int)
    for view in np.random.default_rng(0).permutation(len(cameras)):  # unlike views settle most points early
        camera, undecided = cameras[view : view + 1], np.flatnonzero(counts < least)
        framed = undecided[camera.contain(*camera.project(torch.tensor(points[undecided])))[0].numpy()]
        eye = camera.eyes[0].numpy()
        starts = points[framed] + (eye - points[framed]) * CLEARANCE / camera.intrinsics[0, 0].item()
        counts[framed] += ~surface.blocks(starts, eye)
    return counts >= least
