"""The visual hull: the space that no silhouette rules out."""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, max_pool2d

from adele_ns.geometry.views import Views
from adele_ns.priors.stereo import MAX_VIEWS, farthest_views
from adele_ns.priors.voxels import look_up

_SUSPECT = 0.05
"""A silhouette that alone rules out more than this share of what all others allow is taken for a mistake."""


def visual_hull(views: Views, points: Tensor, blur: int = 1) -> tuple[Tensor, Tensor]:
    """The indices [M] of the points [3, N] inside the silhouettes, and the share of the views [M] that frame each.

    Silhouettes grow to blocks of `blur` pixels, so that thin parts are not lost between coarse points.
    """
    chosen = farthest_views(views.cameras, 2 * MAX_VIEWS).tolist()
    chosen.sort(key=lambda view: view * 0.618 % 1)  # unlike views first: they remove the most
    kept = torch.arange(points.shape[1], device=points.device)
    objections, objector, frames = torch.zeros(3, len(kept), dtype=torch.int16, device=points.device)
    for turn, view in enumerate(chosen):
        possible = (views.rgba[view, ..., 3] > 63) | ~views.usable[view]
        if blur > 1:
            possible = max_pool2d(possible[None].float(), blur)[0] > 0
        allowed, _, inside = look_up(possible, views.cameras[view : view + 1].shrunk(blur), points)
        objects = inside & ~allowed
        objections, objector, frames = objections + objects, objector.masked_fill(objects, turn), frames + inside
        if turn % 4 == 3 or turn == len(chosen) - 1:
            alive = (objections < 2).nonzero()[:, 0]
            kept, points, objections, objector, frames = (
                part.index_select(-1, alive) for part in (kept, points, objections, objector, frames)
            )
    framed = frames > len(chosen) // 2
    alone = torch.bincount(objector[(objections > 0) & framed].long(), minlength=len(chosen))
    suspect = (alone > _SUSPECT * framed.sum()) & (alone > 10 * alone.median())
    alive = (objections == 0) | suspect[objector.long()]
    return kept[alive], frames[alive] / len(chosen)


def needed_by_silhouettes(views: Views, solid: Tensor, carved: Tensor, blur: int) -> Tensor:
    """[N] the carved points [3, N] that several silhouettes show where no solid point [3, M] is left to explain them.

    Stereo sees straight through thin, dark parts. Pixels are taken in blocks of `blur`, wider than the points' spacing.
    """
    claims = torch.zeros_like(carved[0])
    for view in farthest_views(views.cameras, MAX_VIEWS).tolist():
        camera = views.cameras[view : view + 1].shrunk(blur)
        shown = avg_pool2d(((views.rgba[view, ..., 3] > 127) & views.usable[view])[None].float(), blur)[0] > 0.5
        pixel, _, inside = look_up(torch.arange(shown.numel(), device=shown.device).view_as(shown), camera, solid)
        shown.view(-1)[pixel[inside]] = False
        unexplained, _, inside = look_up(shown, camera, carved)
        claims += unexplained & inside
    return claims >= 3
