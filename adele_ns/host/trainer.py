"""The Trainer that `ns-train adele` runs."""

from __future__ import annotations

import gc
import json
import shlex
import signal
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from nerfstudio.engine.trainer import Trainer
from nerfstudio.utils import writer
from torch import Tensor

from adele_ns.errors import AdeleError
from adele_ns.export.asset import write_mesh
from adele_ns.host.checkpoints import Checkpoint, list_checkpoints, save_checkpoint
from adele_ns.host.config import AdeleTrainerConfig
from adele_ns.host.console import reported_failures, say
from adele_ns.host.files import write_whole
from adele_ns.host.pipeline import AdelePipeline
from adele_ns.host.plan import starting_checkpoint
from adele_ns.host.progress import Progress
from adele_ns.host.viewer.viewer import AdeleViewer
from adele_ns.training.optimisation import Optimisation

MEMORY_ADVICE = (
    "Lower --pipeline.datamanager.max-megapixels or --pipeline.model.settings.grid.max-points; "
    "with adele-paper also --pipeline.model.settings.mesh.views."
)
SAVES_PER_RUN, PICTURES_PER_RUN = 10, 5


class AdeleTrainer(Trainer):
    """Drives the core's optimisation to its planned last step, and keeps the run safe on the way."""

    config: AdeleTrainerConfig
    pipeline: AdelePipeline
    viewer_state: AdeleViewer | None  # type: ignore[assignment]

    def __init__(self, config: AdeleTrainerConfig, local_rank: int = 0, world_size: int = 1) -> None:
        super().__init__(config, local_rank, world_size)
        self.step = -1
        """The last step that was taken."""
        self.seconds: Counter[str] = Counter()
        self.last_saved: Path | None = None
        self.stop_signal = 0
        self.stop_training = False

    def setup(self, test_mode: Any = "val") -> None:
        with reported_failures(MEMORY_ADVICE):
            config, self.device = self.config, _choose_device(self.config.machine.device_type)
            with self._timed("loading"):
                resumed = starting_checkpoint(config)
                self.pipeline = config.pipeline.setup(device=self.device, test_mode=test_mode)
                manager = self.pipeline.datamanager
                self.views = manager.train_views().to(self.device)
            reconstruction, steps = self.pipeline.model.reconstruction, config.max_num_iterations
            self.optimisation = Optimisation(reconstruction, self.views, steps, config.machine.seed, manager.region)
            if resumed:
                self._resume(*resumed)
            else:
                self._start()
            manager.train_dataparser_outputs.save_dataparser_transform(self.base_dir / "dataparser_transforms.json")
            self._open_loggers()
            if config.is_viewer_enabled():
                log = self.base_dir / config.viewer.relative_log_filename
                self.viewer_state = AdeleViewer(config.viewer, log, manager.get_datapath(), self.pipeline, trainer=self)

    def train(self) -> None:
        gc.freeze()  # spares the collector the millions of objects that imports made
        with reported_failures(MEMORY_ADVICE):
            try:
                with self._deferred_signals():
                    self._take_steps()
                    self._save_results()
                if self.stop_signal and self.training_state != "completed":
                    raise SystemExit(128 + self.stop_signal)
                if self.viewer_state and not (self.config.viewer.quit_on_train_completion or self.stop_signal):
                    self.viewer_state.serve_until_interrupted(self.step + 1)
            finally:
                gc.unfreeze()  # or extension modules report leaks at exit
                self.shutdown()

    @property
    def can_rest(self) -> bool:
        """A few steps share one rasterisation, which checkpoints leave out. Only between those is resuming exact."""
        return self.optimisation.mesh.spent or self.training_state == "completed"

    def train_iteration(self, step: int) -> dict[str, Tensor]:  # type: ignore[override]
        """One whole step; returns its losses."""
        losses = self.optimisation.step(step)
        self.step = step
        return losses

    def save_checkpoint(self, step: int) -> None:
        if step < 0:
            raise AdeleError("Training has not begun, so there is nothing to save.")
        with self._timed("checkpoints"):
            checkpoint = Checkpoint(
                step=step,
                reconstruction=self.pipeline.model.reconstruction.state_dict(),
                optimisation=self.optimisation.state_dict(),
                model_to_input=self.pipeline.datamanager.model_to_input,
                seconds=self._all_seconds(),
            )
            path = save_checkpoint(checkpoint, self.checkpoint_dir)
            if self.config.save_only_latest_checkpoint and path != self.last_saved:
                for stale in set(list_checkpoints(self.checkpoint_dir)) - {path, self.last_saved}:
                    stale.unlink()
            self.last_saved = path

    def save_if_at_rest(self) -> bool:
        if self.can_rest:
            self.save_checkpoint(self.step)
        return self.can_rest

    def shutdown(self) -> None:
        self.stop_training = True
        if self.viewer_state:
            self.viewer_state.close()
        for logger in writer.EVENT_WRITERS:
            if isinstance(logger, writer.TensorboardWriter):
                logger.tb_writer.close()  # nerfstudio never flushes it

    def _start(self) -> None:
        say(f"Finding the region and the starting shape, on {self.device}.")
        try:
            self.optimisation.start()
        except AdeleError as error:
            raise AdeleError(f"{self.pipeline.datamanager.scene.capture.listing.source}: {error}") from error

    def _resume(self, path: Path, checkpoint: Checkpoint) -> None:
        self.pipeline.load_pipeline(checkpoint, checkpoint["step"])
        self.optimisation.load_state_dict(checkpoint["optimisation"])
        self.step, self.last_saved = checkpoint["step"], path
        self.seconds.update(checkpoint["seconds"])
        say(f"Continuing after step {self.step + 1}, from {path}")

    def _take_steps(self) -> None:
        config, viewer = self.config, self.viewer_state
        steps = config.max_num_iterations
        progress = Progress(steps, self.step + 1)
        save_due = False
        while self.step + 1 < steps:
            if self.can_rest and self.stop_training:
                return
            if save_due and self.save_if_at_rest():
                save_due = False
            if viewer:
                with self._timed("viewer"):
                    viewer.take_turn(self.step + 1)
            if self.can_rest and self.training_state == "paused":
                continue
            losses = self.train_iteration(self.step + 1)
            progress.update(self.step, losses)
            if writer.EVENT_WRITERS:
                with self._timed("logging"):
                    self._log(losses)
            save_due |= self._is_due(config.steps_per_save, SAVES_PER_RUN)
        self.training_state = "completed"

    def _is_due(self, interval: int | None, times_per_run: int = 1) -> bool:
        if interval is None:
            interval = max(self.config.max_num_iterations // times_per_run, 1)
        return interval > 0 and (self.step + 1) % interval == 0

    def _open_loggers(self) -> None:
        config = self.config
        writer.setup_event_writer(
            config.is_wandb_enabled(),
            config.is_tensorboard_enabled(),
            config.is_comet_enabled(),
            log_dir=self.base_dir / config.logging.relative_log_dir,
            experiment_name=str(config.experiment_name),
            project_name=str(config.project_name),
        )
        writer.put_config("config", asdict(config), step=0)

    def _log(self, losses: dict[str, Tensor]) -> None:
        if self._is_due(self.config.logging.steps_per_log):
            writer.put_scalar("Train Loss", float(sum(losses.values())), self.step)
            writer.put_dict("Train Loss Dict", losses, self.step)
            writer.put_dict("Train Metrics Dict", self.optimisation.statistics(), self.step)
        if self._is_due(self.config.steps_per_eval_image, PICTURES_PER_RUN):
            metrics, images = self.pipeline.get_eval_image_metrics_and_images(self.step)
            writer.put_dict("Eval Images Metrics", metrics, self.step)
            for name, image in images.items():
                writer.put_image(f"Eval Images/{name}", image, self.step)
        writer.write_out_storage()

    def _save_results(self) -> None:
        config_path, mesh_path = self.base_dir / "config.yml", self.base_dir / "mesh.ply"
        self.save_checkpoint(self.step)
        if self.training_state != "completed":
            say(f"\nStopped after step {self.step + 1}. Continue with:")
            say(f"  {shlex.join(['ns-train', str(self.config.method_name), '--load-config', str(config_path)])}")
        with self._timed("mesh"):
            model_to_input = self.pipeline.datamanager.model_to_input
            write_mesh(self.pipeline.model.reconstruction, model_to_input, mesh_path, self.views)
        write_whole(self.base_dir / "timings.json", json.dumps(self._all_seconds(), indent=2).encode())
        say(f"Mesh:   {mesh_path}\nConfig: {config_path}")

    def _all_seconds(self) -> dict[str, float]:
        return dict(self.seconds + Counter(self.optimisation.seconds))

    @contextmanager
    def _timed(self, phase: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self.seconds.update({phase: time.perf_counter() - began})

    @contextmanager
    def _deferred_signals(self) -> Iterator[None]:
        """Ctrl-C and SIGTERM let the step finish and the run be saved. A second Ctrl-C quits at once."""

        def stop(number: int, _: Any) -> None:
            if number == self.stop_signal == signal.SIGINT:
                raise KeyboardInterrupt
            self.stop_signal, self.stop_training = number, True

        previous = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)


def _choose_device(wanted: str) -> str:
    if wanted == "cpu":
        return wanted
    if wanted == "cuda" and not torch.cuda.is_available():
        raise AdeleError("--machine.device-type is cuda, but PyTorch finds no CUDA device.")
    return "cuda" if torch.cuda.is_available() else "cpu"
