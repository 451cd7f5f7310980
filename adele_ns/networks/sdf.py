"""The signed distance network."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from adele_ns.networks.hash_grid import HashGrid
from adele_ns.settings import HashGridSettings

BETA = 100.0
START_RADIUS = 0.5
# Below this a unit's output is under 1e-8. Going further would only make denormal numbers, which are slow.
_LEAST_INPUT = -15 / BETA


class DistanceNetwork(nn.Module):
    """A hash grid joined with the position, one hidden layer, and the distance with any appearance features."""

    def __init__(self, grid: HashGridSettings, width: int, features: int) -> None:
        super().__init__()
        self.grid = HashGrid(grid)
        self.hidden = nn.Linear(3 + self.grid.width, width)
        self.output = nn.Linear(width, 1 + features)

    @torch.no_grad()
    def make_sphere(self) -> None:
        """Spread the units' directions evenly: the mean of max(0, u . x) over all unit u is |x| / 4."""
        width = self.hidden.out_features
        index = torch.arange(width, device=self.hidden.weight.device) + 0.5
        z, angle = 1 - 2 * index / width, index * math.pi * (3 - math.sqrt(5))
        ring = (1 - z**2).sqrt()
        self.hidden.weight[:, :3] = torch.stack([ring * angle.cos(), ring * angle.sin(), z], 1)
        self.hidden.bias.zero_()
        self.output.weight[0], self.output.bias[0] = 4 / width, -START_RADIUS

    def _hidden_input(self, points: Tensor, encoded: Tensor) -> Tensor:
        weight = self.hidden.weight
        positional = torch.addmm(self.hidden.bias[:, None], weight[:, :3], points.T)
        return positional.addmm_(weight[:, 3:] * self.grid.gains, encoded).clamp_min_(_LEAST_INPUT)

    def _output(self, hidden_input: Tensor) -> Tensor:
        return torch.addmm(self.output.bias[:, None], self.output.weight, softplus(hidden_input, BETA))

    def forward(self, points: Tensor) -> Tensor:
        """[1 + features, N] for points [N, 3]."""
        return self._output(self._hidden_input(points, self.grid(points)))

    def with_gradient(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """The outputs, and the distance's gradient [N, 3] by the chain rule."""
        encoded, jacobian = self.grid.with_jacobian(points)
        hidden_input = self._hidden_input(points, encoded)
        weight = self.hidden.weight.T * self.output.weight[0]
        slopes = torch.sigmoid(BETA * hidden_input)
        through_grid = (jacobian * (weight[3:] * self.grid.gains[:, None] / 2 @ slopes)).sum(1)
        return self._output(hidden_input), (weight[:3] @ slopes + through_grid).T
