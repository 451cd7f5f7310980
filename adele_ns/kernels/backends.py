"""Which implementation of a kernel runs."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType

import torch

_forced: list[str] = []


def implementation(kernel: str, device: torch.device) -> ModuleType:
    """The module that runs a kernel on a device, imported on first use."""
    default = "cpu" if device.type == "cpu" else "reference"
    return import_module(f"adele_ns.kernels.{_forced[-1] if _forced else default}.{kernel}")


@contextmanager
def using(backend: str) -> Iterator[None]:
    """Run every kernel on one back end, whatever the device."""
    _forced.append(backend)
    try:
        yield
    finally:
        _forced.pop()
