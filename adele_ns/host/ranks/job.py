"""What every rank needs in order to train, and how they keep in step."""

from dataclasses import dataclass
from typing import Any, Literal

import torch
import torch.distributed as dist

from adele_ns.geometry.depths import Depths
from adele_ns.geometry.region import Region
from adele_ns.geometry.views import Views
from adele_ns.host.checkpoints import Checkpoint
from adele_ns.host.options import TrainerOptions
from adele_ns.utils import distributed


@dataclass
class Job:
    """Its tensors are on the CPU. It starts from the checkpoint if it has one."""

    config: TrainerOptions
    views: Views
    region: Region | None
    depths: Depths | None
    checkpoint: Checkpoint | None


def shared(job: Job | None) -> Job:
    """Rank 0's job, so that the others need neither the photos nor the run's folder."""
    parcel: list[Any] = [job]
    if distributed.size() > 1:
        dist.broadcast_object_list(parcel, device=torch.device("cpu"))
    return parcel[0]


def agreed_move(stop: bool, pause: bool = False) -> Literal["step", "wait", "stop"]:
    """What all ranks do next, given this one's wishes. Each calls it before every step."""
    if not distributed.anyone(stop or pause):
        return "step"
    return "stop" if distributed.anyone(stop) else "wait"
