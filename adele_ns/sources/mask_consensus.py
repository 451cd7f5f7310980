"""Making found masks agree in 3D: their common hull shows each photo where to look again."""

from typing import NamedTuple

import cv2
import numpy as np
import torch
from PIL import Image
from torch import Tensor

from adele_ns.capture.frame import points_in_input
from adele_ns.capture.image_cache import ImageCache
from adele_ns.capture.lens import fitted
from adele_ns.capture.masks import MaskMeanings
from adele_ns.capture.photos import read_mask
from adele_ns.capture.reading import FEWEST_PHOTOS
from adele_ns.capture.shots import Capture, Shot
from adele_ns.errors import AdeleError
from adele_ns.geometry.cameras import stray_cameras
from adele_ns.geometry.views import Views
from adele_ns.priors.hull import CoarseHull, coarse_hull, slack, visual_hull
from adele_ns.priors.region import find_focus
from adele_ns.priors.screening import MINORITY, outvoted_silhouettes
from adele_ns.priors.voxels import voxel_centres
from adele_ns.sources.masking import Masker, write_mask
from adele_ns.utils.progress import counted

_SIDE, _VOXELS = 640, 110**3
_LEAST_EXPLAINED = 0.7
_EXCESS = 0.1  # of a mask, beyond the hull
_ROUGHLY, _RELATED = 0.8, 0.4  # overlaps of a mask with the hull's outline


class _Consensus(NamedTuple):
    voters: Tensor
    """[V] the indices of the photos that have a silhouette and a plausible camera."""
    views: Views
    hull: CoarseHull
    outvoted: Tensor
    """[V] of those."""


def _consensus(shots: list[Shot], model_to_input: np.ndarray, meanings: MaskMeanings) -> _Consensus | None:
    """None unless the silhouettes show one thing."""
    sizes = [fitted(shot.lens.size, _SIDE) for shot in shots]
    views = ImageCache(shots, sizes, model_to_input, lambda: meanings).views()
    lowest, highest = views.rgba[..., 3].masked_fill(~views.usable, 255).amin((1, 2)), views.rgba[..., 3].amax((1, 2))
    voters = ((lowest < highest) & ~torch.from_numpy(stray_cameras(views.cameras.eyes.numpy()))).nonzero()[:, 0]
    if len(voters) < FEWEST_PHOTOS:
        return None
    views = views[voters]
    try:
        hull = coarse_hull(views, find_focus(views), MINORITY)
    except AdeleError:
        return None
    outvoted, explained = outvoted_silhouettes(views, hull)
    return _Consensus(voters, views, hull, outvoted) if explained >= _LEAST_EXPLAINED else None


def silhouettes_agree(shots: list[Shot], model_to_input: np.ndarray, meanings: MaskMeanings) -> bool:
    return _consensus(shots, model_to_input, meanings) is not None


def _outline(points: np.ndarray, side: float, shot: Shot) -> np.ndarray:
    """[H, W] uint8: what voxels [N, 3] of a given side cover in a photo. Both are in the frame of the poses."""
    lens, local = shot.lens.resized(fitted(shot.lens.size, _SIDE)), (points - shot.pose[:, 3]) @ shot.pose[:, :3]
    local = local[np.abs(local[:, :2]).max(1) < local[:, 2] * 0.7 * _SIDE / lens.fx]  # a lens may fold the rest back in
    pixels = np.column_stack(lens.project(*(local[:, :2] / local[:, 2:]).T))
    x, y = pixels[((pixels >= 0) & (pixels < lens.size)).all(1)].astype(int).T
    covered = np.zeros(lens.size[::-1], np.uint8)
    covered[y, x] = 255
    gap = 2 * int(side * lens.fx / np.median(local[:, 2])) + 3 if len(x) else 1
    return cv2.morphologyEx(covered, cv2.MORPH_CLOSE, np.ones((gap, gap), np.uint8))


def _overlap(mask: np.ndarray, other: np.ndarray) -> float:
    return (mask & other).sum() / max((mask | other).sum(), 1)


def reconcile(capture: Capture, masker: Masker) -> bool:
    """Mend the found masks that the others contradict, and supply missing ones. False if they do not show one thing.

    A mask that has little to do with the hull is left, since then the pose is the likelier fault.
    """
    if not (consensus := _consensus(capture.train, capture.model_to_input, MaskMeanings(found=True))):
        return False
    voters, views, hull, outvoted = consensus
    low, high = hull.points.aminmax(dim=1)
    centres, side = voxel_centres((high - low) / 2 + hull.side, _VOXELS)
    points = centres.flatten(1) + (low + high)[:, None] / 2
    kept, against, shares = visual_hull(views[~outvoted], points, slack(views))
    points = points[:, kept[(shares >= 0.2) & (against <= slack(views) * shares)]]
    places = points_in_input(points.T, capture.model_to_input)
    side *= float(np.linalg.norm(capture.model_to_input[:3, 0]))
    shots, doubted = capture.train + capture.held_out, voters[outvoted].tolist()
    for index in counted("Comparing the masks in 3D", len(shots)):
        shot, outline = shots[index], _outline(places, side, shots[index])
        guess = Image.fromarray(outline)
        assert shot.found_mask
        if not shot.found_mask.exists():
            write_mask(shot, guess)
            continue
        own = np.asarray(read_mask(shot.found_mask, shot, guess.size)) > 127
        if outline.any() and (index in doubted or (own & (outline == 0)).sum() > _EXCESS * own.sum()):
            again = masker.refined(shot, guess)
            before, after = (_overlap(mask, outline > 0) for mask in (own, np.asarray(again.resize(guess.size)) > 127))
            if after > max(before, _ROUGHLY):
                write_mask(shot, again)
            elif _RELATED < before < _ROUGHLY:
                write_mask(shot, guess)
    return True
