"""The training's progress line."""

import sys
import time

from torch import Tensor

from adele_ns.utils.console import say
from adele_ns.utils.progress import LOG_INTERVAL, Stage

TERMINAL_INTERVAL = 0.25


class Progress:
    """One line that rewrites itself in a terminal, and a line every few seconds in a log."""

    def __init__(self, stage: Stage) -> None:
        self.stage, self.live, self.due = stage, sys.stdout.isatty(), 0.0

    def advance(self, losses: dict[str, Tensor]) -> None:
        self.stage.advance()
        now, done, steps = time.monotonic(), self.stage.done, self.stage.total
        if now < self.due and done < steps:
            return
        self.due = now + (TERMINAL_INTERVAL if self.live else LOG_INTERVAL)
        line = f"Step {done}/{steps} ({done / steps:.0%})  loss {float(sum(losses.values())):.4f}  {self.stage.times()}"
        if self.live:
            print(f"{line}\x1b[K", end="\n" if done == steps else "\r", flush=True)
        else:
            say(line)
