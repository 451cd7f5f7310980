"""What lies beyond the region."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from adele_ns.networks.appearance import HARMONICS, Branch, harmonics
from adele_ns.networks.hash_grid import HashGrid
from adele_ns.settings import HashGridSettings

RADIUS = 2.0
"""Of the sphere that is painted, in the region's local frame."""


class Background(nn.Module):
    """A painted sphere whose colours change with the view direction. It has no density, so it cannot become a shell."""

    def __init__(self) -> None:
        super().__init__()
        self.grid = HashGrid(HashGridSettings(levels=4, log2_size=15, coarsest=8, finest=96, cell_pixels=0.0))
        self.network = Branch(self.grid.width, HARMONICS, width=32, layers=2, outputs=3)

    def forward(self, origins: Tensor, directions: Tensor) -> Tensor:
        """sRGB [N, 3] where rays [N, 3] leave the sphere, or come closest to it."""
        closest = origins - (origins * directions).sum(-1, keepdim=True) * directions
        onward = torch.sqrt((RADIUS**2 - closest.square().sum(-1, keepdim=True)).clamp(min=0))
        return self.network(self.grid(normalize(closest + onward * directions, dim=-1)), harmonics(directions.T)).T
