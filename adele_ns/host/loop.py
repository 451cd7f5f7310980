"""nerfstudio's training iteration, which every rank runs."""

from typing import Any

from nerfstudio.engine.callbacks import TrainingCallbackAttributes, TrainingCallbackLocation
from nerfstudio.engine.optimizers import Optimizers
from torch import Tensor

from adele_ns.errors import AdeleError
from adele_ns.host.checkpoints import restore
from adele_ns.host.pipeline import AdelePipeline
from adele_ns.host.ranks.job import Job
from adele_ns.kernels.backends import select
from adele_ns.training.optimisation import Optimisation
from adele_ns.training.optimiser import ParamGroups
from adele_ns.utils import distributed
from adele_ns.utils.devices import require_room_for_photos


class TrainingLoop:
    """Starts or restores a pipeline's model, and steps it.

    Parameter groups that the config's `optimizers` names get those. All others share the core's Adam and its schedule.
    """

    def __init__(self, pipeline: AdelePipeline, job: Job, trainer: Any = None) -> None:
        self.pipeline, self.configs, self.metrics = pipeline.train(), job.config.optimizers, dict[str, Any]()
        if "grid_points" in self.configs:
            raise AdeleError("The grid's points are replaced as it is refined, so they cannot have another optimizer.")
        model, steps, seed = pipeline.model, job.config.max_num_iterations, job.config.machine.seed
        select(job.config.backends, model.device)
        require_room_for_photos(model.device, job.views.usable.numel())
        self.optimisation = Optimisation(model.reconstruction, job.views, steps, seed, job.region, self._groups)
        model.optimisation, pipeline.datamanager.view_sampler = self.optimisation, self.optimisation.sampler
        if job.checkpoint:
            restore(model, job.checkpoint)
            self.optimisation.load_state_dict(job.checkpoint["optimisation"])
        else:
            self.optimisation.start(job.depths)
        self.optimizers = Optimizers(self.configs, self._groups(configured=True))
        added = job.checkpoint["added"] if job.checkpoint else distributed.from_leader(self.added_state, model.device)
        model.load_state_dict(added["model"], strict=False)
        pipeline.datamanager.load_state_dict(added["datamanager"])
        for kind, states in added["optimizers"].items():
            for name, state in states.items():
                getattr(self.optimizers, kind)[name].load_state_dict(state)
        self.callbacks = pipeline.get_training_callbacks(
            TrainingCallbackAttributes(self.optimizers, None, pipeline, trainer)
        )

    def _groups(self, configured: bool = False) -> ParamGroups:
        groups = self.pipeline.get_param_groups()
        return {name: parts for name, parts in groups.items() if (name in self.configs) == configured}

    def added_state(self) -> dict[str, dict[str, Any]]:
        optimizers = {
            kind: {name: part.state_dict() for name, part in getattr(self.optimizers, kind).items()}
            for kind in ("optimizers", "schedulers")
        }
        manager = self.pipeline.datamanager.state_dict()
        return {"model": self.pipeline.model.added_state(), "datamanager": manager, "optimizers": optimizers}

    def step(self, step: int) -> dict[str, Tensor]:
        """Returns the step's losses."""

        def losses_of_pass() -> dict[str, Tensor]:
            _, losses, self.metrics = self.pipeline.get_train_loss_dict(step)
            return losses

        self._call_back(step, TrainingCallbackLocation.BEFORE_TRAIN_ITERATION)
        losses = self.optimisation.descend(losses_of_pass)
        for parameters in self.optimizers.parameters.values():
            distributed.average_gradients(parameters)
        self.optimizers.optimizer_step_all()
        self.optimizers.zero_grad_all()
        for scheduler in self.optimizers.schedulers.values():
            scheduler.step()
        self._call_back(step, TrainingCallbackLocation.AFTER_TRAIN_ITERATION)
        if step + 1 == self.optimisation.schedule.steps:
            self._call_back(step, TrainingCallbackLocation.AFTER_TRAIN)
        return losses

    def _call_back(self, step: int, location: TrainingCallbackLocation) -> None:
        for callback in self.callbacks:
            callback.run_callback_at_location(step, location)
