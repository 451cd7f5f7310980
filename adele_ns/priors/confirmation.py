"""Which of stereo's depths to believe. Noise and highlights also find matches, but seldom a smooth sheet of them."""

import torch
from torch import Tensor

from adele_ns.geometry.depths import Depths

_AXES = (0, 1), (1, 0), (1, 1), (1, -1)
_STRAIGHT_AXES, _SPREAD = 3, 3
# In widths of a depth sample:
_BEND, _STEEPEST, _STEP = 0.5, 8.0, 1.5


def _confirmed(depths: Depths, others: Tensor) -> Tensor:
    """[V, H, W] the depths that two of the other views [V, S] agree with."""
    views, points = depths.points()
    agreed = []
    for view, own in enumerate(points.split(torch.bincount(views, minlength=len(others)).tolist())):
        cameras = depths.cameras[others[view]]
        pixels, along = cameras.project(own)
        inside = cameras.contain(pixels, along)
        x, y = (pixels * inside[..., None]).long().unbind(-1)
        near = (depths.maps[others[view, :, None], y, x] - along).abs() * cameras.intrinsics[:, :1] < along
        agreed.append((inside & near).sum(0) >= min(2, len(cameras) - 1))
    return (depths.maps > 0).masked_scatter(depths.maps > 0, torch.cat(agreed))


def trusted(depths: Depths, others: Tensor) -> Tensor:
    """[V, H, W] the confirmed depths that lie in a smooth sheet, or continue one for a few samples."""
    maps, confirmed = depths.maps, _confirmed(depths, others)
    widths, straight = maps / depths.cameras.intrinsics[:, 0, None, None], torch.zeros_like(maps)
    for down, across in _AXES:
        before, after = maps.roll((down, across), (1, 2)), maps.roll((-down, -across), (1, 2))
        straight += (((before + after) / 2 - maps).abs() < _BEND * widths) & (
            (before - after).abs() < _STEEPEST * widths
        )
    kept = confirmed & (straight >= _STRAIGHT_AXES)
    steps = [(shift, axis) for shift in (1, -1) for axis in (1, 2)]
    joins = [confirmed & ((maps.roll(*step) - maps).abs() < _STEP * widths) for step in steps]
    for _ in range(_SPREAD):
        kept = kept | torch.stack([kept.roll(*step) & join for step, join in zip(steps, joins, strict=True)]).any(0)
    return kept
