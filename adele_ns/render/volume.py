"""Volumetric rendering of a signed distance field, as in NeuS (Wang et al. 2021).

A segment whose ends have distances f0 and f1 has opacity a = max(0, 1 - S(s f1) / S(s f0)), with S the logistic
function and s the sharpness. Sample i weighs a_i (1 - a_1) ... (1 - a_(i-1)).
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid, normalize

from adele_ns.geometry.region import box_span
from adele_ns.networks.field import SurfaceField

_REACH = 5.0  # beyond this many 1 / sharpness from the surface, opacity no longer changes
_LEAST_WEIGHT = 1e-3  # lighter samples are not coloured


class VolumeRender(NamedTuple):
    rgb: Tensor
    """[N, 3] premultiplied by the accumulation."""
    accumulation: Tensor
    """[N]."""
    depth: Tensor
    """[N] along the ray, premultiplied."""
    normals: Tensor
    """[N, 3] premultiplied."""
    gradients: Tensor
    """[samples, 3] of the field."""


def occupancy(field: SurfaceField, resolution: int) -> Tensor:
    """[R, R, R] int8 over [-1, 1]^3: 0 in empty cells, 1 near the surface, 2 deep inside."""
    axis = (torch.arange(resolution, device=field.log_sharpness.device).to(field.log_sharpness) + 0.5) * (
        2 / resolution
    ) - 1
    distance = field.sweep(torch.cartesian_prod(axis, axis, axis)).view(resolution, resolution, resolution)
    reach = _REACH / field.sharpness.detach() + math.sqrt(3) / resolution
    return (distance < reach).to(torch.int8) + (distance < -reach)


def segment_log_transparency(start: Tensor, end: Tensor, sharpness: Tensor) -> Tensor:
    """log(1 - opacity) of segments whose ends have the given distances: opacity is max(0, 1 - S(s f1) / S(s f0))."""
    return (logsigmoid(sharpness * end) - logsigmoid(sharpness * start)).clamp(max=0)


@torch.no_grad()
def _samples(
    cells: Tensor, extent: Tensor, origins: Tensor, directions: Tensor, step: float, phases: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The ray, the rank within it and the distance of each sample near the surface and not behind deep solid."""
    near, far = box_span(origins, directions, extent)
    count = math.ceil(float((far - near).max().clamp(min=step)) / step)
    along = (near + phases * step)[:, None] + torch.arange(count, device=near.device) * step
    index = torch.zeros_like(along)
    for axis in range(3):
        coordinate = torch.addcmul(origins[:, axis, None] + 1, along, directions[:, axis, None]).mul_(len(cells) / 2)
        index = coordinate.floor_().clamp_(0, len(cells) - 1).add_(index, alpha=len(cells))
    states = cells.flatten().index_select(0, index.flatten().int()).view_as(along) * (along < far[:, None])
    deep = states == 2
    wanted = (states > 0) & (deep.cumsum(1, dtype=torch.int16) <= deep)
    rays, steps = wanted.nonzero().unbind(1)
    counts = wanted.sum(1)
    return rays, torch.arange(len(rays), device=rays.device) - (counts.cumsum(0) - counts)[rays], along[rays, steps]


def render_volume(
    field: SurfaceField,
    cells: Tensor,
    extent: Tensor,
    origins: Tensor,
    directions: Tensor,
    samples: int,
    phases: Tensor,
    codes: Tensor | None = None,
) -> VolumeRender:
    """Render rays [N, 3] through the region, with `samples` along its diagonal, shifted by phases [N] in 0..1."""
    step = 2 * float(extent.norm()) / samples
    rays, ranks, along = _samples(cells, extent, origins, directions, step, phases)
    heading = directions.index_select(0, rays)
    points = origins.index_select(0, rays) + along[:, None] * heading
    distance, gradients = field.distance_and_gradient(points)
    change = (gradients * heading).sum(-1) * (step / 2)
    # Where the region's wall cuts the solid, a ray meets all the opacity up to its first sample at once.
    start = torch.where(ranks == 0, 1.0, distance - change)
    log_clear = segment_log_transparency(start, distance + change, field.sharpness)
    table = log_clear.new_zeros(len(origins), int(ranks.max()) + 1 if len(ranks) else 1)
    through = table.index_put((rays, ranks), log_clear).cumsum(1)
    after = through.flatten().index_select(0, rays * table.shape[1] + ranks)
    weights = (after - log_clear).exp() - after.exp()

    lit = (weights > _LEAST_WEIGHT).nonzero()[:, 0]
    normals = normalize(gradients.index_select(0, lit), dim=-1)
    codes = None if codes is None else codes.index_select(0, rays[lit])
    colours = field.colour(field.features(points.index_select(0, lit)), heading.index_select(0, lit), normals, codes)
    parts = torch.cat([colours, along[lit, None], normals], 1) * weights.index_select(0, lit)[:, None]
    sums = parts.new_zeros(len(origins), 7).index_add(0, rays[lit], parts)
    return VolumeRender(sums[:, :3], 1 - through[:, -1].exp(), sums[:, 3], sums[:, 4:], gradients)
