"""A whole reconstruction by the core alone, timed."""

from dataclasses import dataclass

import torch

from adele_ns.geometry.views import Views
from adele_ns.settings import Preset
from adele_ns.sizing import fitted
from adele_ns.training.optimisation import Optimisation
from adele_ns.training.reconstruction import Reconstruction
from adele_ns.utils.devices import least_gpu_bytes
from adele_ns.utils.timing import seconds_taken


@dataclass(frozen=True)
class TimedRun:
    reconstruction: Reconstruction
    start: float
    """Seconds to find the region and the starting shape."""
    training: float
    """Seconds for the steps and the final mesh."""
    phases: dict[str, float]
    """Seconds as the CPU saw them: a GPU's work counts towards the phase that waits for it."""
    peaks: dict[str, int]
    """PyTorch's most bytes on the GPU."""


def timed_run(views: Views, preset: Preset, device: torch.device) -> TimedRun:
    if device.type == "cuda":
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats(device)
    settings = fitted(preset.settings, preset.settings, least_gpu_bytes(device.type, 1))
    reconstruction = Reconstruction(settings).to(device)
    optimisation = Optimisation(reconstruction, views, preset.steps, seed=0)

    def train() -> None:
        for index in range(preset.steps):
            optimisation.step(index)
        reconstruction.mesh()

    start, training = seconds_taken(optimisation.start, device), seconds_taken(train, device)
    peaks = {}
    if device.type == "cuda":
        peaks["allocated"] = torch.cuda.max_memory_allocated(device)
        peaks["reserved"] = torch.cuda.max_memory_reserved(device)
    return TimedRun(reconstruction, start, training, dict(optimisation.seconds), peaks)
