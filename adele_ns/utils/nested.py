"""State that is nested in dictionaries and lists."""

from typing import Any

import numpy as np
import torch
from torch import Tensor


def moved(value: Any, device: torch.device | str) -> Any:
    """With every tensor on the device, and NumPy's scalars as Python's, which a checkpoint can hold."""
    if isinstance(value, dict):
        return {name: moved(part, device) for name, part in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(moved(part, device) for part in value)
    return value.to(device) if isinstance(value, Tensor) else value.item() if isinstance(value, np.generic) else value
