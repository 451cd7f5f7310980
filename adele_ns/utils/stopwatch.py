"""Where a run's time goes."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager


class Stopwatch(Counter):
    """Seconds by phase. `with stopwatch(phase):` adds to them."""

    @contextmanager
    def __call__(self, phase: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self.update({phase: time.perf_counter() - began})
