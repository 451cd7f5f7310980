"""Another method, which replaces every class and adds parameters. Its buffers record what was called."""

from copy import deepcopy

import torch
from nerfstudio.engine.callbacks import TrainingCallback, TrainingCallbackLocation
from nerfstudio.engine.optimizers import RAdamOptimizerConfig
from nerfstudio.engine.schedulers import ExponentialDecaySchedulerConfig
from nerfstudio.plugins.types import MethodSpecification

from adele_ns.data.datamanager import AdeleDataManager
from adele_ns.field import AdeleField
from adele_ns.host.pipeline import AdelePipeline
from adele_ns.method_configs.adele import method as adele
from adele_ns.model import AdeleModel


class TintedField(AdeleField):
    def __init__(self, config, **kwargs):
        super().__init__(config, **kwargs)
        self.tint = torch.nn.Parameter(torch.ones(3))

    def colour(self, *arguments):
        return super().colour(*arguments) * self.tint


class RedCrops(AdeleDataManager):
    def next_train(self, step):
        views, batch = super().next_train(step)
        views = views.cropped(16, 8, 100, 80)
        views.rgba[..., 1:3] = 0
        return views, batch | {"goal": 2.0}


class CountingModel(AdeleModel):
    def populate_modules(self):
        super().populate_modules()
        self.number = torch.nn.Parameter(torch.zeros(1))
        self.register_buffer("calls", torch.zeros(4))

    def get_param_groups(self):
        return super().get_param_groups() | {"number": [self.number]}

    def get_training_callbacks(self, attributes):
        def count(slot, step):
            self.calls[slot] += 1

        own = [TrainingCallback([place], count, args=[slot]) for slot, place in enumerate(TrainingCallbackLocation)]
        return super().get_training_callbacks(attributes) + own

    def get_loss_dict(self, outputs, batch, metrics_dict=None):
        return super().get_loss_dict(outputs, batch) | {"number": (self.number - batch["goal"]).square()}


class CountingPipeline(AdelePipeline):
    def get_train_loss_dict(self, step):
        self.model.calls[3] += 1
        return super().get_train_loss_dict(step)


config = deepcopy(adele.config)
config.method_name, config.pipeline._target = "other", CountingPipeline
config.pipeline.datamanager._target, config.pipeline.model._target = RedCrops, CountingModel
config.pipeline.model.sdf_field._target = TintedField
config.optimizers = {
    "number": {"optimizer": RAdamOptimizerConfig(lr=0.1), "scheduler": ExponentialDecaySchedulerConfig(lr_final=0.01)}
}
method = MethodSpecification(config, "For the tests.")
