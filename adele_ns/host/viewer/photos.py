"""The photos on the page: their cameras in the scene, and a sheet that shows what the masks take for the subject."""

import base64
import io
import math
from contextlib import suppress

import numpy as np
from nerfstudio.configs.base_config import ViewerConfig
from PIL import Image, ImageOps
from viser import CameraFrustumHandle, ClientHandle, SceneNodePointerEvent, ViserServer
from viser.transforms import SO3

from adele_ns.capture.frame import cameras_in_model
from adele_ns.capture.image_cache import ImageCache
from adele_ns.capture.lens import fitted
from adele_ns.capture.masks import MaskMeanings
from adele_ns.capture.shots import Capture
from adele_ns.capture.split import evenly_spaced
from adele_ns.errors import AdeleError
from adele_ns.geometry.cameras import Pinholes
from adele_ns.geometry.views import Views
from adele_ns.host.viewer.overlays import in_viewer_units

THUMBNAIL_SIDE, SHEET_COLUMNS, SHEET_ROWS = 120, 3, 2
CAMERA_COLOUR = (150, 150, 150)
BACKGROUND_BRIGHTNESS = 0.25
OVERVIEW = (14.0, 14.0, 10.0)
"""A place from which all cameras are in sight: the model frame bounds them."""
OVERVIEW_ENLARGEMENT = 8


class Photos:
    def __init__(self, server: ViserServer, config: ViewerConfig) -> None:
        self.server, self.config = server, config
        self.cameras: dict[int, CameraFrustumHandle] = {}
        self.sheet = server.gui.add_markdown("", visible=False)
        server.on_client_connect(_stand_back)

    def show_capture(self, capture: Capture, posed: bool) -> None:
        """What is known while poses and masks are being found."""
        shots, frame = capture.train, capture.model_to_input
        if posed:
            self.show_cameras(cameras_in_model(shots, [shot.lens for shot in shots], frame))
        if shots := [shot for shot in shots if shot.found_mask and shot.found_mask.exists()]:
            shots = [shots[index] for index in evenly_spaced(len(shots), SHEET_COLUMNS * SHEET_ROWS)]
            sizes = [fitted(shot.lens.size, THUMBNAIL_SIDE) for shot in shots]
            with suppress(AdeleError):  # a damaged photo is for the run to judge
                self.show_subject(ImageCache(shots, sizes, frame, lambda: MaskMeanings(found=True)).views())

    def show_cameras(self, cameras: Pinholes, views: Views | None = None, from_afar: bool = True) -> None:
        """In place of the earlier ones. A click on one looks through it."""
        most = self.config.max_num_display_images
        shown = evenly_spaced(len(cameras), len(cameras) if most < 0 else most)
        visible = all(handle.visible for handle in self.cameras.values())
        for index in self.cameras.keys() - set(shown):
            self.cameras.pop(index).remove()
        for index in shown:
            width, height = cameras.sizes[index].tolist()
            self.cameras[index] = self.server.scene.add_camera_frustum(
                f"/cameras/camera_{index:05d}",
                fov=2 * math.atan(height / 2 / float(cameras.intrinsics[index, 1])),
                aspect=width / height,
                scale=self.config.camera_frustum_scale * (OVERVIEW_ENLARGEMENT if from_afar else 1),
                color=CAMERA_COLOUR,
                image=None if views is None else _thumbnail(views, index),
                wxyz=SO3.from_matrix(cameras.rotations[index].numpy(force=True)).wxyz,
                position=in_viewer_units(cameras.eyes[index]),
                visible=visible,
            )
            self.cameras[index].on_click(_look_through)

    def show_subject(self, views: Views) -> None:
        self.sheet.visible = views.has_masks
        if not views.has_masks:
            return
        side, file = THUMBNAIL_SIDE, io.BytesIO()
        sheet = Image.new("RGB", (side * SHEET_COLUMNS, side * SHEET_ROWS))
        for place, index in enumerate(evenly_spaced(len(views), SHEET_COLUMNS * SHEET_ROWS)):
            tile = ImageOps.pad(Image.fromarray(_thumbnail(views, index)), (side, side))
            sheet.paste(tile, (place % SHEET_COLUMNS * side, place // SHEET_COLUMNS * side))
        sheet.save(file, "JPEG", quality=90)
        source = f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
        self.sheet.content = (
            f'<small>The subject, by the masks:</small>\n\n<img alt="The subject" width="100%" src="{source}"/>'
        )


def _thumbnail(views: Views, index: int) -> np.ndarray:
    """[H, W, 3], dimmed outside the silhouette."""
    width, height = views.cameras.sizes[index].tolist()
    stride = max(max(width, height) // THUMBNAIL_SIDE, 1)
    rgba = views.rgba[index, :height:stride, :width:stride].numpy(force=True)
    return (rgba[..., :3] * np.maximum(rgba[..., 3:] / 255, BACKGROUND_BRIGHTNESS)).astype(np.uint8)


def _stand_back(client: ClientHandle) -> None:
    client.camera.position = OVERVIEW
    client.camera.look_at = (0.0, 0.0, 0.0)


def _look_through(event: SceneNodePointerEvent) -> None:
    event.client.camera.position = event.target.position
    event.client.camera.wxyz = event.target.wxyz
