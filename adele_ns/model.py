"""The reconstruction, as a nerfstudio Model."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any

import torch
from nerfstudio.cameras.cameras import Cameras
from nerfstudio.cameras.rays import RayBundle
from nerfstudio.data.scene_box import OrientedBox
from nerfstudio.model_components import renderers
from nerfstudio.models.base_model import Model
from nerfstudio.utils.colormaps import apply_depth_colormap
from torch import Tensor

from adele_ns.field import AdeleField
from adele_ns.host.config import AdeleModelConfig
from adele_ns.training.reconstruction import Reconstruction
from adele_ns.utils.image_metrics import psnr, ssim
from adele_ns.viewing.camera_optimizer import AdeleCameraOptimizer
from adele_ns.viewing.frame import Frame, LazyOutputs, averaged
from adele_ns.viewing.snapshot import Snapshot


class AdeleModel(Model):
    """Renders the mesh, and the volume for comparison. The core's `Optimisation` trains it, with both renderers."""

    config: AdeleModelConfig

    def populate_modules(self) -> None:
        self.reconstruction = Reconstruction(self.config.settings)
        self.field = AdeleField(self.reconstruction)
        self.camera_optimizer = AdeleCameraOptimizer(
            self.config.camera_optimizer, self.num_train_data, self.reconstruction.poses
        )
        self._snapshot: Snapshot | None = None

    def get_param_groups(self) -> dict[str, Any]:
        """None: the grid changes size, so the optimiser stays with the core."""
        return {}

    def snapshot(self) -> Snapshot:
        """The present mesh."""
        mesh = self.reconstruction.mesh()
        if self._snapshot is None or self._snapshot.mesh is not mesh:
            self._snapshot = Snapshot(mesh)
        return self._snapshot

    @torch.no_grad()
    def get_outputs(self, ray_bundle: RayBundle) -> LazyOutputs:  # type: ignore[override]
        snapshot = self.snapshot()
        return Frame(self.reconstruction, snapshot, snapshot.cast(ray_bundle)).outputs()

    def get_outputs_for_camera_ray_bundle(self, camera_ray_bundle: RayBundle) -> LazyOutputs:  # type: ignore[override]
        return self.get_outputs(camera_ray_bundle.to(self.device))

    @torch.no_grad()
    def get_outputs_for_camera(  # type: ignore[override]
        self, camera: Cameras, obb_box: OrientedBox | None = None, samples: int | None = None
    ) -> LazyOutputs:
        snapshot, samples = self.snapshot(), samples or self.config.antialiasing
        camera = self.camera_optimizer.refined(camera.to(self.device))
        backdrop = renderers.BACKGROUND_COLOR_OVERRIDE  # set around a cropped render, and gone when outputs are read

        @cache
        def frame(factor: int) -> Frame:
            enlarged = replace(camera)
            enlarged.rescale_output_resolution(factor)
            return Frame(self.reconstruction, snapshot, snapshot.look(enlarged, obb_box), backdrop)

        outputs = frame(1).outputs()
        if samples > 1:
            outputs["rgb"] = lambda: averaged(frame(samples).rgb(), samples)
            outputs["accumulation"] = lambda: averaged(frame(samples).accumulation(), samples)
        return outputs

    def get_loss_dict(self, outputs: Any, batch: Any, metrics_dict: Any = None) -> dict[str, Tensor]:
        """The colour error of a batch of rays, for evaluation."""
        return {"colour": (outputs["rgb"] - batch["image"].to(self.device)).abs().mean()}

    def get_rgba_image(self, outputs: Mapping[str, Tensor], output_name: str = "rgb") -> Tensor:
        return torch.cat([outputs[output_name], outputs["accumulation"]], -1)

    def get_image_metrics_and_images(
        self, outputs: Mapping[str, Tensor], batch: dict[str, Tensor]
    ) -> tuple[dict[str, float], dict[str, Tensor]]:
        """PSNR and SSIM of the usable pixels. There is no LPIPS, which would download its weights."""
        render, photo, usable = outputs["rgb"], batch["image"].to(self.device), batch["mask"][..., 0].to(self.device)
        scores = {score.__name__: score(render, photo, usable) for score in (psnr, ssim)}
        images = {
            "img": torch.cat([photo, render], 1),
            "normals": outputs["normals"],
            "clay": outputs["clay"],
            "depth": apply_depth_colormap(outputs["depth"], outputs["accumulation"]),
        }
        return scores, images
