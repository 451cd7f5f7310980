"""Rasterisation by listing every pixel of every triangle's bounding box."""

import torch
from torch import Tensor

from adele_ns.geometry.mesh import Mesh
from adele_ns.kernels.raster import Outline

NOTHING = torch.iinfo(torch.int64).max
"""The key of a pixel that sees no triangle."""


def _corners(mesh: Mesh, projection: Tensor) -> Tensor:
    """[F, 3, 3] depth * (u - 0.5, v - 0.5, 1) of each triangle's corners: pixel centres become whole numbers."""
    scaled = (mesh.vertices.detach() @ projection[:, :3].T + projection[:, 3]).double()
    scaled[:, :2] -= 0.5 * scaled[:, 2:]
    return scaled[mesh.faces]


def _edge_functions(corners: Tensor) -> tuple[Tensor, Tensor]:
    """Linear functions [F, 3, 3] of (x, y, 1) that are positive inside front faces, and volumes [F], likewise."""
    edges = torch.linalg.cross(corners.roll(1, 1), corners.roll(-1, 1))
    return edges, (edges[:, 0] * corners[:, 0]).sum(1)


def _enumerate(counts: Tensor) -> tuple[Tensor, Tensor]:
    """Each index repeated by its count, and 0, 1, ... within each."""
    owners = torch.repeat_interleave(counts)
    return owners, torch.arange(len(owners), device=counts.device) - (counts.cumsum(0) - counts)[owners]


def _ranked(value: Tensor, payload: Tensor) -> Tensor:
    """Integers that sort by a non-negative float and carry a payload in their low half."""
    return value.float().view(torch.int32).long() << 32 | payload


def rasterise(mesh: Mesh, projections: Tensor, height: int, width: int) -> tuple[Tensor, Tensor]:
    nearest = torch.full((len(projections), height * width), NOTHING, device=projections.device)
    for view, projection in enumerate(projections):
        corners = _corners(mesh, projection)
        edges, volumes = _edge_functions(corners)
        ahead, size = corners[..., 2] > 0, corners.new_tensor([width, height])
        pixels, whole = corners[..., :2] / corners[..., 2:], ahead.all(1, keepdim=True)
        low = torch.where(whole, pixels.amin(1).ceil(), 0).clamp(min=0).minimum(size).long()
        high = torch.where(whole, pixels.amax(1).floor() + 1, size).clamp(min=0).minimum(size).long()
        sides = high - low
        face, rank = _enumerate(sides.prod(1) * (volumes > 0) * ahead.any(1))
        x, y = low[face, 0] + rank % sides[face, 0], low[face, 1] + rank // sides[face, 0]
        weights = edges[face, :, 0] * x[:, None] + edges[face, :, 1] * y[:, None] + edges[face, :, 2]
        keys = torch.where((weights >= 0).all(1), _ranked(volumes[face] / weights.sum(1), face), NOTHING)
        nearest[view].scatter_reduce_(0, y * width + x, keys, "amin")
    return unpack(nearest.view(-1, height, width))


def unpack(nearest: Tensor) -> tuple[Tensor, Tensor]:
    """The faces and depths in keys that rank faces by depth."""
    return nearest.int(), torch.where(nearest == NOTHING, torch.inf, (nearest >> 32).int().view(torch.float32))


def trace_outline(mesh: Mesh, projections: Tensor, gaps: Tensor, depth: Tensor) -> Outline:
    corners = torch.stack([_corners(mesh, projection) for projection in projections])
    front = _edge_functions(corners.flatten(0, 1))[1].view(corners.shape[:2]) > 0
    front &= (corners[..., 2] > 0).all(-1)
    rim = front.new_zeros(len(projections), len(mesh.vertices))
    view, face = (~front).nonzero().unbind(1)
    rim[view[:, None], mesh.faces[face]] = True
    view, face, k = (front[..., None] & rim[:, mesh.faces] & rim[:, mesh.faces].roll(-1, -1)).nonzero().unbind(1)
    ends = corners[view, face, torch.stack([k, (k + 1) % 3])]
    ends = torch.cat([ends[..., :2], torch.ones_like(ends[..., 2:])], -1) / ends[..., 2:]
    return outline_of_edges(view, face, ends, gaps, depth)


def outline_of_edges(views: Tensor, faces: Tensor, ends: Tensor, gaps: Tensor, depth: Tensor) -> Outline:
    """From the candidate edges' views [E], faces [E] and ends [2, E, 3] as (x, y, 1 / depth)."""
    _, height, width = depth.shape
    steps, limits, found = (1, width), (width, height), []
    for along, across in (0, 1), (1, 0):  # between pixels of a row, then of a column
        first, last = (bound.ceil().clamp(0, limits[across]).long() for bound in ends[..., across].aminmax(dim=0))
        edge, rank = _enumerate(last - first)
        view, line, start, span = views[edge], first[edge] + rank, ends[0, edge], (ends[1] - ends[0])[edge]
        point = start + span * ((line - start[:, across]) / span[:, across])[:, None]
        before = point[:, along].floor()
        in_image = (before >= 0) & (before < limits[along] - 1)
        pixel = (view * (height * width) + line * steps[across] + before.long() * steps[along]) * in_image
        forward = (span[:, across] < 0) == (along == 0)  # whether the outside lies towards higher indices
        inner, outer = pixel + ~forward * steps[along], pixel + forward * steps[along]
        fraction = torch.where(forward, point[:, along] - before, before + 1 - point[:, along]).float()
        z = (1 / point[:, 2]).float()
        seen = in_image & (depth.flatten()[inner] < z * gaps[view]) & (depth.flatten()[outer] > z * gaps[view])
        keys = torch.where(seen, _ranked(fraction, torch.arange(len(z), device=z.device)), -1)
        pairs, slot = torch.unique(pixel, return_inverse=True)
        outermost = torch.full_like(pairs, -1).scatter_reduce(0, slot, keys, "amax")
        winners = outermost[outermost >= 0].int()
        found.append([part[winners] for part in (inner, outer, fraction, z, faces[edge])])
    return Outline(*(torch.cat(parts) for parts in zip(*found, strict=True)))
