"""Fusing silhouettes and depth maps into a solid, by letting the views vote on which voxels are empty."""

import math
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn.functional import avg_pool3d, interpolate, max_pool2d, max_pool3d, pad

from adele_ns.errors import AdeleError
from adele_ns.geometry.views import Views
from adele_ns.priors.bodies import shown_bodies
from adele_ns.priors.hull import dissent, needed_by_silhouettes, slack, visual_hull
from adele_ns.priors.least_surface import emptiness
from adele_ns.priors.reflections import without_reflections
from adele_ns.priors.stereo import DepthMaps
from adele_ns.priors.voxels import look_up

SKIN = 2.0
"""How far behind a matched surface a view votes for solid, in widths of a depth sample or, if larger, of a voxel."""
PRIOR = 0.3
"""The vote for what is likely where no view decides and there are no masks."""
UNMATCHED = 0.35
"""The vote of a ray that is textured but found no match."""
CAP = 3.0
"""The most votes that count either way, so that blurring moves the surface little."""
ENCLOSED = 0.65
"""Guessed solid that is more exposed than this is only the shadow of a surface that was seen from one side."""
MATTE = 0.9
"""Where stereo matches this share of the textured pixels, what it cannot match is a hollow and no highlight."""
_GUESS = 1.2  # the vote of the least surface: it outweighs one view
_PLAIN_VIEWS = 4  # that must show something plain at a voxel for silhouettes to decide it all the same
_SHADOW_BLUR = 4.0  # voxels: what is out of sight is filled smoothly, and stops short of the lines of sight
_WALK_STEPS = 60
_CHUNK = 2**17


class Fused(NamedTuple):
    """Volumes [X, Y, Z] of truth values."""

    solid: np.ndarray
    seen_through: Tensor
    shown: Tensor
    """Near surfaces that stereo matched, or lesser pieces that the silhouettes need."""
    dropped: int
    """How many pieces the photos do not show."""
    glossy: bool
    """Whether silhouettes show a subject on which stereo often fails."""


def _tally(maps: DepthMaps, centres: Tensor, side: float, possible: Tensor) -> Tensor:
    """[5, X, Y, Z] at the possible voxels: the net votes for empty, and four counts of views.

    These hide a voxel, show glare there, frame it, and show something plain or burnt out there that was not matched.
    """
    tally = centres.new_zeros(5, *possible.shape)
    tally[:, possible] = torch.cat([_count(maps, part, side) for part in centres[:, possible].split(_CHUNK, 1)], 1)
    return tally


def _count(maps: DepthMaps, points: Tensor, side: float) -> Tensor:
    votes, hidden, glare, framed, blank = tally = points.new_zeros(5, points.shape[1])
    for view, depths in enumerate(maps.maps):
        camera = maps.cameras[view : view + 1]
        marked = depths.masked_fill(maps.plain[view] & (depths == 0), -2).masked_fill(maps.glare[view], -1)
        surface, depth, inside = look_up(marked, camera, points)
        ahead = (surface - depth).div_((depth / camera.intrinsics[0, 0]).clamp_(min=side))
        ahead.masked_fill_(~inside | (surface <= 0), 0)
        votes += ahead.clamp(-1, 1) * (ahead > -SKIN)
        hidden += ahead <= -SKIN
        glare += inside & (surface == -1)
        blank += inside & (surface < 0)
        framed += inside
    return tally


def _nearest(maps: DepthMaps, view: int, points: Tensor) -> Tensor:
    """[H, W] a view's depth map of points [3, N], with 1e9 where there is none."""
    pixels = torch.arange(maps.maps[0].numel(), device=points.device).view(maps.maps.shape[1:])
    pixel, depth, inside = look_up(pixels, maps.cameras[view : view + 1], points)
    nearest = points.new_full((pixels.numel(),), 1e9)
    return nearest.scatter_reduce_(0, pixel, depth.masked_fill(~inside, 1e9), "amin").view_as(pixels)


