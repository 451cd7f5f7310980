"""Ctrl-C and SIGTERM as requests to stop."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Collects the signals in a list, so that a step can finish and be saved. A second Ctrl-C quits at once."""
    received: list[int] = []

    def note(number: int, _: Any) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)

    previous = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def stopped_status(received: list[int]) -> int:
    """The exit status of a run that stopped early. If no signal came here, another process got one."""
    return 128 + (received[0] if received else signal.SIGTERM)
