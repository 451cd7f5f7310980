"""nerfstudio's viewer, taking turns with training."""

import time
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import nerfstudio.viewer.viewer
import viser
from nerfstudio.engine.trainer import Trainer
from nerfstudio.viewer.control_panel import ControlPanel
from nerfstudio.viewer.render_state_machine import RenderAction
from nerfstudio.viewer.viewer import VISER_NERFSTUDIO_SCALE_RATIO, Viewer
from viser import ClientHandle, GuiEvent, ViserServer

from adele_ns.host.options import TrainerOptions
from adele_ns.host.pipeline import AdelePipeline
from adele_ns.host.viewer.export_tab import ExportTab
from adele_ns.host.viewer.notice import run_notice
from adele_ns.host.viewer.overlays import Overlays, in_viewer_units
from adele_ns.host.viewer.page import Page
from adele_ns.host.viewer.renderer import Renderer
from adele_ns.host.viewer.task_queue import TaskQueue
from adele_ns.utils.console import say
from adele_ns.utils.patching import replaced
from adele_ns.viewing.frame import OUTPUTS
from adele_ns.viewing.snapshot import Snapshot

IDLE_TRAINING_SHARE = 0.95
DOUBLE_CLICK_SECONDS = 0.5


class AdeleViewer(Viewer):
    """Training keeps half of the time while the camera moves, and the "Train Util" share while it rests."""

    trainer: Trainer | None
    pipeline: AdelePipeline

    def __init__(self, run: TrainerOptions, pipeline: AdelePipeline, trainer: Trainer | None = None) -> None:
        self.run, self.page = run, Page.of(run)
        self.tasks, self.reconstruction = TaskQueue(), pipeline.model.reconstruction
        self.sending_seconds = 0.0
        self.camera_handles = self.page.photos.cameras
        self._snapshot: Snapshot | None = None
        self._next_turn = self._refreshed_at = self._cost_at_refresh = self._switched_at = 0.0
        self._greeted = False
        server, folder = self.page.server, run.get_base_dir()
        # Given no port, nerfstudio would probe for a free one on every interface.
        config = replace(run.viewer, websocket_port=server.get_port())
        with (
            replaced(viser, "ViserServer", lambda **_: server),
            replaced(server.gui, "configure_theme", lambda **_: None),
            replaced(nerfstudio.viewer.viewer, "populate_export_tab", self._add_export_tab),
        ):
            # It keeps camera paths in what it takes for the photos' folder.
            super().__init__(config, folder / config.relative_log_filename, folder, pipeline, trainer)
        self.page.photos.sheet.visible = False
        self.control_panel.update_output_options(list(OUTPUTS))
        self.control_panel._train_util.value = IDLE_TRAINING_SHARE
        with server.gui.add_folder("ADELE", order=self.stats_markdown.order + 1e-6):
            self.overlays = Overlays(server, self.reconstruction, self.control_panel, self.snapshot)
        self.show_training_controls()

    def snapshot(self) -> Snapshot:
        """The mesh as of the last refresh: extracting it for every frame would make moving slow."""
        if self._snapshot is None:
            self._snapshot, self.last_step = self.pipeline.model.snapshot(), self.step
        return self._snapshot

    def take_turn(self, steps_done: int) -> None:
        """Called by the training thread between steps, and over and over while training rests."""
        self.step = steps_done
        self.show_training_controls()
        resting = self._state != "training"
        began = time.monotonic()
        if resting or began >= self._next_turn:
            if self.render_statemachines:
                if self.step != self.last_step and (resting or self._can_afford_refresh()):
                    self._refresh()
                self.overlays.update(self.last_step)
                self.tasks.seconds += time.monotonic() - began
            self.tasks.run_one(patience=0.05 if resting else 0)
            self._next_turn = 2 * time.monotonic() - began

    def serve_until_interrupted(self, steps_done: int) -> None:
        say("Press Ctrl-C to close the viewer.")
        with suppress(KeyboardInterrupt):
            while True:
                self.take_turn(steps_done)

    def close(self) -> None:
        """Waits for an export that is under way. A thread still inside PyTorch at exit would abort the process."""
        self.trainer = None
        self.show_training_controls()
        self.tasks.close()
        for renderer in list(self.render_statemachines.values()):
            renderer.running = False
            renderer.join()
        self.export_tab.close()

    def show_saved_run(self, steps_done: int) -> None:
        """All that ns-viewer does once it has loaded the run."""
        self.page.outcome = run_notice(self.run, steps_done)
        self.serve_until_interrupted(steps_done)
        self.close()
        self.page.close()

    def make_stats_markdown(self, step: int | None, res: str | None) -> str:
        """The page's status has the step."""
        return f"<small>Resolution: {res}</small>"

    def handle_new_client(self, client: ClientHandle) -> None:
        renderer = Renderer(self, VISER_NERFSTUDIO_SCALE_RATIO, client)
        renderer.start()
        self.render_statemachines[client.client_id] = renderer

        @client.camera.on_update
        def _(_: Any) -> None:
            if self.ready:
                renderer.action(RenderAction("move", self.get_camera_state(client)))

    def greet(self, client: ClientHandle) -> None:
        """Draw the refined cameras for the first browser, and start each just ahead of a photo, orbiting the region."""
        views = self.reconstruction.sound_views(self.pipeline.datamanager.train_views())
        if not self._greeted:
            self._greeted = True
            self.page.photos.show_cameras(views.cameras, views, from_afar=False)
        eyes, centre = views.cameras.eyes, self.reconstruction.region.centre.cpu()
        client.camera.position = in_viewer_units(eyes[eyes[:, 2].median(0).indices].lerp(centre, 0.3))
        client.camera.look_at = in_viewer_units(centre)

    def toggle_pause_button(self) -> None:
        """The buttons follow the trainer's state instead."""

    def _toggle_training_state(self, event: GuiEvent) -> None:
        """Each button sets its own state, so that a second click, or a second browser's, does not undo the first."""

        def switch() -> None:
            if self.trainer and self._state != "completed":
                self.trainer.training_state = "paused" if event.target is self.pause_train else "training"
                self._switched_at = time.monotonic()

        with suppress(CancelledError):
            self.tasks.call(switch)

    @property
    def _state(self) -> Literal["training", "paused", "completed"]:
        return self.trainer.training_state if self.trainer else "completed"

    def show_training_controls(self) -> None:
        """A button appears under the pointer that clicked the other, so it sits out the rest of a double click."""
        for button, state in (self.pause_train, "training"), (self.resume_train, "paused"):
            button.disabled = time.monotonic() < self._switched_at + DOUBLE_CLICK_SECONDS
            button.visible = self._state == state
        for control in self.control_panel._train_speed, self.control_panel._train_util:
            control.set_hidden(self._state == "completed")

    def _can_afford_refresh(self) -> bool:
        share = self.control_panel.train_util
        cost = self.tasks.seconds + self.sending_seconds - self._cost_at_refresh
        return (time.monotonic() - self._refreshed_at) * (1 - share) > cost

    def _refresh(self) -> None:
        self._refreshed_at = time.monotonic()
        self._cost_at_refresh = self.tasks.seconds + self.sending_seconds
        self._snapshot = None
        self.snapshot()
        for renderer in list(self.render_statemachines.values()):
            renderer.action(RenderAction("step", self.get_camera_state(renderer.client)))

    def _add_export_tab(self, server: ViserServer, panel: ControlPanel, config_path: Path, _: Any) -> None:
        self.export_tab = ExportTab(server, panel, config_path, self._save)

    def _save(self) -> None:
        if trainer := self.trainer:
            with suppress(CancelledError):  # the run has ended, and has saved its last step itself
                self.tasks.call(lambda: trainer.save_checkpoint(self.step - 1))
