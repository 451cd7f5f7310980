"""Fusing silhouettes and depth maps into a solid, by letting the views vote on which voxels are empty."""

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn.functional import max_pool2d

from adele_ns.errors import AdeleError
from adele_ns.geometry.views import Views
from adele_ns.priors.hull import visual_hull
from adele_ns.priors.stereo import DepthMaps
from adele_ns.priors.voxels import look_up

SKIN = 2.0
"""How far behind a matched surface a view votes for solid, in widths of a depth sample."""
PRIOR = 0.3
"""The vote for what is likely where no view decides."""
UNMATCHED = 0.35
"""The vote of a ray that is textured but found no match."""
CAP = 3.0
"""The most votes that count either way, so that blurring moves the surface little."""
_CHUNK = 2**17


def _tally(maps: DepthMaps, points: Tensor) -> Tensor:
    """For points [3, N]: the net votes for empty, and the views that hide them, show glare there, and frame them."""
    tally = points.new_zeros(4, points.shape[1])
    votes, hidden, glare, framed = tally
    for view, depths in enumerate(maps.depths):
        camera = maps.cameras[view : view + 1]
        surface, depth, inside = look_up(torch.where(maps.glare[view], -1, depths), camera, points)
        ahead = (surface / depth - 1).mul_(camera.intrinsics[0, 0]).masked_fill_(~inside | (surface <= 0), 0)
        votes += ahead.clamp(-1, 1) * (ahead > -SKIN)
        hidden += ahead <= -SKIN
        glare += inside & (surface < 0)
        framed += inside
    return tally


def _unmatched_votes(maps: DepthMaps, points: Tensor, certain: Tensor, exposed: Tensor) -> Tensor:
    """[N] votes that points [3, N] are empty because textured rays without a match pass them before any certain one.

    Had those rays met a surface out in the open, other views would have matched it. They look into a hollow.
    A ray that meets nothing certain may only be blurred, so it empties no more than the exposed points [N].
    """
    votes = torch.zeros_like(points[0])
    pixels = torch.arange(maps.depths[0].numel(), device=points.device).view(maps.depths.shape[1:])
    for view, unmatched in enumerate(maps.textured & (maps.depths == 0)):
        camera = maps.cameras[view : view + 1]
        pixel, depth, inside = look_up(pixels, camera, certain)
        nearest = points.new_full((pixels.numel(),), 1e9).scatter_reduce_(
            0, pixel, depth.masked_fill(~inside, 1e9), "amin"
        )
        reach = -max_pool2d(-nearest.view(1, *pixels.shape), 3, 1, 1)[0] * unmatched
        for first in range(0, len(votes), _CHUNK):
            part = slice(first, first + _CHUNK)
            surface, depth, inside = look_up(reach, camera, points[:, part])
            votes[part].add_(inside & (surface > depth) & (exposed[part] | (surface < 1e9)), alpha=UNMATCHED)
    return votes


def _emptiness(maps: DepthMaps, points: Tensor, masked: bool) -> Tensor:
    votes, hidden, glare, framed = torch.cat([_tally(maps, part) for part in points.split(_CHUNK, 1)], 1)
    if masked:  # what the silhouettes leave is solid until shown otherwise
        return votes - PRIOR
    # Burnt-out surfaces match nothing, but lie where nearly every view that does not hide them shows glare.
    burnt = (glare >= 2) & (hidden + glare > 0.7 * framed) & (glare > 0.2 * framed)
    votes = votes - 1.5 * burnt
    prior = (0.25 - hidden / (framed + 4)).clamp(-PRIOR, PRIOR)
    return votes + prior + _unmatched_votes(maps, points, points[:, votes < -1], hidden < 0.7 * framed)


def fuse(views: Views, maps: DepthMaps, centres: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """Which of the voxels [3, X, Y, Z] are solid, and which the views saw through; both [X, Y, Z]."""
    points, shape = centres.flatten(1), centres.shape[1:]
    if views.has_masks:
        kept, shares = visual_hull(views, points)
        kept = kept[shares >= 0.2]
    else:
        kept = torch.arange(points.shape[1], device=points.device)
    possible = torch.zeros_like(points[0], dtype=torch.bool).index_fill_(0, kept, True).view(shape).cpu().numpy()
    votes = torch.zeros_like(points[0])
    votes[kept] = _emptiness(maps, points[:, kept], views.has_masks).clamp(-CAP, CAP)
    smoothed = ndimage.gaussian_filter(votes.view(shape).cpu().numpy(), 1.0)
    labels, count = ndimage.label(possible & (smoothed < 0), np.ones((3, 3, 3)))
    if not count:
        raise AdeleError("No surface was found in the region. Check the poses, the masks and the region.")
    sizes = np.bincount(labels.ravel())
    sizes[0] = 0
    least = (0.002 if views.has_masks else 0.02) * sizes.max()  # silhouettes vouch for small pieces
    return ndimage.binary_fill_holes((sizes > least)[labels]), (smoothed > 0.25) | ~possible
