"""Opening a trained run."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

from adele_ns.data.datamanager import AdeleDataManager
from adele_ns.errors import AdeleError
from adele_ns.geometry.views import Views
from adele_ns.host.checkpoints import load_newest, restore
from adele_ns.host.config import AdeleTrainerConfig
from adele_ns.host.config_file import read_config
from adele_ns.training.reconstruction import Reconstruction


@dataclass
class Run:
    """A run at its newest intact checkpoint. Its photos are read only when views are asked for."""

    config: AdeleTrainerConfig
    reconstruction: Reconstruction
    model_to_input: Tensor
    """[4, 4] float64, from the reconstruction's frame to the frame and units of the user's poses."""
    photos: Tensor
    """[V] each training view's index in the training dataset."""
    step: int

    @property
    def folder(self) -> Path:
        return self.config.get_base_dir()

    @property
    def has_photos(self) -> bool:
        data = self.config.pipeline.datamanager.data
        return data is not None and data.exists()

    @cached_property
    def datamanager(self) -> AdeleDataManager:
        require_photos(self.config)
        manager = self.config.pipeline.datamanager.setup(device="cpu", test_mode="test")
        require_same_poses(manager, self.model_to_input)
        return manager

    def train_views(self) -> Views:
        """With their refined poses."""
        require_same_photos(self.datamanager, self.photos)
        return refined_views(self.datamanager, self.reconstruction)

    def eval_views(self) -> Views:
        """The held-out views or, if there are none, the training views."""
        return self.datamanager.eval_views() if self.datamanager.has_held_out_views else self.train_views()


def open_run(config_path: Path | str, data: Path | None = None) -> Run:
    """Open a run on the CPU, without running code from its files. `data` says where its photos are now."""
    config = read_config(Path(config_path))
    if data is not None:
        config.data = config.pipeline.datamanager.data = data
        require_photos(config)
    _, checkpoint = load_newest(config.get_checkpoint_dir())
    reconstruction = Reconstruction(config.pipeline.model.settings)
    restore(reconstruction, checkpoint)
    return Run(config, reconstruction.eval(), checkpoint["model_to_input"], checkpoint["photos"], checkpoint["step"])


def refined_views(manager: AdeleDataManager, reconstruction: Reconstruction) -> Views:
    """The training views on the CPU, with the poses that training found."""
    views = manager.train_views()
    return replace(views, cameras=reconstruction.poses.refined(views.cameras))


def require_photos(config: AdeleTrainerConfig) -> None:
    data = config.pipeline.datamanager.data
    if data is None or not data.exists():
        raise AdeleError(f"This needs the run's photos, which are not at {data}.")


def require_same_poses(manager: AdeleDataManager, model_to_input: Tensor) -> None:
    """The model frame follows from the poses, so other poses would put the photos beside the reconstruction."""
    now = manager.model_to_input
    if not torch.allclose(now, model_to_input, rtol=1e-5, atol=1e-5 * float(now[:3, :3].norm())):
        raise AdeleError(f"The poses in {manager.config.data} are not the ones that this run was trained on.")


def require_same_photos(manager: AdeleDataManager, photos: Tensor) -> None:
    """Poses and exposures are stored by view, and a changed mask can change which photos are skipped."""
    if not torch.equal(manager.train_indices(), photos):
        raise AdeleError(f"The usable photos in {manager.config.data} are not the ones that this run was trained on.")
