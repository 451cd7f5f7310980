"""Which device a process trains on, and whether it can."""

from __future__ import annotations

import re
from functools import cache

import torch

from adele_ns.errors import AdeleError
from adele_ns.utils.console import say

BYTES_PER_PIXEL = 9
"""What training keeps on its device for each pixel of the padded photos."""
LEAST_WORKING_BYTES = 0.5e9
"""An estimate of the least that training needs beside the photos."""
_NO_CARD = ("Found no NVIDIA driver", "No CUDA GPUs are available")
_CUDA_12_BUILD = (
    "install PyTorch's CUDA 12.6 build, which serves compute capabilities 5.0 to 9.0: "
    "pip install --force-reinstall torch torchvision --index-url https://download.pytorch.org/whl/cu126"
)

_say_once = cache(say)


def choose_device(wanted: str, index: int = 0) -> torch.device:
    """The device of a machine's `index`-th process. `wanted` is auto, cpu or cuda."""
    if wanted == "cpu":
        return torch.device("cpu")
    if (fault := cuda_fault()) or not torch.cuda.is_available():
        if wanted != "auto":
            raise AdeleError(fault or "CUDA was asked for, but PyTorch finds no CUDA device.")
        if fault:
            _say_once(f"Using the CPU, since the GPU cannot be used. {fault}")
        return torch.device("cpu")
    if index >= (count := torch.cuda.device_count()):
        raise AdeleError(f"--machine.num-devices asks for {index + 1} CUDA devices, but PyTorch finds {count}.")
    for other in range(1, index + 1):
        if fault := _card_fault(other):
            raise AdeleError(fault)
    return torch.device("cuda", index)


def cuda_fault() -> str | None:
    """What keeps PyTorch's CUDA build off the first card, and the cure. None if nothing does, or there is no card."""
    if torch.version.cuda is None:
        return None
    return _card_fault(0) if torch.cuda.is_available() else _driver_fault()


def _driver_fault() -> str | None:
    try:
        torch.cuda.init()  # raises the reason every time, whereas is_available warns of it once
    except RuntimeError as error:
        reason = str(error).partition("\n")[0]
        if too_old := re.search(r"too old \(found version (\d+)\)", reason):
            major, minor = divmod(int(too_old[1]) // 10, 100)
            return (
                f"The NVIDIA driver supports CUDA {major}.{minor}, but PyTorch is built for CUDA {torch.version.cuda}. "
                f"Update the driver{f', or {_CUDA_12_BUILD}' if major == 12 else '.'}"
            )
        if not reason.startswith(_NO_CARD):
            return f"CUDA does not start. Check that nvidia-smi works, and reboot after a driver update. {reason}"
    return None


def _card_fault(index: int) -> str | None:
    """Machine code (sm) runs on later cards of its own major version, and PTX (compute) on all later ones."""
    targets = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    if not targets:  # ROCm names its cards otherwise
        return None
    card = torch.cuda.get_device_capability(index)
    builds = [(kind, (int(major), int(minor))) for kind, major, minor in targets]
    if any(built <= card and (kind == "compute" or built[0] == card[0]) for kind, built in builds):
        return None
    if card < (5, 0):
        cure = "No current build of PyTorch supports this card."
    elif card <= (9, 0):
        cure = f"To use it, {_CUDA_12_BUILD}"
    else:
        cure = "To use it, install a build for a newer CUDA from https://pytorch.org/get-started/locally/"
    served = ", ".join(dict.fromkeys(f"{major}.{minor}" for _, (major, minor) in builds))
    return (
        f"{torch.cuda.get_device_name(index)} has compute capability {card[0]}.{card[1]}, "
        f"but this PyTorch is built for {served}. {cure}"
    )


def least_gpu_bytes(wanted: str, count: int) -> int | None:
    """The memory of the smallest of the first `count` devices; None on a CPU."""
    if choose_device(wanted, count - 1).type == "cpu":
        return None
    return min(torch.cuda.get_device_properties(index).total_memory for index in range(count))


def free_gpu_bytes(device: torch.device) -> int:
    """What PyTorch can still allocate on a card. The driver counts PyTorch's idle cache as used."""
    return torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)


def require_room_for_photos(device: torch.device, pixels: int) -> None:
    """Call before photos with this many pixels in all, padding included, move to the device."""
    if device.type != "cuda":
        return
    free, needed = free_gpu_bytes(device), BYTES_PER_PIXEL * pixels
    if (room := free - LEAST_WORKING_BYTES) < needed:
        smaller = f"lower --pipeline.datamanager.max-megapixels to keep under {room / needed:.0%} of the pixels, "
        raise AdeleError(
            f"The photos need {needed / 1e9:.1f} GB on {device} and training at least {LEAST_WORKING_BYTES / 1e9:.1f} "
            f"GB more, but {free / 1e9:.1f} GB are free. Close other programs on the card, "
            f"{smaller if room > 0 else ''}or use --machine.device-type cpu."
        )
