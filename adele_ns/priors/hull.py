"""The visual hull: the space that no silhouette rules out."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, max_pool2d

from adele_ns.errors import AdeleError
from adele_ns.geometry.views import Views
from adele_ns.priors.stereo import MAX_VIEWS, farthest_views
from adele_ns.priors.voxels import look_up, voxel_centres

_ROOM = 0.1  # of the hull's size


class CoarseHull(NamedTuple):
    points: Tensor
    """[3, N] the centres of its voxels."""
    side: float
    blur: int
    """The side, in pixels, of blocks that are wider than a voxel."""


def slack(views: Views) -> float:
    """The share of the silhouettes that may rule out a solid voxel. The strict hull of estimated ones is too small."""
    return 0.08 if views.masks_are_estimated else 0.0


def dissent(views: Views) -> float:
    """The share of sound silhouettes that may lack a part of the subject."""
    return 0.2 if views.masks_are_estimated else 0.08


def objections(views: Views, view: int, points: Tensor, blur: int) -> tuple[Tensor, Tensor]:
    """[N] the points [3, N] that a view's silhouette rules out, and [N] those that it frames.

    Silhouettes grow to blocks of `blur` pixels, so that thin parts are not lost between coarse points.
    """
    possible = (views.rgba[view, ..., 3] > 63) | ~views.usable[view]
    if blur > 1:
        possible = max_pool2d(possible[None].float(), blur)[0] > 0
    allowed, _, inside = look_up(possible, views.cameras[view : view + 1].shrunk(blur), points)
    return inside & ~allowed, inside


def silhouette_blocks(views: Views, view: int, points: Tensor, blur: int) -> tuple[Tensor, Tensor]:
    """The share [B] of each block of pixels that a silhouette fills, and the block [N] of each point [3, N].

    Points out of view fall on a last, empty block.
    """
    shares = avg_pool2d(((views.rgba[view, ..., 3] > 127) & views.usable[view])[None].float(), blur)[0]
    numbers = torch.arange(shares.numel(), device=shares.device).view_as(shares)
    blocks, _, inside = look_up(numbers, views.cameras[view : view + 1].shrunk(blur), points)
    return torch.cat([shares.flatten(), shares.new_zeros(1)]), blocks.masked_fill(~inside, shares.numel())


def visual_hull(views: Views, points: Tensor, dissent: float = 0, blur: int = 1) -> tuple[Tensor, Tensor, Tensor]:
    """The indices [M] of the points [3, N] that at most a share `dissent` of the silhouettes rule out.

    Also returns the shares [M] of the views that rule each out, and that frame it.
    """
    chosen = farthest_views(views.cameras, 2 * MAX_VIEWS).tolist()
    chosen.sort(key=lambda view: view * 0.618 % 1)  # unlike views first: they remove the most
    kept = torch.arange(points.shape[1], device=points.device)
    against, frames = torch.zeros(2, len(kept), dtype=torch.int16, device=points.device)
    for turn, view in enumerate(chosen):
        objects, inside = objections(views, view, points, blur)
        against, frames = against + objects, frames + inside
        if turn % 4 == 3 or turn == len(chosen) - 1:
            alive = (against <= int(dissent * len(chosen))).nonzero()[:, 0]
            kept, points, against, frames = (part.index_select(-1, alive) for part in (kept, points, against, frames))
    return kept, against / len(chosen), frames / len(chosen)


def coarse_hull(views: Views, focus: Tensor, dissent: float) -> CoarseHull:
    """The part of the visual hull around a point [3] that many views frame."""
    centre, half_sides = focus, (views.cameras.eyes - focus).norm(dim=-1).median().expand(3)
    for _ in range(2):
        centres, side = voxel_centres(half_sides, 80**3)
        points = centres.flatten(1) + centre[:, None]
        blur = max(1, min(round(1.3 * side / views.cameras.pixel_width(focus)), int(views.cameras.sizes.min()) // 8))
        kept, against, shares = visual_hull(views, points, dissent, blur)
        shares = shares * (against <= 1.5 * dissent * shares)
        if not len(kept) or shares.max() * len(views) < 1.5:
            raise AdeleError("No place lies inside the silhouettes. Check the masks, and that they match the poses.")
        points = points[:, kept[shares >= 0.5 * shares.max()]]
        centre, half_sides = (points.amin(1) + points.amax(1)) / 2, (points.amax(1) - points.amin(1)) / 2 + 2 * side
    return CoarseHull(points, side, blur)


def hull_bounds(views: Views, focus: Tensor, axes: Tensor, floor: float = -torch.inf) -> tuple[Tensor, Tensor]:
    """The least and greatest coordinates [3], along axes [3, 3], of the hull above a floor on the last axis.

    They leave some room for parts that a few silhouettes lack.
    """
    hull = coarse_hull(views, focus, dissent(views))
    points, (_, against, shares) = axes.T @ hull.points, visual_hull(views, hull.points, 1, hull.blur)
    points, rejection = (
        part[..., points[2] >= points[2].max().clamp(max=floor)] for part in (points, against / shares)
    )
    low, high = points[:, rejection <= rejection.min() + slack(views)].aminmax(dim=1)
    room = _ROOM * (high - low).max()
    return points.amin(1).maximum(low - room) - 2.5 * hull.side, points.amax(1).minimum(high + room) + 2.5 * hull.side


def needed_by_silhouettes(
    views: Views, solid: Tensor, others: Tensor, blur: int, against: Tensor | float = 0
) -> Tensor:
    """[N] the other points [3, N] that several silhouettes show where no solid point [3, M] explains them.

    These must be over twice as many as the share of the views [N] that rule a point out.
    """
    claims, chosen = torch.zeros_like(others[0]), farthest_views(views.cameras, MAX_VIEWS).tolist()
    for view in chosen:
        shares, blocks = silhouette_blocks(views, view, torch.cat([solid, others], 1), blur)
        explained = torch.zeros_like(shares).index_fill_(0, blocks[: solid.shape[1]], 1)
        if views.masks_are_estimated:  # a rim that is a pixel or two too wide is no thin part
            explained[:-1] = max_pool2d(explained[:-1].view(1, views.usable.shape[1] // blur, -1), 3, 1, 1).flatten()
        shares *= 1 - explained
        claims += shares[blocks[solid.shape[1] :]] > 0.5
    return claims >= 3 + 2 * len(chosen) * against
