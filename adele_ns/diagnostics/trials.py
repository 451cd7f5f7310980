"""Every back end that can run here, held against the reference."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from adele_ns.diagnostics.workloads import Sizes, Workload, workloads
from adele_ns.kernels.backends import in_use, obstacle, offering, using
from adele_ns.utils.timing import median_seconds

MOST_DIFFERING = 0.01
"""The share of values that may differ. Rounding moves a few across a cell's or a triangle's edge."""


@dataclass(frozen=True)
class Trial:
    workload: str
    backend: str
    fault: str | None
    seconds: float | None


def _fault(found: Sequence[Tensor], expected: Sequence[Tensor], tolerance: float) -> str | None:
    for ours, theirs in zip(found, expected, strict=True):
        if ours.shape != theirs.shape:
            return f"a result has the shape {list(ours.shape)} instead of {list(theirs.shape)}"
        if not ours.isfinite().all():
            return "a result is not finite"
        ours, theirs = ours.detach().float(), theirs.detach().float()
        count = theirs.count_nonzero()
        differing = ((ours - theirs).abs() > tolerance * theirs.abs().sum() / count).sum() / count
        if not differing <= MOST_DIFFERING:
            return f"{differing:.1%} of the values differ from the reference's"
    return None


def _trials(workload: Workload, device: torch.device, timed: bool, unnamed: bool) -> Iterator[Trial]:
    with using("reference"):
        expected = workload.comparable(workload.run())
        seconds = median_seconds(workload.run, device) if timed else None
    yield Trial(workload.name, "reference", None, seconds)
    for backend in reversed(offering(workload.kernel)):
        left_out = backend.external and not unnamed and backend is not in_use(workload.kernel, device)
        if left_out or backend.name == "reference" or obstacle(backend, workload.kernel, device):
            continue
        try:
            with using(backend):
                fault = _fault(workload.comparable(workload.run()), expected, workload.tolerance)
                seconds = median_seconds(workload.run, device) if timed else None
        except Exception as error:  # reporting what a back end raises is the point
            fault, seconds = f"{type(error).__name__}: {error}", None
        yield Trial(workload.name, backend.name, fault, seconds)


def trials(sizes: Sizes, device: torch.device, timed: bool = False, unnamed: bool = True) -> Iterator[Trial]:
    """Each workload on the reference, and then on the others; with `unnamed`, on all optional libraries too."""
    for workload in workloads(sizes, device):
        yield from _trials(workload, device, timed, unnamed)
