"""The processes that train one reconstruction together. Without a process group, this one works alone.

The group must serve CPU tensors too: "gloo", or "cpu:gloo,cuda:nccl".
"""

import io
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import nn

from adele_ns.errors import AdeleError

Result = TypeVar("Result")


def size() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def rank() -> int:
    return dist.get_rank() if size() > 1 else 0


def anyone(flag: bool) -> bool:
    """Whether the flag is set on any rank."""
    if size() == 1:
        return flag
    count = torch.tensor(int(flag), device="cpu")
    dist.all_reduce(count)
    return bool(count)


def from_leader(job: Callable[[], Result], device: torch.device) -> Result:
    """Run a job on rank 0 only. Every rank gets its result, of tensors and plain values, or its AdeleError."""
    if size() == 1:
        return job()
    parcel: list[Any] = [None]
    if rank() == 0:
        try:
            packed = io.BytesIO()
            torch.save(job(), packed)
            parcel[0] = packed.getvalue()
        except AdeleError as error:
            parcel[0] = str(error)
    dist.broadcast_object_list(parcel)
    if isinstance(parcel[0], str):
        raise AdeleError(parcel[0])
    return torch.load(io.BytesIO(parcel[0]), device, weights_only=True)


def average_gradients(parameters: Iterable[nn.Parameter]) -> None:
    """DDP cannot do this: it loses track of the grid's points when they are replaced."""
    if size() == 1:
        return
    trained = [parameter for parameter in parameters if parameter.requires_grad]
    flat = torch.cat([(torch.zeros_like(p) if p.grad is None else p.grad).flatten() for p in trained])
    dist.all_reduce(flat)
    for parameter, gradient in zip(trained, flat.div_(size()).split([p.numel() for p in trained]), strict=True):
        parameter.grad = gradient.view_as(parameter)
