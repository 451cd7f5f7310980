"""The signed distance network."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from adele_ns.networks.base import BaseDistance
from adele_ns.networks.hash_grid import HashGrid
from adele_ns.settings import FieldSettings

BETA = 100.0
START_RADIUS = 0.5


class _Softplus(torch.autograd.Function):
    """Softplus and its slope, as x - log(sigmoid(x)): on a CPU, ten times as fast as PyTorch's own."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor) -> tuple[Tensor, Tensor]:
        inputs = inputs.clamp(min=-20)  # any lower adds nothing but denormal numbers, which are slow
        slopes = inputs.sigmoid()
        ctx.save_for_backward(slopes)
        ctx.set_materialize_grads(False)
        return inputs.sub_(slopes.log()), slopes

    @staticmethod
    def backward(ctx: Any, d_values: Tensor | None, d_slopes: Tensor | None) -> Tensor | None:
        (slopes,) = ctx.saved_tensors
        if d_slopes is None:
            return None if d_values is None else d_values * slopes
        d_inputs = (1 - slopes).mul_(d_slopes)
        return (d_inputs if d_values is None else d_inputs.add_(d_values)).mul_(slopes)


class DistanceNetwork(nn.Module):
    """A hash grid joined with the position, one hidden layer, and the distance with any appearance features.

    With a base, the network's distance is a residual on top of it.
    """

    def __init__(self, settings: FieldSettings, features: int) -> None:
        super().__init__()
        self.grid = HashGrid(settings.shape_grid)
        self.hidden = nn.Linear(3 + self.grid.width, settings.shape_width)
        self.output = nn.Linear(settings.shape_width, 1 + features)
        self.base = BaseDistance(settings.base_resolution) if settings.base_resolution else None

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

    @torch.no_grad()
    def start_from_base(self, distance: Callable[[Tensor], Tensor]) -> None:
        """Put a distance function into the base, if there is one, and make the residual zero."""
        if self.base:
            self.base.fill(distance)
            self.hidden.weight[:, :3] = 0
            self.output.weight[0, ::2] *= -1
            self.output.bias[0] = -self.output.weight[0].sum() * math.log(2) / BETA

    def _hidden(self, points: Tensor, encoded: Tensor) -> tuple[Tensor, Tensor]:
        """The outputs, and the slopes of the hidden units."""
        weight, bias = BETA * self.hidden.weight, BETA * self.hidden.bias
        inputs = torch.addmm(bias[:, None], weight[:, :3], points.T).addmm_(weight[:, 3:] * self.grid.gains, encoded)
        hidden, slopes = _Softplus.apply(inputs)
        return torch.addmm(self.output.bias[:, None], self.output.weight / BETA, hidden), slopes

    def forward(self, points: Tensor) -> Tensor:
        """[1 + features, N] for points [N, 3]."""
        outputs = self._hidden(points, self.grid(points))[0]
        if self.base:
            outputs[0] += self.base(points)
        return outputs

    def with_gradient(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """The outputs, and the distance's gradient [N, 3] by the chain rule."""
        encoded, jacobian = self.grid.with_jacobian(points)
        outputs, slopes = self._hidden(points, encoded)
        weight = self.hidden.weight.T * self.output.weight[0]
        through_grid = (jacobian * (weight[3:] * self.grid.gains[:, None] / 2 @ slopes)).sum(1)
        gradient = weight[:3] @ slopes + through_grid
        if self.base:
            distance, slope = self.base.with_gradient(points)
            outputs[0] += distance
            gradient = gradient + slope
        return outputs, gradient.T
