"""Times the CPU kernels against what a nerfstudio plugin would otherwise use, on the same cores."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from nerfstudio.field_components.encodings import HashEncoding
from scipy.spatial import Delaunay

from adele_ns.diagnostics.workloads import COARSEST, FINEST, LEVELS, REALISTIC, hash_encodings, uniform
from adele_ns.kernels.delaunay import delaunay, hull_corners
from adele_ns.kernels.hash_encoding import FEATURES
from adele_ns.utils.timing import seconds_taken

CPU = torch.device("cpu")


def kernel_timings(count: int) -> Iterator[dict[str, Any]]:
    """For uniformly random points: hash encoding, forward and backward to the table, and Delaunay from scratch."""

    def timing(kernel: str, ours: Callable[[], object], baseline: str, theirs: Callable[[], object]) -> dict[str, Any]:
        # The best of three leaves out compilation.
        seconds, slower = (min(seconds_taken(job, CPU) for _ in range(3)) for job in (ours, theirs))
        return {"kernel": kernel, "points": count, "seconds": seconds, "baseline": baseline, "baseline_seconds": slower}

    points, cotangent = uniform(count, 3, device=CPU), uniform(count, LEVELS * FEATURES, device=CPU)
    stock = HashEncoding(LEVELS, COARSEST, FINEST, REALISTIC.log2_table, FEATURES, implementation="torch")
    yield timing(
        "hash encoding",
        next(hash_encodings(count, REALISTIC.log2_table, CPU)).run,
        "nerfstudio, PyTorch",
        lambda: torch.autograd.grad(stock(points), stock.hash_table, cotangent),
    )
    enclosed = torch.cat([hull_corners(CPU), 2 * points - 1])
    yield timing("Delaunay", lambda: delaunay(enclosed), "Qhull", lambda: Delaunay(enclosed.numpy()))
