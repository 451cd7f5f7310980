"""Reading config.yml without running anything that it names.

nerfstudio's own loader imports and calls whatever the file says. This one builds only paths, tuples and config
dataclasses, and imports only the plugins that are registered with nerfstudio. A `_target` counts if it is a subclass
of its config's default.
"""

import dataclasses
import os
import re
import sys
from pathlib import Path
from typing import Any

import yaml
from nerfstudio.configs.base_config import PrintableConfig
from nerfstudio.plugins.registry import discover_methods
from torch.optim import Optimizer

from adele_ns.capture.options import ParsingOptions
from adele_ns.errors import AdeleError
from adele_ns.host.options import TrainerOptions

TAG = "tag:yaml.org,2002:python/"
ADELE_CONFIG = re.compile(rb"!!python/object:adele_ns\.(host|settings)\.")
SETTINGS_MODULES = ("adele_ns.settings", "adele_ns.kernels.choice")
FORMAT_1_PARSING = {"colmap_model": "first", "strays_set_the_frame": True}
"""What runs did before they stored these options."""
UNPICKLING_MODULES = ("nerfstudio.data.dataparsers.minimal_dataparser",)


class ConfigLoader(yaml.SafeLoader):
    """YAML's plain types, and the constructors below."""


class _Name(str):
    """The path of a class or function that the file gives as a value."""


def _imported(path: str) -> Any:
    module, _, name = path.rpartition(".")
    if module not in sys.modules:
        discover_methods()
    if module not in sys.modules:
        raise ValueError(f"it names {path}, which belongs to no installed nerfstudio method")
    return vars(sys.modules[module]).get(name)


def _build_config(loader: ConfigLoader, path: str, node: Any) -> Any:
    kind = _imported(path)
    known = (
        isinstance(kind, type)
        and dataclasses.is_dataclass(kind)
        and any(base is PrintableConfig or base.__module__.startswith(SETTINGS_MODULES) for base in kind.__mro__)
        and kind.__module__ not in UNPICKLING_MODULES
    )
    if not known:
        raise ValueError(f"{path} is not a config that ADELE opens")
    stored = loader.construct_mapping(node, deep=True)
    if issubclass(kind, ParsingOptions):
        stored = FORMAT_1_PARSING | stored
    name = stored.pop("_target", None)
    config = kind(**{str(key): value for key, value in stored.items() if not isinstance(value, _Name)})
    target = _imported(name) if isinstance(name, _Name) else None
    if isinstance(target, type) and issubclass(target, (getattr(config, "_target", ()), Optimizer)):
        config._target = target
    return config


def _build_value(loader: ConfigLoader, path: str, node: Any) -> Any:
    arguments = loader.construct_sequence(node, deep=True)
    if path in ("pathlib.PosixPath", "pathlib.WindowsPath"):
        return Path(*arguments)
    if path == "nerfstudio.utils.writer.EventName":
        from nerfstudio.utils.writer import EventName

        return EventName(*arguments)
    raise ValueError(f"it asks to call {path}")


def _build_tuple(loader: ConfigLoader, node: Any) -> tuple:
    return tuple(loader.construct_sequence(node, deep=True))


ConfigLoader.add_multi_constructor(TAG + "object:", _build_config)
ConfigLoader.add_multi_constructor(TAG + "object/apply:", _build_value)
ConfigLoader.add_multi_constructor(TAG + "name:", lambda _, path, __: _Name(path))
ConfigLoader.add_constructor(TAG + "tuple", _build_tuple)


def is_adele_config(path: Path) -> bool:
    """Whether a config.yml is for our trainer, judging by its text alone."""
    return path.is_file() and bool(ADELE_CONFIG.search(path.read_bytes()))


def read_config(path: Path) -> TrainerOptions:
    """The config of the run that `path` now lies in, wherever that run was made."""
    if not path.is_file():
        raise AdeleError(f"{path} is not a file. Give the path of a run's config.yml.")
    if not is_adele_config(path):
        raise AdeleError(f"{path} is not the config of an ADELE run.")
    try:
        config = yaml.load(path.read_bytes(), ConfigLoader)
        if not isinstance(config, TrainerOptions):
            raise ValueError("it holds no trainer config")
    except (yaml.YAMLError, ValueError, TypeError) as error:
        raise AdeleError(f"Cannot read {path}, which is damaged, or from another version or plugin: {error}") from error
    _relocate(config, path.parent.resolve())
    return config


def _relocate(config: TrainerOptions, folder: Path) -> None:
    """Point the config at the run's present folder, and at photos that were moved along with the run."""
    data = config.pipeline.datamanager.data
    if data and config.run_dir and not data.exists():
        alongside = (folder / os.path.relpath(data, config.run_dir)).resolve()
        if alongside.exists():
            config.data = config.pipeline.datamanager.data = alongside
    config.run_dir = config.pipeline.datamanager.run_dir = folder
