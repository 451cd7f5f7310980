"""nerfstudio's own commands on one of our runs."""

from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from adele_ns.errors import AdeleError
from adele_ns.host.checkpoints import load_newest
from adele_ns.host.config_file import read_config
from adele_ns.host.options import LOOPBACK, TrainerOptions
from adele_ns.host.pipeline import AdelePipeline
from adele_ns.host.run import require_photos
from adele_ns.host.viewer.viewer import AdeleViewer
from adele_ns.utils.console import reported_failures, was_typed
from adele_ns.utils.devices import choose_device
from adele_ns.utils.patching import replaced


class StockCommand:
    """Runs a parsed command with our loader, which opens moved and damaged runs, and with our viewer."""

    def __init__(self, script: ModuleType, command: Any) -> None:
        self.script, self.command = script, command
        self.kind = type(command).__name__

    def main(self) -> None:
        with reported_failures():
            if self.kind in ("ExportMarchingCubesMesh", "ExportGaussianSplat"):
                raise AdeleError("This export is for other methods. An ADELE run is a mesh already: use adele-mesh.")
            if self.kind == "RunViewer":
                self._use_our_viewer()
            with replaced(self.script, "eval_setup", self._eval_setup):
                self.command.main()

    def _use_our_viewer(self) -> None:
        def start(config: TrainerOptions, pipeline: AdelePipeline, step: int) -> None:
            AdeleViewer(config, pipeline).show_saved_run(step + 1)

        if self.command.vis == "viewer":
            vars(self.script)["_start_viewer"] = start
        if not was_typed("--viewer.websocket-host"):
            self.command.viewer.websocket_host = LOOPBACK

    def _eval_setup(
        self,
        config_path: Path,
        eval_num_rays_per_chunk: int | None = None,
        test_mode: str = "test",
        update_config_callback: Callable[[Any], Any] = lambda config: config,
    ) -> tuple[TrainerOptions, AdelePipeline, Path, int]:
        """Stands in for `nerfstudio.utils.eval_utils.eval_setup`."""
        config = update_config_callback(read_config(config_path))
        require_photos(config)
        path, checkpoint = load_newest(config.get_checkpoint_dir())
        pipeline = config.pipeline.setup(device=choose_device("auto"), test_mode=test_mode)
        pipeline.load_pipeline(checkpoint, checkpoint["step"])
        if self.kind == "ExportTSDFMesh":
            self._fit_volume(pipeline.model.reconstruction.region.corners())
        return config, pipeline.eval(), path, checkpoint["step"]

    def _fit_volume(self, corners: torch.Tensor) -> None:
        """The stock box surrounds the cameras, not the object. Unless the user gave one, take the region's."""
        command, defaults = self.command, type(self.command)
        if (command.bounding_box_min, command.bounding_box_max) == (
            defaults.bounding_box_min,
            defaults.bounding_box_max,
        ):
            command.bounding_box_min, command.bounding_box_max = corners.amin(0).tolist(), corners.amax(0).tolist()
