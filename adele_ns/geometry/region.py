"""The box that is reconstructed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import torch
from torch import Tensor

from adele_ns.geometry.cameras import Pinholes

EDGES = [(a, b) for a, b in combinations(range(8), 2) if (a ^ b).bit_count() == 1]
"""Of a box, as pairs of its corners."""


@dataclass(frozen=True)
class Region:
    """An oriented box. In its local frame it is centred, axis-aligned, and its longest side spans [-1, 1]."""

    centre: Tensor
    """[3] in the world."""
    axes: Tensor
    """[3, 3] rotation whose columns are the box's axes in the world."""
    half_sides: Tensor
    """[3] in the world's units."""

    @property
    def scale(self) -> Tensor:
        """World units per local unit."""
        return self.half_sides.max()

    @property
    def extent(self) -> Tensor:
        """[3] half sides in the local frame."""
        return self.half_sides / self.scale

    def to_local(self, points: Tensor) -> Tensor:
        return (points - self.centre) @ self.axes / self.scale

    def to_world(self, points: Tensor) -> Tensor:
        return points * self.scale @ self.axes.T + self.centre

    def local_cameras(self, cameras: Pinholes) -> Pinholes:
        return replace(cameras, rotations=self.axes.T @ cameras.rotations, eyes=self.to_local(cameras.eyes))

    def corners(self) -> Tensor:
        """[8, 3] in the world."""
        sides = self.centre.new_tensor([-1.0, 1.0])
        return self.to_world(torch.cartesian_prod(sides, sides, sides) * self.extent)


def box_distance(points: Tensor, extent: Tensor) -> Tensor:
    """[...] how far points [..., 3] lie beyond the nearest wall of a centred box; negative inside."""
    return (points.abs() - extent).amax(-1)


def box_span(origins: Tensor, directions: Tensor, extent: Tensor) -> tuple[Tensor, Tensor]:
    """Where rays [N, 3] enter and leave a centred box, [N] each. A ray that misses it leaves before it enters."""
    inverse = 1 / torch.where(directions.abs() < 1e-9, 1e-9, directions)
    middle, half = -origins * inverse, extent * inverse.abs()
    return (middle - half).amax(-1).clamp(min=0), (middle + half).amin(-1)


def voxel_indices(shape: Sequence[int], extent: Tensor, points: Tensor) -> tuple[Tensor, ...]:
    """Three times [N]: where points [N, 3] lie in a volume that fills a centred box."""
    shares = (points / (2 * extent) + 0.5).clamp(0, 1 - 1e-6).unbind(1)
    return tuple((share * count).long().clamp(min=0) for share, count in zip(shares, shape, strict=True))


def voxel_values(volume: Tensor, extent: Tensor, points: Tensor) -> Tensor:
    """[N] the values at points [N, 3] of a volume [X, Y, Z] that fills a centred box."""
    return volume[voxel_indices(volume.shape, extent, points)]
