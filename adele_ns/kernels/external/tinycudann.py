"""Hash encoding by tiny-cuda-nn, on our table and in single precision: half is too coarse for a signed distance.

The library keeps its Jacobian to itself, so calls that involve one go to our kernels.
"""

import warnings
from functools import cache

import tinycudann
import torch
from torch import Tensor
from torch.nn.functional import pad

from adele_ns.kernels.backends import own_implementation
from adele_ns.kernels.hash_encoding import FEATURES, HashLayout

GRANULARITY = 256
"""Batches must be a multiple of this."""
MOST_VALUES = 2**31
"""The library indexes its output with 32 bits."""
_TOLERANCE = 0.05  # its scales are off by a few millionths, which is far less; a wrong entry is off by about 0.3


def _batch(rows: Tensor) -> Tensor:
    return pad(rows.detach(), (0, 0, 0, -len(rows) % GRANULARITY)).contiguous()


class Encoder:
    """The native module under `tinycudann.Encoding`, which takes a table per call. In fp32 it scales no loss."""

    def __init__(self, layout: HashLayout, device: torch.device) -> None:
        levels, coarsest = len(layout.scales), layout.scales[0] + 1
        config = {
            "otype": "HashGrid",
            "n_levels": levels,
            "n_features_per_level": FEATURES,
            "log2_hashmap_size": (max(layout.sizes) - 1).bit_length(),
            "base_resolution": round(coarsest),
            "per_level_scale": ((layout.scales[-1] + 1) / coarsest) ** (1 / max(levels - 1, 1)),
        }
        with torch.cuda.device(device):
            encoding = tinycudann.Encoding(3, config, dtype=torch.float32)
        self.native = encoding.native_tcnn_module
        # A context holds only what the points' gradients need, so one without them serves every backward pass.
        self.context, _ = self.native.fwd(torch.zeros(GRANULARITY, 3, device=device), encoding.params)

    def forward(self, points: Tensor, table: Tensor) -> Tensor:
        _, features = self.native.fwd(_batch(points.clamp(0, 1)), table.detach().contiguous().view(-1))
        return features[: len(points)].T.contiguous()

    def backward(self, points: Tensor, d_features: Tensor) -> Tensor:
        d_output = _batch(d_features.T)
        table = d_output.new_empty(self.native.n_params()).requires_grad_()  # like the output, it is never read
        _, d_table = self.native.bwd(self.context, _batch(points.clamp(0, 1)), table, d_output, d_output)
        return d_table.view(-1, FEATURES)


@cache
def encoder(layout: HashLayout, device: torch.device) -> Encoder | None:
    """None unless the library reads the same entries as we do.

    It derives each level's resolution from a power in fp32, which can round to the other side of a whole number.
    """
    candidate, generator = Encoder(layout, device), torch.Generator(device).manual_seed(0)
    if candidate.native.n_params() == layout.entries * FEATURES:
        points = torch.rand(GRANULARITY, 3, generator=generator, device=device)
        table = torch.rand(layout.entries, FEATURES, generator=generator, device=device)
        ours, _ = own_implementation("hash_encoding", device).forward(points, table, layout, False)
        if (candidate.forward(points, table) - ours).abs().max() < _TOLERANCE:
            return candidate
    warnings.warn("tinycudann lays one hash table out differently, so the default back end encodes it.", stacklevel=1)
    return None


def _suited(points: Tensor, values: Tensor, layout: HashLayout) -> Encoder | None:
    fits = points.dtype == values.dtype == torch.float32 and 0 < len(points) * layout.width < MOST_VALUES
    return encoder(layout, points.device) if fits else None


def forward(points: Tensor, table: Tensor, layout: HashLayout, with_jacobian: bool) -> tuple[Tensor, Tensor | None]:
    if not with_jacobian and (theirs := _suited(points, table, layout)):
        return theirs.forward(points, table), None
    return own_implementation("hash_encoding", table.device).forward(points, table, layout, with_jacobian)


def backward(points: Tensor, layout: HashLayout, d_features: Tensor, d_jacobian: Tensor | None) -> Tensor:
    if d_jacobian is None and (theirs := _suited(points, d_features, layout)):
        return theirs.backward(points, d_features)
    return own_implementation("hash_encoding", points.device).backward(points, layout, d_features, d_jacobian)
