"""Depth rendered by a trained run of another nerfstudio method."""

from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import torch
from nerfstudio.engine.trainer import TrainerConfig
from nerfstudio.models.base_model import Model
from nerfstudio.models.base_surface_model import SurfaceModel
from nerfstudio.models.splatfacto import SplatfactoModel
from nerfstudio.pipelines.base_pipeline import Pipeline
from nerfstudio.utils.eval_utils import eval_setup
from torch import Tensor

from adele_ns.capture.files import image_stem
from adele_ns.capture.scene import Scene
from adele_ns.data.outputs import host_cameras, pinholes
from adele_ns.data.stock import unprompted
from adele_ns.errors import AdeleError
from adele_ns.geometry.cameras import Pinholes
from adele_ns.geometry.depths import Depths
from adele_ns.geometry.similarity import Similarity, align
from adele_ns.sources.targets import MOST_VIEWS_ON_A_CPU, Targets
from adele_ns.utils.console import say
from adele_ns.utils.devices import choose_device
from adele_ns.utils.patching import replaced

SIDE_ON_A_CPU, RAYS_AT_ONCE_ON_A_CPU = 96, 1024
ALONG_Z = (SplatfactoModel, SurfaceModel)
"""The other models measure depth along the ray."""


def run_depths(scene: Scene, config_path: Path) -> Depths:
    """Renders our cameras in the run's frame, which is found from the photos that the two share."""
    pipeline = open_other_run(config_path)
    to_run = _frame_of(pipeline, scene, config_path)
    model = pipeline.model
    targets = Targets(scene) if model.device.type == "cuda" else Targets(scene, MOST_VIEWS_ON_A_CPU, SIDE_ON_A_CPU)
    cameras = to_run.moved(targets.cameras)
    say(f"Rendering the depth of {len(cameras)} views, on {model.device.type}.")
    return targets.depths(_render(model, cameras[view : view + 1]) / to_run.scale for view in range(len(cameras)))


def open_other_run(config_path: Path) -> Pipeline:
    """With nerfstudio's loader, which runs whatever the config and the checkpoint name."""
    if not config_path.is_file():
        raise AdeleError(f"{config_path} is not a file. depth-run takes the path of a run's config.yml.")

    on_gpu = choose_device("auto").type == "cuda"

    def prepared(config: TrainerConfig) -> TrainerConfig:
        # An absolute path overrides the folder that the run remembers, so a moved run opens.
        config.relative_model_dir = config_path.parent.resolve() / config.relative_model_dir
        if not any(config.relative_model_dir.glob("step-*.ckpt")):
            raise AdeleError(f"There is no checkpoint in {config.relative_model_dir}.")
        manager: Any = config.pipeline.datamanager
        manager.dataparser = unprompted(manager.dataparser)
        if not (data := Path(manager.data or manager.dataparser.data)).exists():
            raise AdeleError(f"The run {config_path} needs its photos, which are not at {data.absolute()}.")
        if issubclass(config.pipeline.model._target, SplatfactoModel) and not on_gpu:
            raise AdeleError(f"{config_path} is a run of Gaussian splats, which only a CUDA device can render.")
        return config

    rays = None if on_gpu else RAYS_AT_ONCE_ON_A_CPU
    # nerfacto's scheduler leaves numpy scalars in its checkpoints, which torch otherwise refuses.
    with replaced(torch, "load", partial(torch.load, weights_only=False)), torch.random.fork_rng(devices=[]):
        try:
            _, pipeline, path, _ = eval_setup(config_path, rays, "inference", prepared)
        except AdeleError:
            raise
        except Exception as error:  # any method's code may fail here, in any way
            raise AdeleError(f"nerfstudio cannot open the run {config_path}: {error!r}") from error
    stored = torch.load(path, map_location="cpu", weights_only=False, mmap=True)["pipeline"]
    names = {name.removeprefix("_model.").removeprefix("module.") for name in stored}
    if any(name not in names for name, value in pipeline.model.named_parameters() if value.numel()):
        raise AdeleError(
            f"{path} lacks some of its model's weights. A run that was trained with tinycudann opens only with it."
        )
    return pipeline


def _frame_of(pipeline: Pipeline, scene: Scene, config_path: Path) -> Similarity:
    """From our model frame to the run's."""
    dataset: Any = pipeline.datamanager.train_dataset
    ours, theirs = [shot.photo for shot in scene.train.shots], list(map(Path, dataset.image_filenames))
    pairs = max(
        (_pairs(list(map(key, ours)), list(map(key, theirs))) for key in (Path.resolve, lambda p: image_stem(p.name))),
        key=len,
    )
    if len(pairs) < 3:
        raise AdeleError(f"The run {config_path} was trained on other photos: fewer than three of the names match.")
    here, there = torch.tensor(pairs).unbind(1)
    alignment = align(scene.train.cameras[here], pinholes(dataset.cameras).to("cpu")[there])
    if not alignment.holds:
        raise AdeleError(f"The poses of the run {config_path} are not those of this capture, in any frame.")
    return alignment


def _pairs(ours: list, theirs: list) -> list[tuple[int, int]]:
    """The places of the keys that occur once in each list."""
    counts, places = Counter(ours + theirs), {key: place for place, key in enumerate(theirs)}
    return [(place, places[key]) for place, key in enumerate(ours) if key in places and counts[key] == 2]


@torch.no_grad()
def _render(model: Model, camera: Pinholes) -> Tensor:
    """[H, W] along z, and 0 where the model is mostly transparent."""
    host_camera = host_cameras(camera).to(model.device)
    outputs = model.get_outputs_for_camera(host_camera)
    if not {"depth", "accumulation"} <= set(outputs):
        raise AdeleError(f"{type(model).__name__} does not render depth and accumulation.")
    depth = torch.where(outputs["accumulation"] > 0.5, outputs["depth"], 0)
    if not isinstance(model, ALONG_Z):
        depth = depth / host_camera.generate_rays(0).metadata["directions_norm"].to(depth.device)
    return depth[..., 0].float().cpu()
