"""The starting shape: silhouettes and depth maps fused into a solid, and taught to the field."""

import numpy as np
import torch
from scipy import ndimage
from torch import Generator, Tensor
from torch.nn.functional import grid_sample

from adele_ns.errors import AdeleError
from adele_ns.geometry.views import Views
from adele_ns.networks.field import SurfaceField
from adele_ns.priors.hull import visual_hull
from adele_ns.priors.stereo import DepthMaps, estimate_depths
from adele_ns.priors.voxels import look_up, voxel_centres

DEPTH_SAMPLES = 300_000
VOXELS = 3_000_000
_DISTIL_STEPS = 300
_DISTIL_POINTS = 16384


def _emptiness(maps: DepthMaps, points: Tensor, masked: bool) -> Tensor:
    """[N] votes for points [3, N] being empty: views see through them, against views that see a surface just ahead."""
    votes = torch.zeros_like(points[0])
    for view, depths in enumerate(maps.depths):
        camera = maps.cameras[view : view + 1]
        surface, depth, inside = look_up(depths, camera, points)
        ahead = (surface - depth) / depth * camera.intrinsics[0, 0]  # in depth samples' widths
        vote = torch.where(ahead > -2, ahead.clamp(-1, 1), -0.02 if masked else -0.1)
        votes += torch.where(surface > 0, vote, 0.0 if masked else 0.03) * inside
    return votes


def fuse(views: Views, maps: DepthMaps, centres: Tensor) -> np.ndarray:
    """[X, Y, Z] whether each of the voxels [3, X, Y, Z] is solid."""
    points, shape = centres.flatten(1), centres.shape[1:]
    if views.has_masks:
        kept, shares = visual_hull(views, points)
        kept = kept[shares >= 0.2]
    else:
        kept = torch.arange(points.shape[1], device=points.device)
    possible = torch.zeros_like(points[0], dtype=torch.bool).index_fill_(0, kept, True)
    parts = [_emptiness(maps, part, views.has_masks) for part in points[:, kept].split(2**18, 1)]
    votes = torch.zeros_like(points[0]).index_copy_(0, kept, torch.cat(parts).clamp(-3, 3))
    smoothed = ndimage.gaussian_filter(votes.view(shape).cpu().numpy(), 1.0)
    solid = possible.view(shape).cpu().numpy() & (smoothed < (0.1 if views.has_masks else -0.05))
    labels, count = ndimage.label(solid, np.ones((3, 3, 3)))
    if not count:
        raise AdeleError("No surface was found in the region. Check the poses, the masks and the region.")
    sizes = np.bincount(labels.ravel())
    sizes[0] = 0
    return ndimage.binary_fill_holes((sizes > 0.002 * sizes.max())[labels])


def signed_distance(solid: np.ndarray) -> np.ndarray:
    """In voxels, with their steps smoothed away."""
    distance = np.where(
        solid, 0.5 - ndimage.distance_transform_edt(solid), ndimage.distance_transform_edt(~solid) - 0.5
    )
    return ndimage.gaussian_filter(distance.astype(np.float32), 0.7)


def distil(field: SurfaceField, distance: Tensor, centres: Tensor, side: float, generator: Generator) -> None:
    """Fit the field to distances [X, Y, Z] at voxels [3, X, Y, Z], mostly near their zero set."""
    points, corner = centres.flatten(1).T, centres[:, -1, -1, -1]
    chances = 0.01 + (-(distance.flatten() / (3 * side)).square()).exp()
    cumulative = chances.double().cumsum(0)
    optimiser = torch.optim.Adam(field.shape.parameters(), betas=(0.9, 0.99), eps=1e-15, fused=True)
    strata = torch.arange(_DISTIL_POINTS, device=points.device, dtype=torch.float64)
    for step in range(_DISTIL_STEPS):
        noise = torch.rand(_DISTIL_POINTS, 4, generator=generator, device=points.device)
        picks = torch.searchsorted(cumulative, (strata + noise[:, 3]) * (cumulative[-1] / _DISTIL_POINTS))
        batch = points[picks.clamp(max=len(points) - 1)] + (noise[:, :3] - 0.5) * side
        where = (batch / corner).flip(1)[None, None, None]
        target = grid_sample(distance[None, None], where, padding_mode="border", align_corners=True).flatten()
        optimiser.param_groups[0]["lr"] = 0.01 * min(1, (step + 1) / 10) * (1 - step / _DISTIL_STEPS)
        optimiser.zero_grad()
        torch.nn.functional.smooth_l1_loss(field.distance(batch), target, beta=side).backward()
        optimiser.step()
    optimiser.zero_grad()


def start_from_stereo(field: SurfaceField, views: Views, extent: Tensor, generator: Generator) -> float:
    """Give the field the shape that views in the region's local frame suggest. Returns that shape's resolution."""
    focus = torch.zeros_like(extent)
    maps = estimate_depths(views, focus, extent if views.has_masks else None, DEPTH_SAMPLES, generator)
    finest = 8 * float(extent.prod()) / (1.5 * views.cameras.pixel_width(focus)) ** 3
    centres, side = voxel_centres(extent, int(min(VOXELS, finest)))
    distance = torch.from_numpy(signed_distance(fuse(views, maps, centres))).to(extent.device) * side
    distil(field, distance, centres, side, generator)
    return side
