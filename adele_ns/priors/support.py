"""What the subject stands on. No camera sees under it, so silhouettes alone would leave a point there."""

from dataclasses import replace

import torch
from torch import Generator, Tensor
from torch.nn.functional import interpolate, max_pool2d, normalize

from adele_ns.geometry.region import Region
from adele_ns.geometry.views import Views
from adele_ns.priors.hull import CoarseHull, coarse_hull, hull_bounds, silhouette_blocks, slack
from adele_ns.priors.stereo import estimate_depths, farthest_views

_VIEWS, _SAMPLES, _TRIALS = 32, 40_000, 500
_THICKNESS = 0.015  # of a plane, in half sides of the subject's box
_LEAST_POINTS, _LEAST_SHARE = 300, 0.3
_TOUCHING = 0.1  # how far below the silhouettes' lowest point a plane may lie and still carry the subject


def _surroundings(views: Views, region: Region, generator: Generator) -> Tensor:
    """Points [N, 3] that stereo finds just outside the silhouettes, in the region's local frame."""
    views = views[farthest_views(views.cameras, _VIEWS)]
    subject = views.rgba[..., 3] > 0
    block = max(1, round(float(subject.sum((1, 2)).median().sqrt()) / 12))
    near = max_pool2d(max_pool2d(subject.float(), block, ceil_mode=True), 9, 1, 4)
    near = interpolate(near[None], subject.shape[1:])[0] > 0
    rgba = torch.cat([views.rgba[..., :3], 255 * (near & ~subject).byte()[..., None]], -1)
    around = replace(views, cameras=region.local_cameras(views.cameras), rgba=rgba, points=None)
    return estimate_depths(around, 0 * region.extent, 0 * region.extent + 2, _SAMPLES, generator).points()[1]


def _dominant_plane(points: Tensor, generator: Generator) -> tuple[Tensor, Tensor] | None:
    """By RANSAC and least squares: its normal [3] and a point [3] on it."""
    if len(points) < _LEAST_POINTS:
        return None
    a, b, c = points[torch.randint(len(points), (3, _TRIALS), generator=generator, device=points.device)]
    normals = normalize(torch.linalg.cross(b - a, c - a), dim=-1)
    counts = ((points @ normals.T - (a * normals).sum(1)).abs() < _THICKNESS).sum(0) * normals.any(1)
    normal, middle = normals[counts.argmax()], a[counts.argmax()]
    for _ in range(3):
        inliers = points[((points - middle) @ normal).abs() < _THICKNESS]
        middle = inliers.mean(0)
        normal = torch.linalg.eigh((inliers - middle).T @ (inliers - middle)).eigenvectors[:, 0]
    return (normal, middle) if len(inliers) >= max(_LEAST_POINTS, _LEAST_SHARE * len(points)) else None


def _resting_height(views: Views, hull: CoarseHull, up: Tensor) -> Tensor:
    """The greatest height at which the hull can be cut and still fill the silhouettes."""
    heights, lowest = up @ hull.points, []
    for view in farthest_views(views.cameras, _VIEWS).tolist():
        shares, blocks = silhouette_blocks(views, view, hull.points, hull.blur)
        tops = torch.full_like(shares, torch.inf).scatter_reduce(0, blocks, heights, "amax", include_self=False)
        lowest.append(tops.masked_fill(shares < 0.5, torch.inf).kthvalue(3).values)
    return torch.stack(lowest).clamp(max=heights.max()).quantile(0.15) - hull.side


def on_support(views: Views, region: Region) -> Region | None:
    """The box around the subject whose floor is its support; None if cameras see it from below.

    The support is the plane that stereo finds around the subject. A plain one is taken to be level, with z up.
    """
    generator, eyes = Generator(region.centre.device).manual_seed(0), views.cameras.eyes
    up, point = region.centre.new_tensor([0, 0, 1]), None
    if plane := _dominant_plane(_surroundings(views, region, generator), generator):
        normal, point = region.axes @ plane[0], region.to_world(plane[1])
        up = normal * ((eyes - point) @ normal).median().sign()
    height = _resting_height(views, coarse_hull(views, region.centre, slack(views)), up)
    if point is not None and point @ up > height - _TOUCHING * region.scale:  # higher if masks include shadows
        height = point @ up
    if (eyes @ up < height).float().mean() > 0.05:
        return None
    across = normalize(torch.linalg.cross(up, region.axes[:, (up @ region.axes).abs().argmin()]), dim=0)
    axes = torch.stack([across, torch.linalg.cross(up, across), up], 1)
    low, high = hull_bounds(views, region.centre, axes, float(height))
    low[2] = height
    return Region(axes @ (low + high) / 2, axes, (high - low) / 2)
