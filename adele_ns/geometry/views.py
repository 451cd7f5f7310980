"""Posed photos, as the core takes them."""

from __future__ import annotations

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from adele_ns.geometry.cameras import Pinholes


@dataclass(frozen=True)
class Views:
    """Undistorted photos, padded at the right and bottom to one size."""

    cameras: Pinholes
    rgba: Tensor
    """[V, H, W, 4] uint8 sRGB, not premultiplied. Alpha is the silhouette, and 255 everywhere without masks."""
    usable: Tensor
    """[V, H, W] bool: false on padding, outside the lens's picture and on pixels that the user excluded."""
    has_masks: bool
    points: Tensor | None = None
    """[N, 3] sparse points on the scene's surfaces, where the capture has them."""

    def __len__(self) -> int:
        return len(self.cameras)

    def to(self, device: torch.device | str) -> Views:
        points = None if self.points is None else self.points.to(device)
        return replace(
            self,
            cameras=self.cameras.to(device),
            rgba=self.rgba.to(device),
            usable=self.usable.to(device),
            points=points,
        )
