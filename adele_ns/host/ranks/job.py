"""What every rank needs in order to train, and how they keep in step."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

import torch
import torch.distributed as dist

from adele_ns.geometry.depths import Depths
from adele_ns.geometry.region import Region
from adele_ns.geometry.views import Views
from adele_ns.host.checkpoints import Checkpoint, restore
from adele_ns.kernels.backends import select
from adele_ns.kernels.choice import BackendChoice
from adele_ns.settings import Settings
from adele_ns.training.optimisation import Optimisation
from adele_ns.training.reconstruction import Reconstruction
from adele_ns.utils import distributed


@dataclass
class Job:
    """Its tensors are on the CPU. It starts from the checkpoint if it has one."""

    settings: Settings
    backends: BackendChoice
    steps: int
    seed: int
    views: Views
    region: Region | None
    depths: Depths | None
    checkpoint: Checkpoint | None

    def begin(self, reconstruction: Reconstruction) -> Optimisation:
        select(self.backends, reconstruction.centre.device)
        optimisation = Optimisation(reconstruction, self.views, self.steps, self.seed, self.region)
        if self.checkpoint:
            restore(reconstruction, self.checkpoint)
            optimisation.load_state_dict(self.checkpoint["optimisation"])
        else:
            optimisation.start(self.depths)
        return optimisation


def shared(job: Job | None) -> Job:
    """Rank 0's job, so that the others need neither the photos nor the run's folder."""
    parcel: list[Any] = [job]
    if distributed.size() > 1:
        dist.broadcast_object_list(parcel, device=torch.device("cpu"))
    return parcel[0]


def can_rest(optimisation: Optimisation) -> bool:
    """A few steps share one rasterisation, which checkpoints leave out. Only between those is resuming exact."""
    return optimisation.mesh.spent


def agreed_move(optimisation: Optimisation, stop: bool, pause: bool = False) -> Literal["step", "wait", "stop"]:
    """What all ranks do next, given this one's wishes. Each calls it before every step."""
    if not distributed.anyone((stop or pause) and can_rest(optimisation)):
        return "step"
    return "stop" if distributed.anyone(stop) else "wait"
