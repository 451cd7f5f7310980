"""Wall-clock time of work that a GPU finishes later than it is asked for."""

from collections.abc import Callable
from statistics import median
from time import perf_counter

import torch

_MOST_RUNS, _MOST_SECONDS = 30, 0.3


def seconds_taken(job: Callable[[], object], device: torch.device) -> float:
    def now() -> float:
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        return perf_counter()

    begun = now()
    job()
    return now() - begun


def median_seconds(job: Callable[[], object], device: torch.device) -> float:
    """Of as many runs as start within a short time. Run the job once before, to leave out compilation."""
    times: list[float] = []
    while sum(times) < _MOST_SECONDS and len(times) < _MOST_RUNS:
        times.append(seconds_taken(job, device))
    return median(times)
