"""The one place that reaches into nerfstudio's scripts.

Plugins are discovered while a script is half imported: its global `tyro` exists, and its own definitions do not yet.
Replacing that global gives us control once the script is whole and about to parse its arguments. A command on
another method's run is handed back untouched.
"""

import sys
from collections.abc import Callable
from functools import cached_property, partial
from types import ModuleType
from typing import Annotated, Any, Union

import tyro

from adele_ns.host.config_file import is_adele_config
from adele_ns.host.options import TrainerOptions
from adele_ns.host.plan import config_to_continue
from adele_ns.host.viewer.export_tab import EXPORT
from adele_ns.utils.console import MEMORY_ADVICE, reported_failures

TRAIN = "nerfstudio.scripts.train"
SCRIPTS = (
    TRAIN,
    EXPORT,
    "nerfstudio.scripts.eval",
    "nerfstudio.scripts.render",
    "nerfstudio.scripts.viewer.run_viewer",
)


class TyroProxy:
    """Stands in for the tyro module in one script."""

    def __init__(self, name: str, script: ModuleType) -> None:
        self._name, self._script = name, script

    def __getattr__(self, name: str) -> Any:
        return getattr(tyro, name)

    def cli(self, commands: Any, **options: Any) -> Any:
        parse: Callable[..., Any] = tyro.cli
        if self._name == EXPORT:
            from adele_ns.host.export_command import ExportAdeleMesh

            subcommand = Annotated[ExportAdeleMesh, tyro.conf.subcommand(name="adele-mesh")]
            command = parse(Union[(*_members(commands), subcommand)], **options)
            if isinstance(command, ExportAdeleMesh):
                return command
        else:
            command = parse(commands, **options)
        ours = command.load_config is not None and is_adele_config(command.load_config)
        if self._name == TRAIN and (ours or isinstance(command, TrainerOptions)):
            return self._training_config(command)
        if not ours:
            return command
        from adele_ns.host.stock import StockCommand

        return StockCommand(self._script, command)

    def _training_config(self, command: Any) -> TrainerOptions:
        with reported_failures(MEMORY_ADVICE):
            if isinstance(command, TrainerOptions) and command.machine.machine_rank:
                from adele_ns.host.ranks.follower import follow_with_machine

                raise SystemExit(follow_with_machine(command.machine))
            vars(self._script)["launch"] = partial(_launch, self._stock_launch)
            return config_to_continue(command) if command.load_config else command

    @cached_property
    def _stock_launch(self) -> Callable[..., None]:
        return self._script.launch


def _launch(stock: Callable[..., None], main_func: Callable[..., None], config: Any, **options: Any) -> None:
    """Our trainer runs in this process, and starts the other ranks itself."""
    if isinstance(config, TrainerOptions):
        main_func(0, config.machine.num_devices * config.machine.num_machines, config)
    else:
        stock(main_func, config=config, **options)


def _members(commands: Any) -> list[Any]:
    """The subcommands of `FlagConversionOff[Union[...]]`, each keeping that marker."""
    marker: Any = tyro.conf.FlagConversionOff
    return [marker[member] for member in commands.__origin__.__args__]


def install_hooks() -> None:
    for key in (*SCRIPTS, "__main__"):
        script = sys.modules.get(key)
        name = getattr(getattr(script, "__spec__", None), "name", None)
        if script is not None and name in SCRIPTS and getattr(script, "tyro", None) is tyro:
            vars(script)["tyro"] = TyroProxy(name, script)
