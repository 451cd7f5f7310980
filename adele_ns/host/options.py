"""The options of `ns-train adele`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from nerfstudio.configs.base_config import LocalWriterConfig, LoggingConfig, MachineConfig, ViewerConfig
from nerfstudio.engine.trainer import TrainerConfig
from tyro.conf import Suppress

from adele_ns.errors import AdeleError
from adele_ns.host.pipeline import AdelePipelineConfig
from adele_ns.kernels.choice import BackendChoice

LOOPBACK = "127.0.0.1"


@dataclass
class AdeleMachineConfig(MachineConfig):
    """Where to train."""

    device_type: Literal["auto", "cpu", "cuda"] = "auto"  # type: ignore[assignment]
    """`auto` takes a CUDA device if there is one."""

    num_devices: int = 1
    """GPUs on each machine. On a CPU, processes."""
    num_machines: int = 1
    """Machines that train together."""
    machine_rank: int = 0
    """This machine's number. Only machine 0 needs the photos, and only it writes."""
    dist_url: str = "auto"
    """Where several machines meet: tcp://HOST:PORT, with machine 0's address."""

    def check(self) -> None:
        if min(self.num_devices, self.num_machines) < 1:
            raise AdeleError("--machine.num-devices and --machine.num-machines must be at least 1.")
        if not 0 <= self.machine_rank < self.num_machines:
            raise AdeleError("--machine.machine-rank must be at least 0 and less than --machine.num-machines.")
        if self.num_machines > 1 and not self.dist_url.startswith(("tcp://", "file://")):
            raise AdeleError("Several machines meet at --machine.dist-url tcp://HOST:PORT, with machine 0's address.")


@dataclass
class AdeleLoggingConfig(LoggingConfig):
    """What goes to TensorBoard or another logger."""

    steps_per_log: int = 25
    """Steps between records of the losses and counts."""

    max_buffer_size: Suppress[int] = 20
    local_writer: Suppress[LocalWriterConfig] = field(default_factory=LocalWriterConfig)
    profiler: Suppress[Literal["none"]] = "none"


@dataclass
class TrainerOptions(TrainerConfig):
    """Reconstruct a watertight mesh from photos."""

    pipeline: AdelePipelineConfig = field(default_factory=AdelePipelineConfig)
    machine: AdeleMachineConfig = field(default_factory=AdeleMachineConfig)
    backends: BackendChoice = field(default_factory=BackendChoice)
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
    """A run's config.yml: continue that run in its own folder. Only --machine and --backends options apply."""
    load_dir: Path | None = None
    """A run's checkpoint folder: continue that run in a new folder."""
    preset: Suppress[str] = "adele"
    """Its name, which --method-name does not change."""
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

    def check(self) -> None:
        self.machine.check()
        if min(self.max_num_iterations, self.pipeline.model.settings.passes, self.pipeline.model.antialiasing) < 1:
            raise AdeleError("--max-num-iterations, and the model's passes and antialiasing, must be at least 1.")
        if self.start_paused and not self.is_viewer_enabled():
            raise AdeleError("--start-paused needs the viewer, which has the button to go on.")

    def is_due(self, step: int, interval: int | None, times_per_run: int = 1) -> bool:
        """Whether an interval ends with a step. One of None is the run's length over `times_per_run`; 0 is never."""
        if interval is None:
            interval = max(self.max_num_iterations // times_per_run, 1)
        return interval > 0 and (step + 1) % interval == 0

    def get_base_dir(self) -> Path:
        return self.run_dir or super().get_base_dir()

    def print_to_terminal(self) -> None:
        """Print nothing: hundreds of lines would bury the messages, and config.yml has them all."""
