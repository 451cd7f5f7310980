"""The thread that draws frames for one browser."""

import math
import time
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import partial
from typing import Any

import torch
from nerfstudio.cameras.cameras import Cameras
from nerfstudio.viewer.render_state_machine import RenderStateMachine
from nerfstudio.viewer.utils import CameraState, get_camera
from nerfstudio.viewer_legacy.server.viewer_utils import IOChangeException
from torch import Tensor

from adele_ns.viewing.frame import OUTPUTS, Frame

SHRINKAGE = {"low_move": 3, "low_static": 3, "high": 1}
VOLUMETRIC_SHRINKAGE = {"low_move": 8, "low_static": 4, "high": 1}
VOLUMETRIC_RAYS = 8192
"""In one task, so that training goes on during a slow frame."""
FAR = 1e3
DEPTH_MARGIN = 0.03
"""In half sides of the region. The picture hides only what lies this far behind it, or the mesh would flicker."""


class Renderer(RenderStateMachine):
    """Computes only the outputs on show, by tasks, and is never interrupted in the middle of one.

    Tasks return pictures on the CPU, so that this thread stays off the GPU.
    """

    viewer: Any
    """The AdeleViewer that starts it."""
    output_keys: Any

    def run(self) -> None:
        with suppress(CancelledError):
            self.viewer.tasks.call(partial(self.viewer.greet, self.client))
            super().run()

    def _render_img(self, camera_state: CameraState) -> dict[str, Tensor]:
        self.interrupt_render_flag = False
        names = self._shown()
        shrinkage = (VOLUMETRIC_SHRINKAGE if "volumetric" in names else SHRINKAGE)[self.state]
        longer_side = max(self.viewer.control_panel.max_res / shrinkage, 32)
        shares = min(1 / camera_state.aspect, 1), min(camera_state.aspect, 1)
        camera = get_camera(camera_state, *(math.ceil(longer_side * share) for share in shares))
        frame, outputs = self.viewer.tasks.call(partial(self._draw, camera, names - {"volumetric"}))
        if "volumetric" in names:
            outputs["volumetric"] = self._draw_volume(frame)
        if names != self._shown():
            raise IOChangeException
        # nerfstudio lists the keys in its menu, and reads only those on show.
        return dict.fromkeys(OUTPUTS, outputs[names.pop()]) | outputs

    def _shown(self) -> set[str]:
        panel = self.viewer.control_panel
        names = {panel.output_render, panel.split_output_render} if panel.split else {panel.output_render}
        return names & set(OUTPUTS) or {"rgb"}

    def _draw(self, camera: Cameras, names: set[str]) -> tuple[Frame, dict[str, Tensor]]:
        viewer, panel = self.viewer, self.viewer.control_panel
        camera = camera.to(viewer.pipeline.device)
        crop = panel.crop_obb if panel.crop_viewport else None
        backdrop = None if crop is None else torch.tensor(panel.background_color) / 255
        snapshot = viewer.snapshot()
        frame = Frame(viewer.reconstruction, snapshot, snapshot.look(camera, crop), backdrop)
        outputs = {name: getattr(frame, name)() for name in names}
        if panel.layer_depth:
            depth = frame.hits.distances * (frame.hits.directions @ -camera.camera_to_worlds[0, :, 2])
            depth += DEPTH_MARGIN * viewer.reconstruction.region.scale
            outputs["gl_z_buf_depth"] = torch.where(frame.hit, depth, FAR)[..., None]
        return frame, {name: image.cpu() for name, image in outputs.items()}

    def _draw_volume(self, frame: Frame) -> Tensor:
        height, width = frame.hit.shape
        rows, strips = max(VOLUMETRIC_RAYS // width, 1), []
        for top in range(0, height, rows):
            if self.interrupt_render_flag:
                raise IOChangeException
            strips.append(self.viewer.tasks.call(partial(_strip, frame, slice(top, top + rows))))
        return torch.cat(strips)

    def _send_output_to_viewer(self, outputs: dict[str, Any], static_render: bool = True) -> None:
        began = time.monotonic()
        self.output_keys = set(outputs)  # the menu is complete already, and need not list the depth buffer
        super()._send_output_to_viewer(outputs, static_render)
        self.viewer.sending_seconds += time.monotonic() - began


def _strip(frame: Frame, rows: slice) -> Tensor:
    return frame.volumetric(rows).cpu()