def out_of_sight(maps: DepthMaps, solid: Tensor, points: Tensor) -> Tensor:
    """[N] the points [3, N] that solid ones [3, M] hide from every view, or from all but one."""
    sightings = torch.zeros_like(points[0])
    for view in range(len(maps.maps)):
        surface, depth, inside = look_up(_nearest(maps, view, solid), maps.cameras[view : view + 1], points)
        sightings += inside & (depth < surface)
    return sightings < 2


def _unmatched_votes(maps: DepthMaps, points: Tensor, certain: Tensor) -> Tensor:
    """[N] votes that points [3, N] are empty because textured rays without a match pass them before any certain one.

    Had those rays met a surface out in the open, other views would have matched it. They look into a hollow.
    A ray that meets nothing certain may only be blurred, so it empties nothing.
    """
    votes = torch.zeros_like(points[0])
    for view, unmatched in enumerate(maps.textured & (maps.maps == 0)):
        camera = maps.cameras[view : view + 1]
        reach = -max_pool2d(-_nearest(maps, view, certain)[None], 3, 1, 1)[0]
        reach *= unmatched & (reach < 1e9)
        for first in range(0, len(votes), _CHUNK):
            part = slice(first, first + _CHUNK)
            surface, depth, inside = look_up(reach, camera, points[:, part])
            votes[part].add_(inside & (surface > depth), alpha=UNMATCHED)
    return votes


def _blurred(votes: Tensor, sigma: float = 1.0) -> Tensor:
    return torch.from_numpy(ndimage.gaussian_filter(votes.clamp(-CAP, CAP).cpu().numpy(), sigma)).to(votes.device)


def _skin(solid: Tensor) -> Tensor:
    return solid & ~torch.from_numpy(ndimage.binary_erosion(solid.cpu().numpy())).to(solid.device)


def _is_matte(maps: DepthMaps) -> bool:
    return bool((maps.maps[maps.textured] > 0).float().mean() > MATTE)


def _fuse_with_masks(views: Views, maps: DepthMaps, centres: Tensor, side: float, blur: int) -> tuple[Tensor, ...]:
    """What the silhouettes leave is solid, but for the hollows that views see into.

    Stereo sees straight through thin, dark parts, and a few masks may lack them. Those that others need are put back.
    Estimated masks close gaps and hollows that few views look into, so on a matte subject stereo overrules them.
    """
    kept, against, shares = visual_hull(views, centres.flatten(1), dissent(views))
    rejection = torch.ones_like(centres[0])
    rejection.view(-1)[kept] = torch.where(shares >= 0.2, against / shares, 1)
    possible, hull = rejection < 1, rejection <= slack(views)
    matte = _is_matte(maps)
    tally = _tally(maps if matte else without_reflections(maps, hull, side), centres, side, possible)
    likely, matched = _GUESS * (2 * emptiness(tally[0].clamp(-CAP, CAP), hull) - 1), tally[0] < -1
    solid = hull & (_blurred((tally[0] + likely) * hull) < 0)
    seen_through = (_blurred((tally[0] - 0.9) * hull) > 1) | ~hull
    if views.masks_are_estimated and matte:
        enclosed, seen_through = _fuse_by_stereo(maps, centres, tally, possible)
        carved = (enclosed & (hull | matched)) | (solid & (tally[4] >= _PLAIN_VIEWS))
        opened = solid & ~carved  # what no photo sees into is no hollow: an underside stays whole
        hidden = carved.masked_scatter(opened, out_of_sight(maps, centres[:, carved], centres[:, opened]))
        solid = carved | (hidden & (_blurred(hidden.float(), _SHADOW_BLUR) > 0.9))
        seen_through &= ~solid
    rest = possible & ~solid
    solid[rest] = needed_by_silhouettes(views, centres[:, _skin(solid)], centres[:, rest], blur, rejection[rest])
    return solid, matched, seen_through


