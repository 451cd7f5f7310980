"""The Trainer that `ns-train adele` runs."""

import gc
import json
import shlex
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
from nerfstudio.engine.trainer import Trainer
from torch import Tensor

from adele_ns.errors import AdeleError
from adele_ns.host.checkpoints import Checkpoint, list_checkpoints, save_checkpoint
from adele_ns.host.event_logger import EventLogger
from adele_ns.host.loop import TrainingLoop
from adele_ns.host.options import TrainerOptions
from adele_ns.host.pipeline import AdelePipeline
from adele_ns.host.plan import starting_checkpoint
from adele_ns.host.progress import Progress
from adele_ns.host.ranks.group import machine_group
from adele_ns.host.ranks.job import Job, agreed_move, shared
from adele_ns.host.viewer.notice import run_notice
from adele_ns.host.viewer.page import served
from adele_ns.host.viewer.viewer import AdeleViewer
from adele_ns.kernels import backends
from adele_ns.settings import PRESETS
from adele_ns.sources.pose_check import require_fitting_poses
from adele_ns.utils import distributed
from adele_ns.utils.console import MEMORY_ADVICE, reported_failures, say
from adele_ns.utils.devices import choose_device
from adele_ns.utils.files import write_whole
from adele_ns.utils.progress import Stage
from adele_ns.utils.signals import deferred_signals, stopped_status
from adele_ns.utils.stopwatch import Stopwatch

SAVES_PER_RUN = 10


