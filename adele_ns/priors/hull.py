"""The visual hull: the space that no silhouette rules out."""

import torch
from torch import Tensor
from torch.nn.functional import max_pool2d

from adele_ns.geometry.views import Views
from adele_ns.priors.stereo import MAX_VIEWS, spread_views
from adele_ns.priors.voxels import look_up


def visual_hull(views: Views, points: Tensor, blur: int = 1) -> tuple[Tensor, Tensor]:
    """The indices [M] of the points [3, N] inside the silhouettes, and the share of the views [M] that frame each.

    Silhouettes grow to blocks of `blur` pixels, so that thin parts are not lost between coarse points. One view in
    thirty may disagree, since masks have mistakes.
    """
    chosen = spread_views(views.cameras, 2 * MAX_VIEWS).tolist()
    kept = torch.arange(points.shape[1], device=points.device)
    objections, frames = torch.zeros_like(kept, dtype=torch.int16), torch.zeros_like(kept, dtype=torch.int16)
    order = sorted(chosen, key=lambda view: view * 0.618 % 1)  # unlike views first: they remove the most
    for turn, view in enumerate(order):
        possible = (views.rgba[view, ..., 3] > 63) | ~views.usable[view]
        if blur > 1:
            possible = max_pool2d(possible[None].float(), blur)[0] > 0
        allowed, _, inside = look_up(possible, views.cameras[view : view + 1].shrunk(blur), points)
        objections += inside & ~allowed
        frames += inside
        if turn % 4 == 3 or turn == len(order) - 1:
            alive = (objections <= len(chosen) // 30).nonzero()[:, 0]
            kept, points, objections, frames = kept[alive], points[:, alive], objections[alive], frames[alive]
    return kept, frames / len(chosen)
