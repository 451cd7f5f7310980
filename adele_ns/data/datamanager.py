"""The DataManager: batches of views for training, and rays and images for nerfstudio's stock commands."""

from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import torch
from nerfstudio.cameras.cameras import Cameras
from nerfstudio.cameras.rays import RayBundle
from nerfstudio.configs.dataparser_configs import AnnotatedDataParserUnion
from nerfstudio.data.datamanagers.base_datamanager import DataManager, VanillaDataManager
from nerfstudio.data.datamanagers.full_images_datamanager import FullImageDatamanagerConfig
from nerfstudio.data.dataparsers.colmap_dataparser import ColmapDataParserConfig
from nerfstudio.data.pixel_samplers import PixelSampler, PixelSamplerConfig
from nerfstudio.data.utils.dataloaders import FixedIndicesEvalDataloader
from tyro.conf import Suppress

from adele_ns.capture.options import CaptureOptions
from adele_ns.capture.scene import Scene
from adele_ns.data.dataparser import AdeleDataParserConfig
from adele_ns.data.dataset import CachedDataset, pixel_batch
from adele_ns.data.outputs import host_cameras
from adele_ns.data.starting_depth import starting_depths
from adele_ns.data.stock import read_with_stock_parser
from adele_ns.errors import AdeleError
from adele_ns.geometry.depths import Depths
from adele_ns.geometry.views import ViewBatch, Views
from adele_ns.sources.inputs import Inputs, Watcher
from adele_ns.training.view_sampler import ViewSampler


@dataclass
class AdeleDataManagerConfig(CaptureOptions, FullImageDatamanagerConfig):
    """How photos become training views."""

    _target: type = field(default_factory=lambda: AdeleDataManager)
    dataparser: AnnotatedDataParserUnion = field(default_factory=AdeleDataParserConfig)
    run_dir: Suppress[Path | None] = None
    """The run's folder, which keeps the frames, poses and masks that it derived."""
    sized_for_gpu: Suppress[bool] = False
    """Fixed when the run is planned, so that it keeps its resolution on any other device."""

    # `ns-render dataset` insists on this base class. Its options do nothing here, so they are hidden.
    masks_on_gpu: Suppress[bool] = False
    images_on_gpu: Suppress[bool] = False
    camera_res_scale_factor: Suppress[float] = 1.0
    eval_num_images_to_sample_from: Suppress[int] = -1
    eval_num_times_to_repeat_images: Suppress[int] = -1
    eval_image_indices: Suppress[None] = None
    cache_images: Suppress[Literal["cpu"]] = "cpu"
    cache_images_type: Suppress[Literal["uint8"]] = "uint8"
    max_thread_workers: Suppress[None] = None
    train_cameras_sampling_strategy: Suppress[Literal["random"]] = "random"
    train_cameras_sampling_seed: Suppress[int] = 0
    fps_reset_every: Suppress[int] = 0

    @property
    def inputs(self) -> Inputs:
        data, parser = Path(self.data or self.dataparser.data), self.dataparser
        if isinstance(parser, AdeleDataParserConfig):
            return Inputs(data, self.run_dir, parser)
        return Inputs(data, self.run_dir, partial(read_with_stock_parser, replace(parser, data=data)))

    def bind_to_run(
        self, run_dir: Path, finds_subject: bool, device: torch.device, watcher: Watcher | None = None
    ) -> None:
        """Derive frames, poses and masks into a new run's folder, unless an earlier run hands its own on."""
        earlier, self.run_dir = self.run_dir, run_dir
        if earlier is None:
            self.inputs.derive(self, finds_subject, device, watcher)
        elif earlier != run_dir:
            self.inputs.inherit(earlier)


