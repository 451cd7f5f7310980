"""Settling what a run will do and where, before its first step."""

from __future__ import annotations

from pathlib import Path

import yaml

from adele_ns.errors import AdeleError
from adele_ns.host.checkpoints import Checkpoint, checkpoint_path, list_checkpoints, load_checkpoint, load_newest
from adele_ns.host.config import AdeleTrainerConfig
from adele_ns.host.config_file import read_config
from adele_ns.host.console import reported_failures
from adele_ns.host.files import write_whole
from adele_ns.settings import PRESETS


def save_plan(config: AdeleTrainerConfig) -> None:
    """Write config.yml with absolute paths. A folder that holds another run is never taken over."""
    with reported_failures():
        if config.max_num_iterations < 1:
            raise AdeleError("--max-num-iterations must be at least 1.")
        if config.start_paused and not config.is_viewer_enabled():
            raise AdeleError("--start-paused needs the viewer, which has the button to go on.")
        if not (config.run_dir and list_checkpoints(config.get_checkpoint_dir())):
            _adopt_earlier_plan(config)
        manager = config.pipeline.datamanager
        data = manager.data or manager.dataparser.data
        if data == Path() and not manager.data:
            raise AdeleError("Name the folder of photos and poses with --data.")
        if not data.exists():
            raise AdeleError(f"{data} does not exist. --data names the folder of photos and poses.")
        config.data = manager.data = data.absolute()
        if config.run_dir is None:
            config.run_dir = config.get_base_dir().resolve()
            if list_checkpoints(config.get_checkpoint_dir()):
                raise AdeleError(
                    f"{config.run_dir} holds a run already. "
                    "Continue it with --load-config and its config.yml, or choose another --timestamp."
                )
        config.run_dir.mkdir(parents=True, exist_ok=True)
        write_whole(config.run_dir / "config.yml", yaml.dump(config).encode())


def config_to_continue(path: Path) -> AdeleTrainerConfig:
    """What --load-config means: the run beside the file if there is one, else a new run with the file's options."""
    config = read_config(path)
    if not list_checkpoints(config.get_checkpoint_dir()):
        config.run_dir, config.timestamp = None, AdeleTrainerConfig.timestamp
    return config


def starting_checkpoint(config: AdeleTrainerConfig) -> tuple[Path, Checkpoint] | None:
    """The run's own newest checkpoint, else the one that the options name, else None."""
    if list_checkpoints(config.get_checkpoint_dir()):
        return load_newest(config.get_checkpoint_dir())
    if config.load_checkpoint:
        return config.load_checkpoint, load_checkpoint(config.load_checkpoint)
    return load_newest(config.load_dir) if config.load_dir else None


def _adopt_earlier_plan(config: AdeleTrainerConfig) -> None:
    """With --load-dir or --load-checkpoint, take over that run's length and settings: its schedule is under way."""
    if config.load_dir and config.load_step is not None:
        config.load_checkpoint = checkpoint_path(config.load_dir, config.load_step)
    if config.load_checkpoint:
        config.load_checkpoint = config.load_checkpoint.resolve()
        config.load_dir = config.load_checkpoint.parent
    if config.load_dir is None:
        return
    config.load_dir = config.load_dir.resolve()
    if not list_checkpoints(config.load_dir):
        raise AdeleError(
            f"There is no checkpoint in {config.load_dir}. Name a run's {config.relative_model_dir} folder."
        )
    earlier = read_config(config.load_dir.parent / "config.yml")
    preset = PRESETS.get(config.method_name or "", PRESETS["adele"])
    if config.max_num_iterations not in (preset.steps, earlier.max_num_iterations):
        raise AdeleError(
            f"That run was planned for {earlier.max_num_iterations} steps, and continues only to that end."
        )
    if config.pipeline.model.settings not in (preset.settings, earlier.pipeline.model.settings):
        raise AdeleError("That run has other settings, and continues only with its own.")
    earlier.pipeline.datamanager.data = config.pipeline.datamanager.data or earlier.pipeline.datamanager.data
    config.method_name, config.max_num_iterations = earlier.method_name, earlier.max_num_iterations
    config.pipeline, config.machine.seed = earlier.pipeline, earlier.machine.seed
