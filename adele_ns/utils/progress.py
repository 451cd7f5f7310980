"""How far a long job is: on standard error, and as stages for the viewer to read."""

import time
from collections.abc import Iterable, Iterator
from typing import ClassVar

from rich.console import Console
from rich.progress import track

CHUNK = 2**17
LOG_INTERVAL = 10.0
FEWEST_TIMED = 5


class Stage:
    """A part of the work, with `total` items if it can count them. It is under way within its `with` block."""

    under_way: ClassVar[list["Stage"]] = []
    """The outermost comes first."""

    def __init__(self, name: str, total: int = 0, done: int = 0, item: str = "") -> None:
        self.name, self.total, self.done, self.item = name, total, done, item
        self._began, self._paused_at = time.monotonic(), 0.0
        self._timed, self._first_at, self._last_at = 0, 0.0, 0.0

    def __enter__(self) -> "Stage":
        self.under_way.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        self.under_way.remove(self)

    @property
    def paused(self) -> bool:
        return bool(self._paused_at)

    @paused.setter
    def paused(self, paused: bool) -> None:
        if paused != self.paused:
            now = time.monotonic()
            self._began, self._paused_at = now - self.elapsed, now if paused else 0.0

    @property
    def elapsed(self) -> float:
        """Seconds, without the pauses."""
        return (self._paused_at or time.monotonic()) - self._began

    def advance(self) -> None:
        self._last_at = self.elapsed
        if not self._timed:
            self._first_at = self._last_at
        self.done, self._timed = self.done + 1, self._timed + 1

    def times(self) -> str:
        """The time so far and, once it can be told, the time left. The first item, which compiles, sets no pace."""
        text = f"{_clock(self.elapsed)} elapsed"
        if self._timed > FEWEST_TIMED and self.done < self.total:
            pace = (self._last_at - self._first_at) / (self._timed - 1)
            text += f", about {_clock(pace * (self.total - self.done))} left"
        return text


def announce(step: str) -> None:
    Console(stderr=True).print(step, markup=False, highlight=False)


def counted(step: str, count: int) -> Iterator[int]:
    """range(count), with a bar in a terminal, and a line every few seconds in a log."""
    console, due = Console(stderr=True), time.monotonic() + LOG_INTERVAL
    with Stage(step.strip(), count) as stage:
        for index in track(range(count), step, console=console):
            if not console.is_terminal and time.monotonic() > due:
                announce(f"{step}: {index} of {count}")
                due = time.monotonic() + LOG_INTERVAL
            yield index
            stage.advance()


def chunks(step: str, count: int) -> Iterable[slice]:
    """Slices of `count` items that bound the memory in use, with a bar."""
    return (slice(i * CHUNK, (i + 1) * CHUNK) for i in counted(step, -(-count // CHUNK)))


def _clock(seconds: float) -> str:
    return f"{int(seconds) // 60}:{int(seconds) % 60:02d}"
