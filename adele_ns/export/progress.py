"""What an export says while it works, on standard error."""

from collections.abc import Iterable

from rich.console import Console
from rich.progress import track

CHUNK = 2**17


def announce(step: str) -> None:
    Console(stderr=True).print(step, markup=False, highlight=False)


def counted(step: str, count: int) -> Iterable[int]:
    """range(count), with a bar."""
    return track(range(count), step, console=Console(stderr=True))


def chunks(step: str, count: int) -> Iterable[slice]:
    """Slices of `count` items that bound the memory in use, with a bar."""
    return (slice(i * CHUNK, (i + 1) * CHUNK) for i in counted(step, -(-count // CHUNK)))