class AdeleTrainer(Trainer):
    """Drives the pipeline to its planned last step, and keeps the run safe on the way. It is rank 0."""

    config: TrainerOptions
    pipeline: AdelePipeline
    viewer_state: AdeleViewer | None  # type: ignore[assignment]

    def __init__(self, config: TrainerOptions, local_rank: int = 0, world_size: int = 1) -> None:
        if distributed.size() > 1:
            raise AdeleError("ADELE starts its own processes: use ns-train, or set up one trainer outside any group.")
        super().__init__(config, local_rank, world_size)
        self.step = -1
        """The last step that was taken."""
        self.seconds = Stopwatch()
        self.last_saved: Path | None = None
        self.stop_training = False

    def setup(self, test_mode: Any = "val") -> None:
        with served(self.config) as page, reported_failures(MEMORY_ADVICE), ExitStack() as stack:
            config, device = self.config, choose_device(self.config.machine.device_type)
            self.device = str(device)
            backends.select(config.backends, device)  # fails before the photos are read
            with self.seconds("loading"), Stage("Reading the photos"):
                self.pipeline = config.pipeline.setup(device=self.device, test_mode=test_mode)
                job = self._load_job()
            if page:
                page.photos.show_cameras(job.views.cameras, job.views)
                page.photos.show_subject(job.views)
            with Stage("Restoring the run" if job.checkpoint else "Finding the region and the starting shape"):
                stack.enter_context(machine_group(config.machine))
                self._begin(shared(job))
            manager = self.pipeline.datamanager
            manager.train_dataparser_outputs.save_dataparser_transform(self.base_dir / "dataparser_transforms.json")
            self.event_logger = EventLogger(config, self.pipeline)
            if page:
                self.viewer_state = AdeleViewer(config, self.pipeline, trainer=self)
            self._group = stack.pop_all()

    def train(self) -> None:
        gc.freeze()  # spares the collector the millions of objects that imports made
        with served(self.config) as page, reported_failures(MEMORY_ADVICE):
            try:
                with deferred_signals() as signals:
                    stage = Stage("Training", self.config.max_num_iterations, self.step + 1, "Step")
                    with self._group, stage:
                        self._take_steps(stage, signals)
                    with Stage("Writing the mesh"):
                        cause = self._save_results()
                fault = cause and f"The mesh does not explain the photos: {cause} The files are kept."
                if page:
                    page.outcome = run_notice(self.config, self.step + 1, fault)
                if self.training_state != "completed" and not self.stop_training:
                    raise SystemExit(stopped_status(signals))
                if self.viewer_state and not (
                    self.config.viewer.quit_on_train_completion or self.stop_training or signals
                ):
                    self.viewer_state.serve_until_interrupted(self.step + 1)
                if fault:
                    raise AdeleError(fault)
            finally:
                gc.unfreeze()  # or extension modules report leaks at exit
                self.shutdown()
            if page:
                page.close()

    def train_iteration(self, step: int) -> dict[str, Tensor]:  # type: ignore[override]
        """One whole step; returns its losses."""
        losses = self.loop.step(step)
        self.step = step
        return losses

    def save_checkpoint(self, step: int) -> None:
        if step < 0:
            raise AdeleError("Training has not begun, so there is nothing to save.")
        with self.seconds("checkpoints"):
            checkpoint = Checkpoint(
                step=step,
                reconstruction=self.pipeline.model.reconstruction.state_dict(),
                optimisation=self.loop.optimisation.state_dict(),
                added=self.loop.added_state(),
                model_to_input=self.pipeline.datamanager.model_to_input,
                photos=self.pipeline.model.camera_optimizer.photos,
                seconds=dict(self.seconds + self.loop.optimisation.seconds),
            )
            path = save_checkpoint(checkpoint, self.checkpoint_dir)
            if self.config.save_only_latest_checkpoint and path != self.last_saved:
                for stale in set(list_checkpoints(self.checkpoint_dir)) - {path, self.last_saved}:
                    stale.unlink()
            self.last_saved = path

    def shutdown(self) -> None:
        self.stop_training = True
        if self.viewer_state:
            self.viewer_state.close()
        self.event_logger.close()

    def _load_job(self) -> Job:
        config, manager = self.config, self.pipeline.datamanager
        self.last_saved, checkpoint = starting_checkpoint(config) or (None, None)
        views, depths = manager.train_views(), None
        self.pipeline.model.camera_optimizer.photos = manager.train_indices()
        if checkpoint:
            manager.require_same_poses(checkpoint["model_to_input"])
            manager.require_same_photos(checkpoint["photos"], bool(checkpoint["reconstruction"]["has_masks"]))
            self.step = checkpoint["step"]
            self.seconds.update(checkpoint["seconds"])
        else:
            require_fitting_poses(views, manager.scene.capture.listing.source)
            depths = manager.starting_depths(PRESETS[config.preset].wants_depth)
        return Job(config, views, manager.region, depths, checkpoint)

    def _begin(self, job: Job) -> None:
        device = self.pipeline.device
        kernels = ", ".join(sorted({backends.in_use(kernel, device).name for kernel in backends.KERNELS}))
        say(f"Device: {device}; processes: {distributed.size()}; kernels: {kernels}")
        if job.checkpoint:
            say(f"Continuing after step {self.step + 1}, from {self.last_saved}")
        else:
            say("Finding the region and the starting shape.")
        try:
            self.loop = TrainingLoop(self.pipeline, job, self)
        except AdeleError as error:
            source = self.last_saved or self.pipeline.datamanager.scene.capture.listing.source
            raise AdeleError(f"{source}: {error}") from error

    def _take_steps(self, stage: Stage, signals: list[int]) -> None:
        config, viewer = self.config, self.viewer_state
        progress = Progress(stage)
        while self.step + 1 < config.max_num_iterations:
            if viewer:
                with self.seconds("viewer"):
                    viewer.take_turn(self.step + 1)
            move = agreed_move(self.stop_training or bool(signals), self.training_state == "paused")
            stage.paused = move == "wait"
            if move == "stop":
                return
            if move == "step":
                losses = self.train_iteration(self.step + 1)
                progress.advance(losses)
                with self.seconds("logging"):
                    self.event_logger.record(self.step, losses, self.loop.metrics)
                is_last = self.step + 1 == config.max_num_iterations  # which is saved with the results
                if config.is_due(self.step, config.steps_per_save, SAVES_PER_RUN) and not is_last:
                    self.save_checkpoint(self.step)
        self.training_state = "completed"
        if viewer:
            viewer.show_training_controls()

    def _save_results(self) -> str | None:
        from adele_ns.host.results import write_results

        config_path, mesh_path = self.base_dir / "config.yml", self.base_dir / "mesh.ply"
        self.save_checkpoint(self.step)
        if self.training_state != "completed":
            say(f"\nStopped after step {self.step + 1}. Continue with:")
            say(f"  {shlex.join(['ns-train', self.config.preset, '--load-config', str(config_path)])}")
        with self.seconds("mesh"):
            cause = write_results(self.pipeline, self.base_dir, self.training_state == "completed")
        reports: dict[str, Any] = {"timings": dict(self.seconds + self.loop.optimisation.seconds)}
        if self.pipeline.device.type == "cuda":
            name, peak = torch.cuda.get_device_name(), torch.cuda.max_memory_reserved() / 1e9
            reports["device"] = {"name": name, "count": self.world_size, "peak_gb": peak}
        for name, report in reports.items():
            write_whole(self.base_dir / f"{name}.json", json.dumps(report, indent=2).encode())
        say(f"Mesh:   {mesh_path}\nConfig: {config_path}")
        return cause
