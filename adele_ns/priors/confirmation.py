"""Which of stereo's depths to believe. Noise and highlights also find matches, but seldom a smooth sheet of them."""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from adele_ns.geometry.depths import Depths

_AXES = (0, 1), (1, 0), (1, 1), (1, -1)
_SPREAD, _BROAD, _FILLED = 4, 5, 0.85  # samples; the side of a square of them, and the share that must be smooth
# In widths of a depth sample:
_BEND, _STEEPEST, _STEP = 0.5, 8.0, 1.5


def confirmed_depths(depths: Depths, others: Tensor) -> Tensor:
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


def sheets(depths: Depths, confirmed: Tensor) -> tuple[Tensor, Tensor]:
    """[V, H, W] the confirmed depths that lie in a smooth sheet or continue one, and those whose sheet is broad.

    A highlight or a lone edge gives a sheet too, but one that is hardly wider than a patch.
    """
    maps = depths.maps
    widths, straight = maps / depths.cameras.intrinsics[:, 0, None, None], torch.zeros_like(maps)
    for down, across in _AXES:
        before, after = maps.roll((down, across), (1, 2)), maps.roll((-down, -across), (1, 2))
        bend, rise = ((before + after) / 2 - maps).abs(), (before - after).abs()
        straight += confirmed & (bend < _BEND * widths) & (rise < _STEEPEST * widths)
    smooth, around = straight >= 3, avg_pool2d((straight >= 2).float(), _BROAD, 1, _BROAD // 2)
    kept = torch.stack([smooth, smooth & (around > _FILLED)])
    steps = [(shift, axis) for shift in (1, -1) for axis in (-2, -1)]
    joins = [confirmed & ((maps.roll(*step) - maps).abs() < _STEP * widths) for step in steps]
    for _ in range(_SPREAD):
        for reached in [kept.roll(*step) & join for step, join in zip(steps, joins, strict=True)]:
            kept |= reached
    return kept[0], kept[1]
