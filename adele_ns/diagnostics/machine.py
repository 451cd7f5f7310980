"""What a check ran on."""

import platform

import torch


def described(device: torch.device) -> str:
    software = f"PyTorch {torch.__version__}, Python {platform.python_version()}"
    if device.type == "cpu":
        return f"CPU ({platform.machine()}, threads: {torch.get_num_threads()}); {software}"
    card = torch.cuda.get_device_properties(device)
    return f"{card.name} ({card.total_memory / 1e9:.0f} GB, compute capability {card.major}.{card.minor}); {software}"
