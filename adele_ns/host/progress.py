"""The training's progress line."""

import sys
import time

from torch import Tensor

from adele_ns.utils.console import say
from adele_ns.utils.progress import LOG_INTERVAL

TERMINAL_INTERVAL = 0.25


class Progress:
    """One line that rewrites itself in a terminal, and a line every few seconds in a log."""

    def __init__(self, steps: int, first_step: int) -> None:
        self.steps, self.first_step = steps, first_step
        self.live = sys.stdout.isatty()
        self.began, self.due = time.monotonic(), 0.0

    def update(self, step: int, losses: dict[str, Tensor]) -> None:
        now, done = time.monotonic(), step + 1
        if now < self.due and done < self.steps:
            return
        self.due = now + (TERMINAL_INTERVAL if self.live else LOG_INTERVAL)
        elapsed, taken = now - self.began, done - self.first_step
        loss = float(sum(losses.values()))
        line = f"Step {done}/{self.steps} ({done / self.steps:.0%})  loss {loss:.4f}  {_clock(elapsed)} elapsed"
        if taken > 10 and done < self.steps:
            line += f", about {_clock(elapsed / taken * (self.steps - done))} left"
        if self.live:
            print(f"{line}\x1b[K", end="\n" if done == self.steps else "\r", flush=True)
        else:
            say(line)


def _clock(seconds: float) -> str:
    return f"{int(seconds) // 60}:{int(seconds) % 60:02d}"
