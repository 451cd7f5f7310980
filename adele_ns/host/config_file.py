"""Reading config.yml without running anything that it names.

nerfstudio's own loader imports and calls whatever the file says. This one builds only paths, tuples and config
dataclasses that are imported already. Classes and functions named as values, such as `_target`, keep their defaults.
"""

from __future__ import annotations

import dataclasses
import os
import sys
from pathlib import Path
from typing import Any

import yaml
from nerfstudio.configs.base_config import PrintableConfig

from adele_ns.errors import AdeleError
from adele_ns.host.config import AdeleTrainerConfig

TAG = "tag:yaml.org,2002:python/"
USE_DEFAULT = object()
SETTINGS_MODULES = ("adele_ns.settings", "adele_ns.data.", "adele_ns.kernels.choice")
UNPICKLING_MODULES = ("nerfstudio.data.dataparsers.minimal_dataparser",)


class ConfigLoader(yaml.SafeLoader):
    """YAML's plain types, and the constructors below."""


def _build_config(loader: ConfigLoader, path: str, node: Any) -> Any:
    module, _, name = path.rpartition(".")
    kind = vars(sys.modules[module]).get(name) if module in sys.modules else None
    known = (
        isinstance(kind, type)
        and dataclasses.is_dataclass(kind)
        and (issubclass(kind, PrintableConfig) or kind.__module__.startswith(SETTINGS_MODULES))
        and kind.__module__ not in UNPICKLING_MODULES
    )
    if kind is None or not known:
        raise ValueError(f"{path} is not a config that ADELE opens")
    stored = loader.construct_mapping(node, deep=True)
    stored.pop("_target", None)
    return kind(**{str(key): value for key, value in stored.items() if value is not USE_DEFAULT})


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
ConfigLoader.add_multi_constructor(TAG + "name:", lambda *_: USE_DEFAULT)
ConfigLoader.add_constructor(TAG + "tuple", _build_tuple)


def is_adele_config(path: Path) -> bool:
    """Whether a config.yml names our trainer, judging by its text alone."""
    return path.is_file() and f"{AdeleTrainerConfig.__module__}.{AdeleTrainerConfig.__name__}".encode() in (
        path.read_bytes()
    )


def read_config(path: Path) -> AdeleTrainerConfig:
    """The config of the run that `path` now lies in, wherever that run was made."""
    if not path.is_file():
        raise AdeleError(f"{path} is not a file. Give the path of a run's config.yml.")
    if not is_adele_config(path):
        raise AdeleError(f"{path} is not the config of an ADELE run.")
    try:
        config = yaml.load(path.read_bytes(), ConfigLoader)
        if not isinstance(config, AdeleTrainerConfig):
            raise ValueError("it holds no trainer config")
    except (yaml.YAMLError, ValueError, TypeError) as error:
        raise AdeleError(f"Cannot read {path}, which is damaged or from another version of ADELE: {error}") from error
    _relocate(config, path.parent.resolve())
    return config


def _relocate(config: AdeleTrainerConfig, folder: Path) -> None:
    """Point the config at the run's present folder, and at photos that were moved along with the run."""
    data = config.pipeline.datamanager.data
    if data and config.run_dir and not data.exists():
        alongside = (folder / os.path.relpath(data, config.run_dir)).resolve()
        if alongside.exists():
            config.data = config.pipeline.datamanager.data = alongside
    config.run_dir = config.pipeline.datamanager.run_dir = folder
