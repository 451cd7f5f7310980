"""The pipeline that nerfstudio's commands load."""

from __future__ import annotations

from typing import Any

from nerfstudio.pipelines.base_pipeline import VanillaPipeline

from adele_ns.data.datamanager import AdeleDataManager
from adele_ns.host.checkpoints import recognise, restore
from adele_ns.host.run import require_same_poses
from adele_ns.utils.console import say


class AdelePipeline(VanillaPipeline):
    """Loads our checkpoints whole or not at all, where the stock pipeline passes over missing keys."""

    datamanager: AdeleDataManager

    def load_pipeline(self, loaded_state: Any, step: int) -> None:
        checkpoint = recognise(loaded_state, f"The file of step {step}")
        require_same_poses(self.datamanager, checkpoint["model_to_input"])
        restore(self.model.reconstruction, checkpoint)
        self.model.camera_optimizer.photos = checkpoint["photos"]

    def get_average_eval_image_metrics(self, *args: Any, **kwargs: Any) -> dict[str, float]:
        held_out = self.datamanager.has_held_out_views
        if not held_out:
            say("No photos were held out, so these are the scores of the training photos.")
        return super().get_average_eval_image_metrics(*args, **kwargs) | {"held_out": held_out}
