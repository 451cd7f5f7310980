"""Settling what a run will do and where, before its first step."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import is_dataclass
from itertools import count
from pathlib import Path
from typing import Any

import yaml

from adele_ns.errors import AdeleError
from adele_ns.host.checkpoints import Checkpoint, checkpoint_path, list_checkpoints, load_checkpoint, load_newest
from adele_ns.host.config_file import read_config
from adele_ns.host.options import TrainerOptions
from adele_ns.host.viewer.page import served
from adele_ns.settings import PRESETS
from adele_ns.sizing import fitted
from adele_ns.utils.console import MEMORY_ADVICE, reported_failures, was_typed
from adele_ns.utils.devices import choose_device, least_gpu_bytes
from adele_ns.utils.files import write_whole
from adele_ns.viewing.camera_optimizer import CameraOptimiserConfig

CLOCK_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d_\d{6}")
"""As nerfstudio names a run that the user did not."""


def save_plan(config: TrainerOptions) -> None:
    """Write config.yml with absolute paths and real sizes. A folder that holds another run is never taken over."""
    with reported_failures(MEMORY_ADVICE):
        config.check()
        gpu_bytes = least_gpu_bytes(config.machine.device_type, config.machine.num_devices)
        if not (config.run_dir and list_checkpoints(config.get_checkpoint_dir())):
            _settle_refinement(config)
            if config.load_dir or config.load_checkpoint:
                _adopt_earlier_plan(config)
            else:
                model = config.pipeline.model
                model.settings = fitted(model.settings, PRESETS[config.preset].settings, gpu_bytes)
                config.pipeline.datamanager.sized_for_gpu = gpu_bytes is not None
        _find_data(config)
        folder = config.run_dir = config.run_dir or _new_folder(config)
        folder.mkdir(parents=True, exist_ok=True)
        device = choose_device(config.machine.device_type)
    with served(config) as page, reported_failures(MEMORY_ADVICE):
        watcher = page.photos.show_capture if page else None
        config.pipeline.datamanager.bind_to_run(folder, PRESETS[config.preset].finds_subject, device, watcher)
        write_whole(folder / "config.yml", yaml.dump(config).encode())


def config_to_continue(command: Any) -> TrainerOptions:
    """What --load-config means: the run beside the file if there is one, else a new run with the file's options.

    Where it trains, and on which back ends, is for the present command to say.
    """
    config = read_config(command.load_config)
    if not list_checkpoints(config.get_checkpoint_dir()):
        config.run_dir, config.timestamp = None, TrainerOptions.timestamp
        config.pipeline.datamanager.run_dir = None  # or other photos would inherit the poses found for these
    config.backends = getattr(command, "backends", None) or type(config.backends)()
    for name in ("device_type", "num_devices", "num_machines", "dist_url"):
        if was_typed(f"--machine.{name}"):
            setattr(config.machine, name, getattr(command.machine, name))
    return config


def starting_checkpoint(config: TrainerOptions) -> tuple[Path, Checkpoint] | None:
    """The run's own newest checkpoint, else the one that the options name, else None."""
    if list_checkpoints(config.get_checkpoint_dir()):
        return load_newest(config.get_checkpoint_dir())
    if config.load_checkpoint:
        return config.load_checkpoint, load_checkpoint(config.load_checkpoint)
    return load_newest(config.load_dir) if config.load_dir else None


def _settle_refinement(config: TrainerOptions) -> None:
    """The camera optimiser's mode and the core's setting are one switch: the one that left the preset decides."""
    model, preset = config.pipeline.model, PRESETS[config.preset].settings
    if model.camera_optimizer != CameraOptimiserConfig.switched(preset.refine_poses):
        model.settings.refine_poses = not preset.refine_poses
    model.camera_optimizer = CameraOptimiserConfig.switched(model.settings.refine_poses)


def _find_data(config: TrainerOptions) -> None:
    manager = config.pipeline.datamanager
    data = manager.data or manager.dataparser.data
    if data == Path() and not manager.data:
        raise AdeleError("Name the folder of photos, or a video, with --data.")
    if not manager.inputs.photos.exists():
        raise AdeleError(f"{data} does not exist. --data names the folder of photos.")
    config.data = manager.data = data.absolute()


def _new_folder(config: TrainerOptions) -> Path:
    """A run that is named by the clock claims its folder by making it, since another may start in the same second."""
    folder = config.get_base_dir().resolve()
    if CLOCK_TIMESTAMP.fullmatch(config.timestamp) and not was_typed("--timestamp"):
        folder.parent.mkdir(parents=True, exist_ok=True)
        for number in count(1):
            claimed = folder.with_name(f"{folder.name}_{number}") if number > 1 else folder
            with suppress(FileExistsError):
                claimed.mkdir()
                config.timestamp = claimed.name
                return claimed
    if list_checkpoints(config.get_checkpoint_dir()):
        raise AdeleError(
            f"{folder} holds a run already. "
            "Continue it with --load-config and its config.yml, or choose another --timestamp."
        )
    return folder


def _adopt_earlier_plan(config: TrainerOptions) -> None:
    """With --load-dir or --load-checkpoint, take over that run's length and settings: its schedule is under way."""
    if config.load_dir and config.load_step is not None:
        config.load_checkpoint = checkpoint_path(config.load_dir, config.load_step)
    if config.load_checkpoint:
        config.load_checkpoint = config.load_checkpoint.resolve()
        config.load_dir = config.load_checkpoint.parent
    assert config.load_dir
    config.load_dir = config.load_dir.resolve()
    if not list_checkpoints(config.load_dir):
        raise AdeleError(
            f"There is no checkpoint in {config.load_dir}. Name a run's {config.relative_model_dir} folder."
        )
    earlier, preset = read_config(config.load_dir.parent / "config.yml"), PRESETS[config.preset]
    if not _agrees(config.max_num_iterations, preset.steps, earlier.max_num_iterations):
        raise AdeleError(
            f"That run was planned for {earlier.max_num_iterations} steps, and continues only to that end."
        )
    if not _agrees(config.pipeline.model.settings, preset.settings, earlier.pipeline.model.settings):
        raise AdeleError("That run has other settings, and continues only with its own.")
    earlier.pipeline.datamanager.data = config.pipeline.datamanager.data or earlier.pipeline.datamanager.data
    config.method_name, config.preset = earlier.method_name, earlier.preset
    config.max_num_iterations, config.machine.seed = earlier.max_num_iterations, earlier.machine.seed
    config.pipeline, config.optimizers, config._target = earlier.pipeline, earlier.optimizers, earlier._target


def _agrees(asked: Any, preset: Any, earlier: Any) -> bool:
    """Whether the earlier run has every value that the user changed from the preset's."""
    if all(map(is_dataclass, (asked, preset, earlier))):
        return all(_agrees(value, getattr(preset, name), getattr(earlier, name)) for name, value in vars(asked).items())
    return asked in (preset, earlier)
