"""Which device a process trains on."""

import torch

from adele_ns.errors import AdeleError


def choose_device(wanted: str, index: int = 0) -> torch.device:
    """The device of a machine's `index`-th process. `wanted` is auto, cpu or cuda."""
    if wanted == "cpu" or (wanted == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise AdeleError("CUDA was asked for, but PyTorch finds no CUDA device.")
    if index >= (count := torch.cuda.device_count()):
        raise AdeleError(f"--machine.num-devices asks for {index + 1} CUDA devices, but PyTorch finds {count}.")
    return torch.device("cuda", index)


def least_gpu_bytes(wanted: str, count: int) -> int | None:
    """The memory of the smallest of the first `count` devices; None on a CPU."""
    if choose_device(wanted, count - 1).type == "cpu":
        return None
    return min(torch.cuda.get_device_properties(index).total_memory for index in range(count))
