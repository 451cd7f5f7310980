"""The starting shape: silhouettes and depth maps fused into a solid, and taught to the field."""

import numpy as np
import torch
from scipy import ndimage
from torch import Generator, Tensor
from torch.nn.functional import grid_sample, smooth_l1_loss

from adele_ns.geometry.depths import Depths
from adele_ns.geometry.views import Views
from adele_ns.networks.field import SurfaceField
from adele_ns.priors.fusion import Fused, fuse
from adele_ns.priors.stereo import DepthMaps, estimate_depths
from adele_ns.priors.voxels import voxel_centres

DEPTH_SAMPLES = 300_000
"""With masks. Without them most samples fall on the surroundings, and three times as many are taken."""
VOXELS = 3_000_000
_DISTIL_STEPS = 300
_DISTIL_POINTS = 16384
_DISTIL_BATCHES = 100


def signed_distance(solid: np.ndarray) -> np.ndarray:
    """In voxels, with their steps smoothed away."""
    distance = np.where(
        solid, 0.5 - ndimage.distance_transform_edt(solid), ndimage.distance_transform_edt(~solid) - 0.5
    )
    return ndimage.gaussian_filter(distance.astype(np.float32), 0.7)


def distil(field: SurfaceField, distance: Tensor, centres: Tensor, side: float, generator: Generator) -> None:
    """Fit the field to distances [X, Y, Z] at voxels [3, X, Y, Z], mostly near their zero set."""
    points, corner = centres.flatten(1), centres[:, -1, -1, -1]

    def look_up(places: Tensor) -> Tensor:
        where = (places / corner).flip(1)[None, None, None]
        return grid_sample(distance[None, None], where, padding_mode="border", align_corners=True).flatten()

    field.shape.start_from_base(look_up)
    cumulative = (0.01 + (-(distance.flatten() / (3 * side)).square().clamp(max=20)).exp()).double().cumsum(0)
    count = _DISTIL_POINTS * _DISTIL_BATCHES
    picks = torch.searchsorted(
        cumulative, (torch.arange(count, device=points.device).double() + 0.5) * (cumulative[-1] / count)
    )
    places = points.index_select(1, picks.view(_DISTIL_POINTS, -1).T.flatten())
    places += (torch.rand(3, count, generator=generator, device=points.device) - 0.5) * side
    targets = look_up(places.T)
    batches = list(zip(places.T.split(_DISTIL_POINTS), targets.split(_DISTIL_POINTS), strict=True))
    optimiser = torch.optim.Adam(field.shape.parameters(), betas=(0.9, 0.99), eps=1e-15, fused=True)
    for step in range(_DISTIL_STEPS):
        batch, target = batches[step * 37 % _DISTIL_BATCHES]
        optimiser.param_groups[0]["lr"] = 0.01 * min(1, (step + 1) / 10) * (1 - step / _DISTIL_STEPS)
        optimiser.zero_grad()
        smooth_l1_loss(field.distance(batch), target, beta=side).backward()
        optimiser.step()
    optimiser.zero_grad()


def start_shape(
    field: SurfaceField, views: Views, depths: Depths | None, extent: Tensor, generator: Generator
) -> tuple[float, Fused]:
    """Give the field the shape that views in the region's local frame suggest, with the given depths or by stereo.

    Returns the side of the voxels that it was fused in, and their votes.
    """
    focus = torch.zeros_like(extent)
    if depths:
        maps = DepthMaps.given(depths)
    elif views.has_masks:
        maps = estimate_depths(views, focus, extent, DEPTH_SAMPLES, generator)
    else:
        maps = estimate_depths(views, focus, None, 3 * DEPTH_SAMPLES, generator)
    finest = 8 * float(extent.prod()) / (1.5 * views.cameras.pixel_width(focus)) ** 3
    centres, side = voxel_centres(extent, int(min(VOXELS, finest)))
    fused = fuse(views, maps, centres, side)
    distance = torch.from_numpy(signed_distance(fused.solid)).to(extent.device) * side
    distil(field, distance, centres, side, generator)
    return side, fused._replace(seen_through=fused.seen_through & (distance > 0.7 * side))
