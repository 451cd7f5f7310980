"""Turning one of the core's presets into a nerfstudio method."""

from copy import deepcopy

from nerfstudio.plugins.types import MethodSpecification

from adele_ns.host.config import AdeleModelConfig, AdelePipelineConfig, AdeleTrainerConfig, CameraOptimiserConfig
from adele_ns.host.hooks import install_hooks
from adele_ns.settings import PRESETS

install_hooks()


def specify(name: str, description: str) -> MethodSpecification:
    preset = PRESETS[name]
    optimiser = CameraOptimiserConfig.switched(preset.settings.refine_poses)
    pipeline = AdelePipelineConfig(
        model=AdeleModelConfig(settings=deepcopy(preset.settings), camera_optimizer=optimiser)
    )
    config = AdeleTrainerConfig(method_name=name, preset=name, max_num_iterations=preset.steps, pipeline=pipeline)
    return MethodSpecification(config, description)
