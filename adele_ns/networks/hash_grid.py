"""A learned hash encoding of the region's local frame."""

import torch
from torch import Tensor, nn

from adele_ns.kernels.hash_encoding import FEATURES, HashLayout, encode, encode_with_jacobian
from adele_ns.settings import HashGridSettings


class HashGrid(nn.Module):
    """Encodes points [N, 3] in [-1, 1]^3. The table is empty until `allocate` sizes it to the photos."""

    gains: Tensor

    def __init__(self, settings: HashGridSettings) -> None:
        super().__init__()
        self.settings, self.width = settings, settings.levels * FEATURES
        self.table = nn.Parameter(torch.empty(0, FEATURES))
        self.register_buffer("gains", torch.ones(self.width))

    def allocate(self, pixel_width: float) -> None:
        settings = self.settings
        finest = max(settings.coarsest, round(2 / max(settings.cell_pixels * pixel_width, 2 / settings.finest)))
        self.layout = HashLayout.geometric(settings.levels, settings.log2_size, settings.coarsest, finest)
        self.table.data = self.table.new_zeros(self.layout.entries, FEATURES)
        scales = self.gains.new_tensor(self.layout.scales).repeat_interleave(FEATURES)
        self.gains = (scales[0] / scales) ** settings.falloff

    def forward(self, points: Tensor) -> Tensor:
        """Features [width, N], before `gains`: folding those into the next layer's weights is cheaper."""
        return encode(points * 0.5 + 0.5, self.table, self.layout)

    def with_jacobian(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """The features, and their derivatives [3, width, N] per two units of length."""
        return encode_with_jacobian(points * 0.5 + 0.5, self.table, self.layout)
