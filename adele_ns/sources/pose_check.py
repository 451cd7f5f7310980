"""Whether the given poses belong to the photos at all: matched features must lie on each other's epipolar lines."""

from functools import cache
from pathlib import Path

import cv2
import numpy as np
import torch

from adele_ns.errors import AdeleError
from adele_ns.geometry.patches import grey
from adele_ns.geometry.views import Views
from adele_ns.priors.stereo import farthest_views
from adele_ns.sources.features import Features, detect, match, moving, rigid

_PHOTOS, _SIDE, _FEATURES = 8, 480, 1000
_FEWEST_MATCHES, _FEWEST_PAIRS = 30, 4
_TOLERANCE = 0.008  # of the picture's width: about what pose refinement can correct


def require_fitting_poses(views: Views, source: Path) -> None:
    """Refuses poses that most pairs of neighbouring photos contradict. Photos with few features contradict nothing."""
    cameras = views.cameras

    @cache
    def features(view: int) -> Features:
        zoom = min(1.0, _SIDE / max(views.usable.shape[1:]))
        pictures = grey(views.rgba[view]).byte(), (views.usable[view] & (views.rgba[view, ..., 3] > 127)).byte()
        small, allowed = (cv2.resize(each.numpy(), None, None, zoom, zoom, cv2.INTER_AREA) for each in pictures)
        found = detect(small, allowed, _FEATURES)
        return found._replace(pixels=found.pixels / zoom)

    def fits(first: int, second: int) -> bool | None:
        pairs, width = match(features(first), features(second)), int(cameras.sizes[first].max())
        both = np.stack([features(first).pixels[pairs[:, 0]], features(second).pixels[pairs[:, 1]]])
        both = both[:, moving(both[0], both[1], width)]
        both = both[:, rigid(both[0], both[1], 2 * width / _SIDE)]
        if both.shape[1] < _FEWEST_MATCHES:
            return None
        here, there = (
            cameras.directions(torch.full((len(pixels),), view), torch.from_numpy(pixels))
            for view, pixels in zip((first, second), both, strict=True)
        )
        normals = torch.linalg.cross(here, (cameras.eyes[second] - cameras.eyes[first])[None])
        misses = (normals * there).sum(1).abs() / normals.norm(dim=1) * cameras.intrinsics[second, 0]
        return bool(misses.quantile(0.7) < _TOLERANCE * width)

    verdicts = []
    for view in farthest_views(cameras, _PHOTOS).tolist():
        gaps = (cameras.eyes - cameras.eyes[view]).norm(dim=1)
        nearest = int(gaps.masked_fill(gaps <= 0.02 * gaps.median(), torch.inf).argmin())
        if (verdict := fits(view, nearest)) is None:  # wrong poses may put unlike photos side by side
            verdict = fits(view, view - 1 if view else 1)
        verdicts += [] if verdict is None else [verdict]
    if len(verdicts) >= _FEWEST_PAIRS and sum(verdicts) <= len(verdicts) / 4:
        raise AdeleError(
            f"The poses in {source} do not fit the photos: the features of {verdicts.count(False)} of "
            f"{len(verdicts)} pairs contradict them. Check their axes, and that each belongs to its photo."
        )
