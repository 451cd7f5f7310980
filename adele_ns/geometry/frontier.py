"""Frontier points (Cipolla and Giblin 2000): where a plane through two cameras touches the subject from outside.

Both silhouettes touch that plane at the same point, so they tie the two poses together, however plain, shiny or far
round the subject is.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from adele_ns.geometry.cameras import Pinholes
from adele_ns.geometry.patches import square_offsets
from adele_ns.geometry.tracks import Tracks
from adele_ns.geometry.views import Views

_DIRECTIONS, _PARTNERS = 180, 48
_WIDEST = 1.0  # radians round the line between two cameras that the subject may span, to either side
_LEAST_SINE = 0.1  # between two rays, for their meeting point to mean something


@dataclass(frozen=True)
class Outlines:
    """The convex hulls of V silhouettes, by their outermost point in each of K directions. On the CPU."""

    corners: Tensor
    """[V, K, 2] pixels."""
    real: Tensor
    """[V, K] false where the silhouette is cut off by the picture's rim, or by pixels that are not usable."""

    @staticmethod
    def of(views: Views) -> "Outlines":
        corners, real = zip(*map(_hull, views.rgba, views.usable), strict=True)
        return Outlines(torch.stack(corners).cpu().double(), torch.stack(real).cpu())

    def frontier(self, cameras: Pinholes) -> Tracks:
        """Two tracks of two pixels for each pair of cameras whose line passes the subject by."""
        count = len(cameras)
        lags = torch.linspace(1, count // 2, min(count // 2, _PARTNERS // 2), device="cpu").round().long()
        firsts = torch.arange(count, device="cpu").repeat(len(lags))
        pairs = torch.stack([firsts, (firsts + lags.repeat_interleave(count)) % count])
        rays = normalize(pad(self.corners, (0, 1), value=1) @ cameras.unprojections().mT, dim=-1)
        along = normalize(cameras.eyes[pairs[1]] - cameras.eyes[pairs[0]], dim=-1)
        sideways = normalize(torch.linalg.cross(along, rays.mean(1)[pairs[0]]), dim=-1)
        x, y = (rays[pairs] @ torch.stack([torch.linalg.cross(sideways, along), sideways], -1)).unbind(-1)
        angles = torch.atan2(y, x)
        picks, views = torch.cat([angles.argmin(2), angles.argmax(2)], 1), pairs.repeat(1, 2)
        ends, eyes = rays[views, picks], cameras.eyes[views]
        across = torch.linalg.cross(ends[0], ends[1])
        sound = (angles.abs().amax((0, 2)) < _WIDEST).repeat(2) & self.real[views, picks].all(0)
        reaches = (torch.linalg.cross((eyes[1] - eyes[0])[None], ends.flip(0)) * across).sum(2) / across.square().sum(1)
        sound &= (across.norm(dim=1) > _LEAST_SINE) & (reaches > 0).all(0)
        points, views, picks = (eyes + reaches[..., None] * ends).mean(0)[sound], views[:, sound], picks[:, sound]
        owners = torch.arange(len(points), device="cpu").repeat(2)
        return Tracks(points, owners, views.flatten(), self.corners[views, picks].flatten(0, 1))


def _hull(rgba: Tensor, usable: Tensor) -> tuple[Tensor, Tensor]:
    inside = (rgba[..., 3] > 127) & usable
    rows = inside.any(1).nonzero()[:, 0]
    angles = torch.arange(_DIRECTIONS, device=rgba.device) * (2 * torch.pi / _DIRECTIONS)
    ways = torch.stack([angles.cos(), angles.sin()], 1)
    if not len(rows):
        return ways, torch.zeros_like(angles, dtype=torch.bool)
    lines = inside[rows].byte()
    ends = torch.stack([torch.cat([lines.argmax(1), lines.shape[1] - 1 - lines.flip(1).argmax(1)]), rows.repeat(2)], 1)
    outermost = ends[(ends.float() @ ways.T).argmax(0)]
    x, y = (outermost[:, None] + 2 * square_offsets(3, rgba.device).long() + 2).unbind(-1)
    return outermost + 0.5, pad(usable, (2, 2, 2, 2))[y, x].all(1)
