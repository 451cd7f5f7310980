"""Opening a trained run."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from torch import Tensor

from adele_ns.capture.frame import Bearings
from adele_ns.data.datamanager import AdeleDataManager
from adele_ns.errors import AdeleError
from adele_ns.geometry.views import Views
from adele_ns.host.checkpoints import load_newest, restore
from adele_ns.host.config_file import read_config
from adele_ns.host.options import TrainerOptions
from adele_ns.training.reconstruction import Reconstruction


@dataclass
class Run:
    """A run at its newest intact checkpoint. Its photos are read only when views are asked for."""

    config: TrainerOptions
    reconstruction: Reconstruction
    model_to_input: Tensor
    """[4, 4] float64, from the reconstruction's frame to the frame and units of the user's poses."""
    photos: Tensor
    """[V] each training view's index in the training dataset."""
    step: int

    @property
    def has_photos(self) -> bool:
        return self.config.pipeline.datamanager.inputs.photos.exists()

    @property
    def bearings(self) -> Bearings:
        return self.config.pipeline.datamanager.inputs.bearings

    @cached_property
    def datamanager(self) -> AdeleDataManager:
        require_photos(self.config)
        manager = self.config.pipeline.datamanager.setup(device="cpu", test_mode="test")
        manager.require_same_poses(self.model_to_input)
        return manager

    def train_views(self) -> Views:
        """Those that were not set aside, with their refined poses."""
        self.datamanager.require_same_photos(self.photos, bool(self.reconstruction.has_masks))
        return self.reconstruction.sound_views(self.datamanager.train_views())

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
    model = config.pipeline.model.setup(num_train_data=len(checkpoint["photos"]))
    restore(model, checkpoint)
    return Run(
        config, model.reconstruction.eval(), checkpoint["model_to_input"], checkpoint["photos"], checkpoint["step"]
    )


def require_photos(config: TrainerOptions) -> None:
    if not (data := config.pipeline.datamanager.inputs.photos).exists():
        raise AdeleError(f"This needs the run's photos, which are not at {data}.")
