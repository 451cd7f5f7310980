"""Work that the viewer's threads hand to the training thread.

Only that thread ever touches the reconstruction, and only between steps, so the viewer cannot corrupt a run.
"""

import time
from collections.abc import Callable
from concurrent.futures import Future
from queue import Empty, SimpleQueue
from threading import Lock
from typing import Any, TypeVar

import torch

Result = TypeVar("Result")


class TaskQueue:
    def __init__(self) -> None:
        self._queue: SimpleQueue[tuple[Callable[[], Any], Future]] = SimpleQueue()
        self._closing, self._closed = Lock(), False
        self.seconds = 0.0
        """Spent on tasks so far."""

    def call(self, job: Callable[[], Result]) -> Result:
        """Wait for the job's result. Raises CancelledError once closed."""
        future: Future[Result] = Future()
        with self._closing:
            if self._closed:
                future.cancel()
            else:
                self._queue.put((job, future))
        return future.result()

    def run_one(self, patience: float = 0) -> None:
        """Run the oldest job, if one comes in time. Its failure goes to whoever asked, not to training."""
        try:
            job, future = self._queue.get(timeout=patience)
        except Empty:
            return
        began = time.monotonic()
        try:
            with torch.no_grad():
                future.set_result(job())
        except Exception as error:
            future.set_exception(error)
        finally:
            future.cancel()  # has an effect only after Ctrl-C
            self.seconds += time.monotonic() - began

    def close(self) -> None:
        with self._closing:
            self._closed = True
        while not self._queue.empty():
            self._queue.get()[1].cancel()
