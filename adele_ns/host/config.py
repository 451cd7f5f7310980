"""The config of `ns-train adele`. Every `ns-*` command imports it, so Numba and mesh libraries must load late."""

from dataclasses import dataclass, field

from adele_ns.host.options import AdeleLoggingConfig, AdeleMachineConfig, TrainerOptions
from adele_ns.host.pipeline import AdelePipelineConfig
from adele_ns.host.plan import save_plan
from adele_ns.host.trainer import AdeleTrainer
from adele_ns.model import AdeleModelConfig
from adele_ns.viewing.camera_optimizer import CameraOptimiserConfig

# Stored runs name these classes by this module's path.
__all__ = [
    "AdeleLoggingConfig",
    "AdeleMachineConfig",
    "AdeleModelConfig",
    "AdelePipelineConfig",
    "CameraOptimiserConfig",
]


@dataclass
class AdeleTrainerConfig(TrainerOptions):
    """Reconstruct a watertight mesh from photos."""

    _target: type = field(default_factory=lambda: AdeleTrainer)

    def save_config(self) -> None:
        save_plan(self)
