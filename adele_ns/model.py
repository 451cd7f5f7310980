"""The reconstruction, as a nerfstudio Model."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import torch
from nerfstudio.cameras.cameras import Cameras
from nerfstudio.cameras.rays import RayBundle
from nerfstudio.data.scene_box import OrientedBox, SceneBox
from nerfstudio.engine.callbacks import TrainingCallback, TrainingCallbackLocation
from nerfstudio.model_components import renderers
from nerfstudio.models.base_model import Model, ModelConfig
from nerfstudio.utils.colormaps import apply_depth_colormap
from torch import Tensor
from tyro.conf import AvoidSubcommands, Suppress

from adele_ns.field import AdeleField, AdeleFieldConfig
from adele_ns.geometry.cameras import averaged
from adele_ns.geometry.views import ViewBatch
from adele_ns.settings import Settings
from adele_ns.training.optimisation import Optimisation
from adele_ns.training.optimiser import ParamGroups, param_groups
from adele_ns.training.reconstruction import Reconstruction
from adele_ns.utils.image_metrics import psnr, ssim
from adele_ns.viewing.camera_optimizer import AdeleCameraOptimizer, CameraOptimiserConfig
from adele_ns.viewing.frame import Frame, LazyOutputs
from adele_ns.viewing.snapshot import Snapshot


@dataclass
class AdeleModelConfig(ModelConfig):
    """The method."""

    _target: type = field(default_factory=lambda: AdeleModel)
    sdf_field: AdeleFieldConfig = field(default_factory=AdeleFieldConfig)
    """The signed distance and its colours."""
    settings: AvoidSubcommands[Settings] = field(default_factory=Settings)
    """What is learned, and how."""
    camera_optimizer: CameraOptimiserConfig = field(default_factory=CameraOptimiserConfig)
    """The same switch as settings.refine-poses, by nerfstudio's name."""
    antialiasing: int = 2
    """Samples per pixel side in ns-eval and ns-render."""

    enable_collider: Suppress[bool] = False
    collider_params: Suppress[dict[str, float] | None] = None
    loss_coefficients: Suppress[dict[str, float]] = field(default_factory=dict)
    eval_num_rays_per_chunk: Suppress[int] = 4096
    prompt: Suppress[str | None] = None


class AdeleModel(Model):
    """Trains the field through the volumetric and the mesh renderer, and shows the mesh. See docs/extending.md."""

    config: AdeleModelConfig
    optimisation: Optimisation
    """The renderers, losses and refinements. The trainer sets it before the first step."""

    def __init__(self, config: AdeleModelConfig, num_train_data: int, **kwargs: Any) -> None:
        super().__init__(config, SceneBox(torch.tensor([[-1.0] * 3, [1.0] * 3])), num_train_data, **kwargs)
        self.reconstruction: Reconstruction = Reconstruction(config.settings, self.field)
        self.camera_optimizer = AdeleCameraOptimizer(config.camera_optimizer, num_train_data, self.reconstruction.poses)
        self._snapshot: Snapshot | None = None

    def populate_modules(self) -> None:
        self.field: AdeleField = self.config.sdf_field.setup(
            settings=self.config.settings.networks, region=lambda: self.reconstruction.region
        )

    def get_param_groups(self) -> ParamGroups:
        return param_groups(self.reconstruction)

    def get_training_callbacks(self, training_callback_attributes: Any) -> list[TrainingCallback]:
        core = self.optimisation
        jobs = core.begin_step, core.refine_poses, core.screen_photos, core.refine_grid
        return [TrainingCallback([TrainingCallbackLocation.BEFORE_TRAIN_ITERATION], job) for job in jobs]

    def get_outputs(self, ray_bundle: ViewBatch | RayBundle) -> Mapping[str, Any]:  # type: ignore[override]
        """Of a batch of views, what both renderers give for training. Of rays, the mesh's look, without gradients."""
        if isinstance(ray_bundle, ViewBatch):
            return self.optimisation.render(ray_bundle)
        with torch.no_grad():
            return Frame(self.reconstruction, self.snapshot(), self.snapshot().cast(ray_bundle)).outputs()

    def get_metrics_dict(self, outputs: Any, batch: Any) -> dict[str, Any]:
        return self.optimisation.statistics() if self.training else {}

    def get_loss_dict(self, outputs: Any, batch: Any, metrics_dict: Any = None) -> dict[str, Tensor]:
        """The weighted losses, whose sum is minimised. In evaluation, the colour error of a batch of rays."""
        if self.training:
            return self.optimisation.losses(outputs)
        return {"colour": (outputs["rgb"] - batch["image"].to(self.device)).abs().mean()}

    def added_state(self) -> dict[str, Tensor]:
        """What a subclass has added to the state."""
        own = ("reconstruction.", "field.", "camera_optimizer.", "device_indicator_param")
        return {name: value for name, value in self.state_dict().items() if not name.startswith(own)}

    def snapshot(self) -> Snapshot:
        """The present mesh."""
        mesh = self.reconstruction.mesh()
        if self._snapshot is None or self._snapshot.mesh is not mesh:
            self._snapshot = Snapshot(mesh)
        return self._snapshot

    def get_outputs_for_camera_ray_bundle(self, camera_ray_bundle: RayBundle) -> Mapping:  # type: ignore[override]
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
