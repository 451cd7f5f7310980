"""The options of `ns-train adele`.

config.yml names these classes by path, so they cannot move. Every `ns-*` command imports this module, so each
config imports its class only when it is set up.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from nerfstudio.configs.base_config import LocalWriterConfig, LoggingConfig, MachineConfig, ViewerConfig
from nerfstudio.engine.trainer import TrainerConfig
from nerfstudio.models.base_model import ModelConfig
from nerfstudio.pipelines.base_pipeline import VanillaPipelineConfig
from tyro.conf import AvoidSubcommands, Suppress

from adele_ns.data.datamanager import AdeleDataManagerConfig
from adele_ns.settings import Settings

LOOPBACK = "127.0.0.1"


@dataclass
class AdeleModelConfig(ModelConfig):
    """The method."""

    settings: AvoidSubcommands[Settings] = field(default_factory=Settings)
    """What is learned, and how."""
    antialiasing: int = 2
    """Samples per pixel side in ns-eval and ns-render."""

    enable_collider: Suppress[bool] = False
    collider_params: Suppress[dict[str, float] | None] = None
    loss_coefficients: Suppress[dict[str, float]] = field(default_factory=dict)
    eval_num_rays_per_chunk: Suppress[int] = 4096
    prompt: Suppress[str | None] = None

    def setup(self, **kwargs: Any) -> Any:
        from adele_ns.model import AdeleModel

        return AdeleModel(self, **kwargs)


@dataclass
class AdelePipelineConfig(VanillaPipelineConfig):
    """The photos and the method."""

    datamanager: AdeleDataManagerConfig = field(default_factory=AdeleDataManagerConfig)
    model: AdeleModelConfig = field(default_factory=AdeleModelConfig)

    def setup(self, **kwargs: Any) -> Any:
        from adele_ns.host.pipeline import AdelePipeline

        return AdelePipeline(self, **kwargs)


@dataclass
class AdeleMachineConfig(MachineConfig):
    """Where to train."""

    device_type: Literal["auto", "cpu", "cuda"] = "auto"  # type: ignore[assignment]
    """`auto` takes a CUDA device if there is one."""

    num_devices: Suppress[int] = 1
    num_machines: Suppress[int] = 1
    machine_rank: Suppress[int] = 0
    dist_url: Suppress[str] = "auto"


@dataclass
class AdeleLoggingConfig(LoggingConfig):
    """What goes to TensorBoard or another logger."""

    steps_per_log: int = 25
    """Steps between records of the losses and counts."""

    max_buffer_size: Suppress[int] = 20
    local_writer: Suppress[LocalWriterConfig] = field(default_factory=LocalWriterConfig)
    profiler: Suppress[Literal["none"]] = "none"


@dataclass
class AdeleTrainerConfig(TrainerConfig):
    """Reconstruct a watertight mesh from posed photos."""

    pipeline: AdelePipelineConfig = field(default_factory=AdelePipelineConfig)
    machine: AdeleMachineConfig = field(default_factory=AdeleMachineConfig)
    logging: AdeleLoggingConfig = field(default_factory=AdeleLoggingConfig)
    viewer: ViewerConfig = field(
        default_factory=lambda: ViewerConfig(websocket_host=LOOPBACK, quit_on_train_completion=True)
    )
    vis: Literal["viewer", "wandb", "tensorboard", "comet", "viewer+wandb", "viewer+tensorboard", "viewer+comet"] = (
        "viewer+tensorboard"
    )
    """Where to watch the run."""
    steps_per_save: int | None = None  # type: ignore[assignment]
    """Steps between checkpoints. None is a tenth of the run; 0 saves only at the end."""
    steps_per_eval_image: int | None = None  # type: ignore[assignment]
    """Steps between the logger's pictures. None is a fifth of the run; 0 is never."""
    save_only_latest_checkpoint: bool = True
    """Keep only the newest checkpoint and, to fall back on, the one before it."""
    load_config: Path | None = None
    """A run's config.yml: continue that run in its own folder. Other options are ignored."""
    load_dir: Path | None = None
    """A run's checkpoint folder: continue that run in a new folder."""
    run_dir: Suppress[Path | None] = None
    """The run's folder, fixed when the config is saved or read."""

    steps_per_eval_batch: Suppress[int] = 0
    steps_per_eval_all_images: Suppress[int] = 0
    optimizers: Suppress[dict[str, Any]] = field(default_factory=dict)
    gradient_accumulation_steps: Suppress[dict[str, int]] = field(default_factory=dict)
    mixed_precision: Suppress[bool] = False
    use_grad_scaler: Suppress[bool] = False
    log_gradients: Suppress[bool] = False
    load_scheduler: Suppress[bool] = True
    relative_model_dir: Suppress[Path] = Path("nerfstudio_models")
    prompt: Suppress[str | None] = None

    def get_base_dir(self) -> Path:
        return self.run_dir or super().get_base_dir()

    def print_to_terminal(self) -> None:
        """Print nothing: hundreds of lines would bury the messages, and config.yml has them all."""

    def save_config(self) -> None:
        from adele_ns.host.plan import save_plan

        save_plan(self)

    def setup(self, **kwargs: Any) -> Any:
        from adele_ns.host.trainer import AdeleTrainer

        return AdeleTrainer(self, **kwargs)
