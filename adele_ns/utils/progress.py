"""What a long job says while it works, on standard error."""

import time
from collections.abc import Iterable, Iterator

from rich.console import Console
from rich.progress import track

CHUNK = 2**17
LOG_INTERVAL = 10.0


def announce(step: str) -> None:
    Console(stderr=True).print(step, markup=False, highlight=False)


def counted(step: str, count: int) -> Iterator[int]:
    """range(count), with a bar in a terminal, and a line every few seconds in a log."""
    console, due = Console(stderr=True), time.monotonic() + LOG_INTERVAL
    for index in track(range(count), step, console=console):
        if not console.is_terminal and time.monotonic() > due:
            announce(f"{step}: {index} of {count}")
            due = time.monotonic() + LOG_INTERVAL
        yield index


def chunks(step: str, count: int) -> Iterable[slice]:
    """Slices of `count` items that bound the memory in use, with a bar."""
    return (slice(i * CHUNK, (i + 1) * CHUNK) for i in counted(step, -(-count // CHUNK)))
