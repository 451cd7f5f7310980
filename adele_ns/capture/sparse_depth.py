"""Depth maps that hold one pixel for each point, as `ns-process-data --use-sfm-depth` writes them.

They describe no surface. They are sparse points, which stereo takes as hints.
"""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from adele_ns.capture.agreement import agreeing_scale
from adele_ns.capture.frame import cameras_in_model, decompose
from adele_ns.capture.lens import fitted
from adele_ns.capture.photos import read_depth
from adele_ns.capture.shots import Capture, Shot
from adele_ns.capture.split import evenly_spaced
from adele_ns.errors import AdeleError
from adele_ns.geometry.depths import Depths

JUDGED_MAPS, MOST_MAPS, MOST_POINTS, SIDE = 5, 48, 50_000, 320


def _maps(capture: Capture, most: int) -> list[Shot]:
    shots = [shot for shot in capture.train if shot.depth]
    return [shots[index] for index in evenly_spaced(len(shots), most)]


def _values(shot: Shot) -> np.ndarray:
    assert shot.depth
    return np.asarray(read_depth(shot.depth, shot))


def has_sparse_depth(capture: Capture) -> bool:
    """Whether most known pixels lack known neighbours. Their share cannot tell: a small subject has as few."""
    known = [_values(shot) > 0 for shot in _maps(capture, JUDGED_MAPS)]
    joined = sum((pixels[:-1, :-1] & pixels[1:, :-1] & pixels[:-1, 1:]).sum() for pixels in known)
    return bool(joined < 0.25 * sum(pixels.sum() for pixels in known))


def sparse_depth_points(capture: Capture) -> Tensor:
    """[N, 3] in the model frame, at the scale at which the maps agree."""
    shots = _maps(capture, MOST_MAPS)
    lenses = [shot.lens.resized(fitted(shot.lens.size, SIDE)) for shot in shots]
    cameras = cameras_in_model(shots, lenses, capture.model_to_input)
    width, height = cameras.sizes.amax(0).tolist()
    maps = np.zeros((len(shots), height, width), np.float32)
    unit = capture.listing.depth_unit / decompose(capture.model_to_input)[0]
    for canvas, shot, lens in zip(maps, shots, lenses, strict=True):
        values = _values(shot)
        rows, columns = values.nonzero()
        x, y = shot.lens.resized((values.shape[1], values.shape[0])).unproject(columns + 0.5, rows + 0.5)
        u, v = lens.pinhole().project(x, y)
        inside = (u >= 0) & (u < lens.size[0]) & (v >= 0) & (v < lens.size[1])
        canvas[v[inside].astype(int), u[inside].astype(int)] = unit * values[rows, columns][inside]
    if (scale := agreeing_scale(Depths(cameras, torch.from_numpy(maps)))) is None:
        raise AdeleError(f"At no scale do the depth maps, such as {shots[0].depth}, agree with the poses.")
    points = Depths(cameras, scale * torch.from_numpy(maps)).points()[1]
    return points[:: len(points) // MOST_POINTS + 1]
