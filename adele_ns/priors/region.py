"""Finding the region of interest."""

import torch
from torch import Tensor

from adele_ns.errors import AdeleError
from adele_ns.geometry.cameras import Pinholes, meeting_point
from adele_ns.geometry.depths import Depths
from adele_ns.geometry.region import Region
from adele_ns.geometry.views import Views
from adele_ns.priors.hull import hull_bounds
from adele_ns.priors.stereo import estimate_depths

SCENE_SIDE = 1.5
"""Of a scene's cube, in median distances from the cameras to its centre."""
_NOTHING_SHARED = "The cameras share no view of anything. Check the poses and their axis convention."


def _framed_share(cameras: Pinholes, points: Tensor) -> Tensor:
    """[N] the share of the cameras that have each point [N, 3] in their picture."""
    return torch.cat([cameras.contain(*cameras.project(part)).float().mean(0) for part in points.split(4096)])


def find_focus(views: Views) -> Tensor:
    """[3] the point that the cameras look at: nearest to their axes, or amid the sparse points if those never meet."""
    cameras = views.cameras
    everyone = torch.arange(len(cameras), device=cameras.eyes.device)
    axes = torch.nn.functional.normalize(cameras.directions(everyone, cameras.sizes / 2), dim=-1)
    meeting = meeting_point(cameras.eyes.double().numpy(force=True), axes.double().numpy(force=True), damping=1e-6)
    candidates = [axes.new_tensor(meeting)]
    if views.points is not None and len(views.points):
        candidates.append(views.points.median(0).values)
    # Cameras that slide sideways look along parallel axes; they share the most some way ahead.
    baseline = (cameras.eyes - cameras.eyes.mean(0)).norm(dim=-1).max()
    candidates += [cameras.eyes.mean(0) + axes.mean(0) * baseline * ahead for ahead in (2, 4, 8)]
    shares = _framed_share(cameras, torch.stack(candidates))
    if baseline < 1e-6 * cameras.eyes.abs().max() or shares.max() * len(cameras) < max(1.5, 0.25 * len(cameras)):
        raise AdeleError(_NOTHING_SHARED)
    return candidates[int((shares >= 0.7 * shares.max()).byte().argmax())]


def _box(low: Tensor, high: Tensor) -> Region:
    half_sides = (high - low) / 2
    return Region((low + high) / 2, torch.eye(3, device=low.device), half_sides.clamp(min=0.1 * half_sides.max()))


def _shared_surfaces(views: Views, depths: Depths | None, focus: Tensor) -> Tensor:
    """Points [N, 3] of the surfaces that most cameras frame."""
    generator = torch.Generator(focus.device).manual_seed(0)
    _, points = (depths or estimate_depths(views, focus, None, 100_000, generator)).points()
    points = points[:: 1 + len(points) // 200_000]
    reach = (views.cameras.eyes - focus).norm(dim=-1).median()
    points = points[(points - focus).norm(dim=-1) < reach]
    if len(points) < 100:
        cause = "The depth maps show nothing that the cameras share" if depths else "The photos do not match each other"
        raise AdeleError(f"{cause} at the given poses. Check the poses and their axis convention.")
    shares = _framed_share(views.cameras, points)
    return points[shares >= 0.6 * shares.quantile(0.95)]


def find_region(views: Views, depths: Depths | None = None, scene: bool = False) -> Region:
    """The box around the subject, or the cube around a scene: from the silhouettes, the depths or coarse stereo."""
    focus = find_focus(views)
    if views.has_masks:
        return _box(*hull_bounds(views, focus, torch.eye(3, device=focus.device)))
    points = _shared_surfaces(views, depths, focus)
    if scene:
        centre = points.median(0).values
        half_side = SCENE_SIDE / 2 * (views.cameras.eyes - centre).norm(dim=-1).median()
        return _box(centre - half_side, centre + half_side)
    low, high = points.quantile(points.new_tensor([0.005, 0.995]), dim=0)
    margin = 0.06 * (high - low).max()
    return _box(low - margin, high + margin)
