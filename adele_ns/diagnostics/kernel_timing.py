"""Times the CPU kernels against what a nerfstudio plugin would otherwise use, on the same cores and inputs."""

from __future__ import annotations

import timeit
from collections.abc import Callable
from dataclasses import dataclass

import torch
from nerfstudio.field_components.encodings import HashEncoding
from scipy.spatial import Delaunay

from adele_ns.kernels.delaunay import delaunay, hull_corners
from adele_ns.kernels.hash_encoding import FEATURES, HashLayout, encode

LEVELS, LOG2_SIZE, COARSEST, FINEST = 16, 19, 32, 2048
"""The paper's table."""


@dataclass(frozen=True)
class KernelTiming:
    kernel: str
    points: int
    seconds: float
    baseline: str
    baseline_seconds: float


def time_hash_encoding(count: int) -> KernelTiming:
    """Forward, and backward to the table, for uniformly random points."""
    generator = torch.Generator().manual_seed(0)
    points = torch.rand(count, 3, generator=generator)
    layout = HashLayout.geometric(LEVELS, LOG2_SIZE, COARSEST, FINEST)
    table = torch.rand(layout.entries, FEATURES, generator=generator).requires_grad_()
    theirs = HashEncoding(LEVELS, COARSEST, FINEST, LOG2_SIZE, FEATURES, implementation="torch")
    cotangent = torch.rand(layout.width, count, generator=generator)
    their_cotangent = cotangent.T.contiguous()
    return KernelTiming(
        "hash encoding",
        count,
        _best(lambda: torch.autograd.grad(encode(points, table, layout), table, cotangent)),
        "nerfstudio, PyTorch",
        _best(lambda: torch.autograd.grad(theirs(points), theirs.hash_table, their_cotangent)),
    )


def time_triangulation(count: int) -> KernelTiming:
    """From scratch, for uniformly random points and the corners that enclose them."""
    inside = 2 * torch.rand(count, 3, generator=torch.Generator().manual_seed(0)) - 1
    points = torch.cat([hull_corners(inside.device), inside])
    ours, theirs = _best(lambda: delaunay(points)), _best(lambda: Delaunay(points.numpy()))
    return KernelTiming("Delaunay", count, ours, "Qhull", theirs)


def _best(job: Callable[[], object]) -> float:
    """The fastest of three runs, which leaves out compilation."""
    return min(timeit.repeat(job, number=1, repeat=3))
