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
    masks_are_estimated: bool = False
    """Whether a network drew the silhouettes. They are then a pixel or two off, and may lack thin parts."""

    def __len__(self) -> int:
        return len(self.cameras)

    def __getitem__(self, views: Tensor) -> Views:
        """Those that a mask [V] or ascending indices name. All of them are not copied."""
        if len(cameras := self.cameras[views]) == len(self):
            return self
        return replace(self, cameras=cameras, rgba=self.rgba[views], usable=self.usable[views])

    def to(self, device: torch.device | str) -> Views:
        points = None if self.points is None else self.points.to(device)
        return replace(
            self,
            cameras=self.cameras.to(device),
            rgba=self.rgba.to(device),
            usable=self.usable.to(device),
            points=points,
        )


@dataclass(frozen=True)
class ViewBatch:
    """B training views, or crops of them, from which several steps draw their pixels."""

    serial: int
    """Its place among the run's batches. The mesh is rasterised anew when this changes."""
    indices: Tensor
    """[B] among the training views."""
    rgba: Tensor
    """[B, H, W, 4] as in `Views`."""
    usable: Tensor
    """[B, H, W]."""
    corners: Tensor
    """[B, 2] the column and row of its view at which each picture starts."""

    @staticmethod
    def of(views: Views, indices: Tensor, serial: int = 0) -> ViewBatch:
        rgba, usable = (part.index_select(0, indices) for part in (views.rgba, views.usable))
        return ViewBatch(serial, indices, rgba, usable, indices.new_zeros(len(indices), 2))

    def cropped(self, left: int, top: int, width: int, height: int) -> ViewBatch:
        rgba, usable = (part[:, top : top + height, left : left + width].clone() for part in (self.rgba, self.usable))
        return replace(self, rgba=rgba, usable=usable, corners=self.corners + self.corners.new_tensor([left, top]))

    def pixels(self, places: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """At flat indices [N]: the pictures [N], the pixel centres [N, 2] in their whole views, and RGBA in 0..1."""
        _, height, width = self.usable.shape
        slots, within = places // (height * width), places % (height * width)
        centres = torch.stack([within % width, within // width], 1) + self.corners.index_select(0, slots) + 0.5
        return slots, centres, self.rgba.reshape(-1, 4).index_select(0, places) / 255