def _exposure(matched: Tensor, empty: Tensor) -> Tensor:
    """[X, Y, Z] the chance that a random walk from each voxel meets empty space before a matched surface."""
    known = torch.stack([matched, empty & ~matched]).float()
    chances = torch.full_like(known[None, :1], 0.5)
    for factor in 8, 4, 2:
        solid, free = avg_pool3d(known, factor, ceil_mode=True)
        solid, free = solid > 0.1, free > 0.5
        chances = interpolate(chances, solid.shape, mode="trilinear")
        for _ in range(_WALK_STEPS):
            around = pad(chances, (1,) * 6, "replicate")[0, 0]
            beside = torch.stack([around.roll(shift, axis) for axis in range(3) for shift in (-1, 1)])
            mean = beside.mean(0)[1:-1, 1:-1, 1:-1]
            chances = mean.masked_fill(free, 1).masked_fill(solid, 0)[None, None]
    return interpolate(chances, matched.shape, mode="trilinear")[0, 0]


def _fuse_by_stereo(maps: DepthMaps, centres: Tensor, tally: Tensor, possible: Tensor) -> tuple[Tensor, Tensor]:
    """The solid voxels, and those that were seen through.

    Where no view decides, possible space is solid if many views have a surface in front of it, and surfaces enclose it.
    """
    votes, hidden, glare, framed, _ = tally
    matched = votes < -1
    # Burnt-out surfaces match nothing, but lie where nearly every view that does not hide them shows glare.
    votes = votes - 1.5 * ((glare >= 2) & (glare > 0.2 * framed) & (hidden + glare > 0.7 * framed))
    votes[possible] += _unmatched_votes(maps, centres[:, possible], centres[:, votes < -1])
    votes = _blurred(votes + (0.25 - hidden / (framed + 4)).clamp(-PRIOR, PRIOR))
    shadow = (_exposure(matched, votes > 0) > ENCLOSED) & ~matched & (hidden > 0)
    return possible & (votes < 0) & ~shadow, (votes > 0.25) | ~possible


def fuse(views: Views, maps: DepthMaps, centres: Tensor, side: float) -> Fused:
    """Vote on voxels [3, X, Y, Z] of a given side, keep the pieces that the photos show, and fill their cavities."""
    pixels = side / views.cameras.pixel_width(torch.zeros_like(centres[:, 0, 0, 0]))
    blur = math.ceil(1.3 * pixels)
    if views.has_masks:
        solid, shown, seen_through = _fuse_with_masks(views, maps, centres, side, blur)
    else:
        tally = _tally(maps, centres, side, everywhere := torch.ones_like(centres[0], dtype=torch.bool))
        (solid, seen_through), shown = _fuse_by_stereo(maps, centres, tally, everywhere), tally[0] < -1
    pieces, count = ndimage.label(ndimage.binary_fill_holes(solid.cpu().numpy()), np.ones((3, 3, 3)))
    if not count:
        raise AdeleError("No surface was found in the region. Check the poses, the masks and the region.")
    labels = torch.from_numpy(pieces).to(solid.device)
    skin = _skin(labels > 0)
    areas = torch.bincount(labels[skin], minlength=count + 1).cpu().numpy() * pixels**2
    main = labels == int(areas.argmax())
    if views.masks_are_estimated or not views.has_masks:  # what lies at the region's walls is a scrap of the rest
        at_walls = np.unique(np.concatenate([pieces.take([0, -1], axis).ravel() for axis in range(3)]))
        areas[at_walls] *= areas[at_walls] > 0.3 * areas.max()
        shown = pad(shown[3:-3, 3:-3, 3:-3], (3,) * 6) if min(shown.shape) > 6 else shown
    elif (lesser := skin & ~main).any():
        shown[lesser] |= needed_by_silhouettes(views, centres[:, skin & main], centres[:, lesser], blur)
    shown = max_pool3d(shown[None].float(), 3, 1, 1)[0] > 0
    shown_areas = torch.bincount(labels[skin & shown], minlength=count + 1).cpu().numpy() * pixels**2
    kept = shown_bodies(areas, np.minimum(shown_areas, areas))
    return Fused(kept[pieces], seen_through, shown, count - int(kept.sum()), views.has_masks and not _is_matte(maps))
