"""A coarse signed distance that is set once and never trained."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from adele_ns.kernels.hash_encoding import FEATURES, HashLayout, encode, encode_with_jacobian


class BaseDistance(nn.Module):
    """Trilinear between nodes that span [-1, 1]^3: the first feature of a hash encoding's one dense level."""

    table: Tensor

    def __init__(self, resolution: int) -> None:
        super().__init__()
        self.resolution = resolution
        # The encoding puts its first node half a cell outside the unit cube, so there is one more.
        self.layout = HashLayout((resolution,), (resolution + 1,), ((resolution + 1) ** 3,), (0,))
        self.stretch = (resolution - 1) / (2 * resolution)
        self.register_buffer("table", torch.zeros(self.layout.entries, FEATURES))

    def fill(self, distance: Callable[[Tensor], Tensor]) -> None:
        axis = (
            (torch.arange(self.resolution + 1, device=self.table.device) - 0.5) / self.resolution - 0.5
        ) / self.stretch
        self.table[:, 0] = distance(torch.cartesian_prod(axis, axis, axis).flip(1))

    def _in_unit_cube(self, points: Tensor) -> Tensor:
        return points.clamp(-1, 1) * self.stretch + 0.5

    def forward(self, points: Tensor) -> Tensor:
        """[N] for points [N, 3]."""
        return encode(self._in_unit_cube(points), self.table, self.layout)[0]

    def with_gradient(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """[N] and [3, N]."""
        values, jacobian = encode_with_jacobian(self._in_unit_cube(points), self.table, self.layout)
        return values[0], jacobian[:, 0] * self.stretch