class AdeleDataManager(VanillaDataManager):
    """Constructing it reads poses and the photos' headers; pixels are decoded when they are first asked for.

    Several stock commands insist on the base class, none of whose loading is used.
    """

    config: AdeleDataManagerConfig  # type: ignore[assignment]
    train_pixel_sampler: PixelSampler
    view_sampler: ViewSampler
    """Deals out `train_views()`. The trainer sets it before the first step."""

    def __init__(
        self,
        config: AdeleDataManagerConfig,
        device: torch.device | str = "cpu",
        test_mode: Literal["test", "val", "inference"] = "val",
        reads_files: bool = True,
        **kwargs: Any,
    ) -> None:
        DataManager.__init__(self)
        self.config, self.device, self.test_mode = config, device, test_mode
        self.world_size = 1  # `ns-render dataset` reads it
        if not reads_files:  # a rank that is sent its views
            return
        config.data = config.dataparser.data = Path(config.data or config.dataparser.data)
        parser, capture = config.dataparser, config.inputs.read()
        # The other parsers apply their factor themselves.
        downscale = isinstance(parser, AdeleDataParserConfig | ColmapDataParserConfig) and parser.downscale_factor
        self.scene = Scene(capture, config, config.sized_for_gpu, downscale or 1)
        self.model_to_input = torch.from_numpy(capture.model_to_input)
        """[4, 4] float64 similarity from the model frame to the frame and units of the user's poses."""
        self.region = self.scene.region
        """The user's box in the model frame, or None."""
        self.has_held_out_views = bool(capture.held_out)
        """If not, evaluation runs on the training views."""

        self.train_dataset = CachedDataset(self.scene.train, capture.model_to_input)
        self.eval_dataset = CachedDataset(self.scene.eval, capture.model_to_input)
        for dataset in (self.train_dataset, self.eval_dataset):
            if dataset.images is self.scene.train:  # the model applies refined poses by this
                dataset.cameras.metadata = {"train_index": torch.arange(len(dataset))[:, None]}
        self.train_dataparser_outputs = self.train_dataset._dataparser_outputs
        self.train_pixel_sampler = PixelSamplerConfig().setup()  # the exporters set its batch size
        self.eval_dataloader = self.fixed_indices_eval_dataloader = FixedIndicesEvalDataloader(
            self.eval_dataset, device=device
        )
        self._train_views: Views | None = None

    def train_views(self) -> Views:
        """On the CPU. The first call decodes the photos and logs what was understood."""
        if self._train_views is None:
            self._train_views, summary = self.scene.load_train_views()
            print("\n".join(summary), flush=True)
        return self._train_views

    def train_indices(self) -> torch.Tensor:
        """[V] each training view's index in `train_dataset`, which also holds the photos that were skipped."""
        return torch.tensor(self.scene.useful)

    def starting_depths(self, wanted: bool) -> Depths | None:
        """From the source that the options name or, if `wanted`, the best available. None leaves it to stereo."""
        return starting_depths(self.scene, self.config, wanted, torch.device(self.device))

    def eval_views(self) -> Views:
        """The held-out views or, if there are none, the training views. On the CPU."""
        return self.scene.eval.views() if self.has_held_out_views else self.train_views()

    def require_same_poses(self, model_to_input: torch.Tensor) -> None:
        """The model frame follows from the poses, so other poses would put the photos beside a reconstruction."""
        now = self.model_to_input
        if not torch.allclose(now, model_to_input, rtol=1e-5, atol=1e-5 * float(now[:3, :3].norm())):
            raise AdeleError(f"The poses in {self.config.data} are not the ones that this run was trained on.")

    def require_same_photos(self, photos: torch.Tensor, had_masks: bool) -> None:
        """Poses and exposures are stored by view, and a changed mask can change which photos are skipped."""
        if had_masks and not self.scene.meanings.has_silhouettes:
            raise AdeleError(
                f"This run was trained with masks, which neither {self.config.data} nor its folder has now."
            )
        if not torch.equal(self.train_indices(), photos):
            raise AdeleError(f"The usable photos in {self.config.data} are not the ones that this run was trained on.")

    def next_train(self, step: int) -> tuple[ViewBatch | RayBundle, dict]:  # type: ignore[override]
        """The views to train on. The stock exporters call it in evaluation mode, and get rays."""
        if not self.training:
            return self._random_rays(self.train_views())
        views = self.view_sampler.batch(step)
        return views, {"image_idx": views.indices}

    def next_eval(self, step: int) -> tuple[RayBundle, dict]:
        return self._random_rays(self.eval_views())

    def next_eval_image(self, step: int) -> tuple[Cameras, dict]:
        self.eval_count += 1
        return self.eval_dataloader.get_camera((self.eval_count - 1) % len(self.eval_dataset))

    def get_train_rays_per_batch(self) -> int:
        return self.train_pixel_sampler.num_rays_per_batch

    def get_eval_rays_per_batch(self) -> int:
        return self.get_train_rays_per_batch()

    def _random_rays(self, views: Views) -> tuple[RayBundle, dict]:
        count = self.get_train_rays_per_batch()
        indices = torch.empty(0, 3, dtype=torch.long)
        while len(indices) < count:
            drawn = torch.stack([torch.randint(side, (count,)) for side in views.usable.shape], -1)
            indices = torch.cat([indices, drawn[views.usable[drawn.unbind(-1)]]])[:count]
        rays = host_cameras(views.cameras).generate_rays(indices[:, :1], coords=indices[:, 1:] + 0.5)
        return rays.to(self.device), {"indices": indices, **pixel_batch(views.rgba[indices.unbind(-1)])}
