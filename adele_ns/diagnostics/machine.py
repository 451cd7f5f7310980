"""The device to check, and its description."""

import platform

import torch

from adele_ns.errors import AdeleError


def find_device(kind: str) -> torch.device:
    """For "cpu", "cuda" or "auto"."""
    if kind != "cpu" and torch.cuda.is_available():
        return torch.device("cuda", torch.cuda.current_device())
    if kind == "cuda":
        raise AdeleError(f"PyTorch {torch.__version__} finds no CUDA device.")
    return torch.device("cpu")


def gpu_bytes(device: torch.device) -> int | None:
    return torch.cuda.get_device_properties(device).total_memory if device.type == "cuda" else None


def described(device: torch.device) -> str:
    software = f"PyTorch {torch.__version__}, Python {platform.python_version()}"
    if device.type == "cpu":
        return f"CPU ({platform.machine()}, threads: {torch.get_num_threads()}); {software}"
    card = torch.cuda.get_device_properties(device)
    return f"{card.name} ({card.total_memory / 1e9:.0f} GB, compute capability {card.major}.{card.minor}); {software}"
