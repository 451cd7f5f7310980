"""How the CPU kernels are compiled and fed."""

import mmap
from typing import Any

import numpy as np
import torch
from numba import njit
from torch import Tensor

# Everything but "no infinities", which the depth buffers hold.
_FAST_MATH = {"nsz", "arcp", "contract", "afn", "reassoc", "nnan"}
_OPTIONS: dict[str, Any] = {"cache": True, "nogil": True, "error_model": "numpy"}

exact = njit(**_OPTIONS)
serial = njit(fastmath=_FAST_MATH, **_OPTIONS)
inlined = njit(fastmath=_FAST_MATH, inline="always", **_OPTIONS)
threaded = njit(fastmath=_FAST_MATH, parallel=True, **_OPTIONS)

Array = np.ndarray


def array(tensor: Tensor, dtype: type = np.float32) -> Array:
    """A tensor as a C-ordered array of one type, so that each kernel compiles once. Copies only if it must."""
    return np.ascontiguousarray(tensor.detach().numpy(), dtype)


def empty(*shape: int, dtype: type = np.float32) -> Tensor:
    """Room for a kernel's output. Page faults cost as much as the kernels, unless they are few and in one thread."""
    room: Array = np.empty(shape, dtype)  # unlike torch, NumPy asks for huge pages
    room.reshape(-1)[:: mmap.PAGESIZE // room.itemsize] = 0
    return torch.from_numpy(room)
