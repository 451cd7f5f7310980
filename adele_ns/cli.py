"""The `adele` command."""

import argparse
import sys
from importlib import import_module
from importlib.metadata import version

from adele_ns.utils.console import reported_failures

# Only the chosen command is imported, since some of them need all of nerfstudio.
COMMANDS = {
    "demo": ("adele_ns.demo.command", "Demo", "generate a small scene, reconstruct it and measure the error"),
    "check": ("adele_ns.diagnostics.check", "Check", "inspect a capture before training on it"),
    "mat": ("adele_ns.capture.mat_sheet", "Mat", "write a sheet of markers that gives photos their real size"),
    "doctor": ("adele_ns.diagnostics.doctor", "Doctor", "show the device and the back ends, and check them"),
    "evaluate": ("adele_ns.evaluation.command", "Evaluate", "score a mesh or a run"),
    "benchmark": ("adele_ns.diagnostics.benchmark", "Benchmark", "train and score several scenes"),
}


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="adele",
        description="Tools around ADELE. Train with `ns-train adele --data DIR`; export with `ns-export adele-mesh`.",
    )
    parser.add_argument("--version", action="version", version=version("adele-nerfstudio"))
    commands = parser.add_subparsers(dest="command", required=True)
    for name, (_, _, summary) in COMMANDS.items():
        commands.add_parser(name, help=summary)
    name = parser.parse_args(sys.argv[1:2]).command
    module, kind, _ = COMMANDS[name]
    with reported_failures():
        import tyro

        tyro.cli(getattr(import_module(module), kind), prog=f"adele {name}", args=sys.argv[2:]).main()
