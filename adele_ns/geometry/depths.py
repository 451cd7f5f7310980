"""Depth maps, as the core takes them."""

from dataclasses import dataclass

import torch
from torch import Tensor

from adele_ns.geometry.cameras import Pinholes


@dataclass(frozen=True)
class Depths:
    """What some cameras know of the scene's depth, padded at the right and bottom to one size."""

    cameras: Pinholes
    maps: Tensor
    """[V, H, W] along z; 0 where unknown."""

    def points(self) -> tuple[Tensor, Tensor]:
        """The views [N] and places [N, 3] of the known depths."""
        views, y, x = self.maps.nonzero().unbind(1)
        directions = self.cameras.directions(views, torch.stack([x, y], 1) + 0.5)
        return views, self.cameras.eyes[views] + directions * self.maps[views, y, x, None]
