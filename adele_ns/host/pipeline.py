"""The DataManager and the Model, joined."""

from dataclasses import dataclass, field
from typing import Any

from nerfstudio.pipelines.base_pipeline import Pipeline, VanillaPipeline, VanillaPipelineConfig

from adele_ns.data.datamanager import AdeleDataManager, AdeleDataManagerConfig
from adele_ns.host.checkpoints import recognise, restore
from adele_ns.model import AdeleModelConfig
from adele_ns.utils.console import say


@dataclass
class AdelePipelineConfig(VanillaPipelineConfig):
    """The photos and the method."""

    _target: type = field(default_factory=lambda: AdelePipeline)
    datamanager: AdeleDataManagerConfig = field(default_factory=AdeleDataManagerConfig)
    model: AdeleModelConfig = field(default_factory=AdeleModelConfig)


class AdelePipeline(VanillaPipeline):
    """Trains as the stock pipeline does, but without DDP, and loads checkpoints whole or not at all."""

    datamanager: AdeleDataManager

    def __init__(
        self, config: AdelePipelineConfig, device: Any, test_mode: Any = "val", photos: int = 0, **_: Any
    ) -> None:
        """A rank that reads no files is told the number of training `photos`."""
        Pipeline.__init__(self)
        self.config, self.test_mode, self.world_size = config, test_mode, 1
        self.datamanager = config.datamanager.setup(device=device, test_mode=test_mode, reads_files=not photos)
        self._model = config.model.setup(num_train_data=photos or len(self.datamanager.train_dataset))
        self.to(device)

    def load_pipeline(self, loaded_state: Any, step: int) -> None:
        checkpoint = recognise(loaded_state, f"The file of step {step}")
        self.datamanager.require_same_poses(checkpoint["model_to_input"])
        restore(self.model, checkpoint)
        self.datamanager.load_state_dict(checkpoint["added"]["datamanager"])

    def get_average_eval_image_metrics(self, *args: Any, **kwargs: Any) -> dict[str, float]:
        held_out = self.datamanager.has_held_out_views
        if not held_out:
            say("No photos were held out, so these are the scores of the training photos.")
        return super().get_average_eval_image_metrics(*args, **kwargs) | {"held_out": held_out}
