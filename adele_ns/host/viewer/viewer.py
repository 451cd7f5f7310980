"""nerfstudio's viewer, taking turns with training."""

import math
import time
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from nerfstudio.configs.base_config import ViewerConfig
from nerfstudio.engine.trainer import Trainer
from nerfstudio.viewer.render_state_machine import RenderAction
from nerfstudio.viewer.viewer import VISER_NERFSTUDIO_SCALE_RATIO, Viewer
from torch import Tensor
from viser import ClientHandle

from adele_ns.data.dataset import pixel_batch
from adele_ns.data.outputs import host_cameras
from adele_ns.geometry.views import Views
from adele_ns.host.pipeline import AdelePipeline
from adele_ns.host.viewer.export_button import ExportButton
from adele_ns.host.viewer.overlays import Overlays, in_viewer_units
from adele_ns.host.viewer.renderer import Renderer
from adele_ns.host.viewer.server import guarded_server
from adele_ns.host.viewer.task_queue import TaskQueue
from adele_ns.utils.console import say
from adele_ns.viewing.frame import OUTPUTS
from adele_ns.viewing.snapshot import Snapshot

IDLE_TRAINING_SHARE = 0.95
THUMBNAIL_SIDE = 100


class AdeleViewer(Viewer):
    """Training keeps half of the time while the camera moves, and the "Train Util" share while it rests."""

    trainer: Trainer | None
    pipeline: AdelePipeline

    def __init__(
        self, config: ViewerConfig, log_filename: Path, datapath: Path, pipeline: AdelePipeline, **others: Any
    ) -> None:
        self.tasks, self.reconstruction = TaskQueue(), pipeline.model.reconstruction
        self.sending_seconds = 0.0
        self.camera_handles = {}
        self._snapshot: Snapshot | None = None
        self._next_turn = self._refreshed_at = self._cost_at_refresh = 0.0
        # viser counts up from a busy port by itself; nerfstudio would probe for a free one on every interface.
        config = replace(config, websocket_port=config.websocket_port or config.websocket_port_default)
        with guarded_server():
            trainer = others.get("trainer")
            super().__init__(config, log_filename, datapath, pipeline, trainer, share=config.make_share_url)
        # Without the title bar, whose logo comes from the internet.
        self.viser_server.gui.configure_theme(control_layout="collapsible", dark_mode=True, brand_color=(255, 211, 105))
        self.control_panel.update_output_options(list(OUTPUTS))
        self.control_panel._train_util.value = IDLE_TRAINING_SHARE
        self.pause_train.visible &= trainer is not None
        with self.viser_server.gui.add_folder("ADELE", order=self.stats_markdown.order + 1e-6):
            self.overlays = Overlays(self.viser_server, self.reconstruction, self._redraw_overlays)
            ExportButton(self.viser_server, self.control_panel, log_filename.parent, self._save)
        say(f"Viewer: http://{config.websocket_host}:{self.viser_server.get_port()}")

    def snapshot(self) -> Snapshot:
        """The mesh as of the last refresh: extracting it for every frame would make moving slow."""
        if self._snapshot is None:
            self._snapshot, self.last_step = self.pipeline.model.snapshot(), self.step
        return self._snapshot

    def take_turn(self, steps_done: int) -> None:
        """Called by the training thread between steps, and over and over while training rests."""
        self.step = steps_done
        resting = self.trainer is None or self.trainer.training_state != "training"
        began = time.monotonic()
        if resting or began >= self._next_turn:
            if self.render_statemachines and self.step != self.last_step and (resting or self._can_afford_refresh()):
                self._refresh()
            self.tasks.run_one(patience=0.05 if resting else 0)
            self._next_turn = 2 * time.monotonic() - began

    def serve_until_interrupted(self, steps_done: int) -> None:
        say("Press Ctrl-C to close the viewer.")
        self.pause_train.visible = False
        self.update_step(steps_done)
        with suppress(KeyboardInterrupt):
            while True:
                self.take_turn(steps_done)

    def close(self) -> None:
        """A thread that is still inside PyTorch when Python exits would abort the process."""
        self.tasks.close()
        for renderer in list(self.render_statemachines.values()):
            renderer.running = False
            renderer.join()

    def init_scene(self, *_: Any, **__: Any) -> None:
        """Deferred until a browser connects."""

    def update_scene(self, step: int, num_rays_per_batch: int | None = None) -> None:
        """ns-viewer's last call before it idles."""
        self.serve_until_interrupted(step + 1)
        self.close()
        raise SystemExit

    def handle_new_client(self, client: ClientHandle) -> None:
        renderer = Renderer(self, VISER_NERFSTUDIO_SCALE_RATIO, client)
        renderer.start()
        self.render_statemachines[client.client_id] = renderer

        @client.camera.on_update
        def _(_: Any) -> None:
            if self.ready:
                renderer.action(RenderAction("move", self.get_camera_state(client)))

    def greet(self, client: ClientHandle) -> None:
        """Draw the cameras for the first browser, and start each just ahead of a photo, orbiting the region."""
        views = self.reconstruction.sound_views(self.pipeline.datamanager.train_views())
        if not self.camera_handles:
            super().init_scene(Thumbnails(views), "training")  # type: ignore[arg-type]
        eyes, centre = views.cameras.eyes, self.reconstruction.region.centre.cpu()
        client.camera.position = in_viewer_units(eyes[eyes[:, 2].median(0).indices].lerp(centre, 0.3))
        client.camera.look_at = in_viewer_units(centre)

    def _can_afford_refresh(self) -> bool:
        share = self.control_panel.train_util
        cost = self.tasks.seconds + self.sending_seconds - self._cost_at_refresh
        return (time.monotonic() - self._refreshed_at) * (1 - share) > cost

    def _refresh(self) -> None:
        self._refreshed_at = time.monotonic()
        self._cost_at_refresh = self.tasks.seconds + self.sending_seconds
        self._snapshot = None
        self.overlays.draw(self.snapshot().mesh)
        self.tasks.seconds += time.monotonic() - self._refreshed_at
        self.update_step(self.step)
        for renderer in list(self.render_statemachines.values()):
            renderer.action(RenderAction("step", self.get_camera_state(renderer.client)))

    def _redraw_overlays(self) -> None:
        with suppress(CancelledError):
            self.tasks.call(lambda: self.overlays.draw(self.snapshot().mesh))
            self._trigger_rerender()

    def _save(self) -> None:
        if trainer := self.trainer:
            self.tasks.call(lambda: trainer.save_checkpoint(self.step - 1))


class Thumbnails:
    """What nerfstudio reads of a dataset to draw its cameras, without decoding the photos again."""

    def __init__(self, views: Views) -> None:
        self.views, self.cameras = views, host_cameras(views.cameras)

    def __len__(self) -> int:
        return len(self.views)

    def __getitem__(self, index: int) -> dict[str, Tensor]:
        width, height = self.views.cameras.sizes[index].tolist()
        stride = math.ceil(min(width, height) / THUMBNAIL_SIDE)
        return pixel_batch(self.views.rgba[index, :height:stride, :width:stride])
