"""The field that both renderers share."""

import torch
from torch import Tensor, nn

from adele_ns.networks.appearance import Appearance
from adele_ns.networks.hash_grid import HashGrid
from adele_ns.networks.sdf import DistanceNetwork
from adele_ns.settings import FieldSettings

FEATURES = 12
"""Appearance features that the distance network returns when appearance has no grid of its own."""
CHUNK = 16384
"""Points evaluated at a time in long sweeps: few enough to stay in a CPU's cache."""


def chunk_size(device: torch.device) -> int:
    return CHUNK if device.type == "cpu" else 64 * CHUNK


class SurfaceField(nn.Module):
    """Signed distance (negative inside) and colour at points [N, 3] of the region's local frame."""

    def __init__(self, settings: FieldSettings) -> None:
        super().__init__()
        self.colour_grid = HashGrid(settings.colour_grid) if settings.colour_grid else None
        self.shape = DistanceNetwork(settings, 0 if self.colour_grid else FEATURES)
        features = self.colour_grid.width if self.colour_grid else FEATURES
        self.appearance = Appearance(features, settings)
        self.log_sharpness = nn.Parameter(torch.tensor(3.0))

    @property
    def sharpness(self) -> Tensor:
        """How quickly opacity rises across the surface, per unit length."""
        return self.log_sharpness.exp()

    def distance(self, points: Tensor) -> Tensor:
        """[N]."""
        return self.shape(points)[0]

    @torch.no_grad()
    def sweep(self, points: Tensor) -> Tensor:
        """`distance` for very many points, without gradients."""
        return torch.cat([self.distance(chunk) for chunk in points.split(chunk_size(points.device))])

    def distance_and_gradient(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """[N] and [N, 3]."""
        outputs, gradient = self.shape.with_gradient(points)
        return outputs[0], gradient

    def features(self, points: Tensor) -> Tensor:
        """[N, C] what `colour` needs to know of a place."""
        if self.colour_grid is None:
            return self.shape(points)[1:].T
        return (self.colour_grid(points) * self.colour_grid.gains[:, None]).T

    def colour(self, features: Tensor, directions: Tensor, normals: Tensor, codes: Tensor | None = None) -> Tensor:
        """sRGB [K * N, 3] from features [K * N, C] of K samples on each of N rays, sample by sample.

        Directions, away from the eye, and normals are unit [N, 3]. Codes [N, E] default to the mean photo's.
        """
        return self.appearance(features.T, directions.T.contiguous(), normals.T.contiguous(), codes).T
