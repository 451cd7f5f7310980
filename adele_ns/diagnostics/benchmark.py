"""`adele benchmark`. Training and scoring each run in a process of their own, so neither adds to the other's memory."""

import json
import os
import platform
import shlex
import subprocess
import sys
from dataclasses import asdict, dataclass
from itertools import product
from pathlib import Path
from typing import Any

import tyro

from adele_ns.diagnostics.table import kernel_table, run_table
from adele_ns.errors import AdeleError
from adele_ns.settings import PRESETS
from adele_ns.utils.launch import new_folder, script, train


@dataclass
class Benchmark:
    """Train and score each scene, time the kernels, and print the figures as tables."""

    scenes: tyro.conf.Positional[tuple[Path, ...]] = ()
    """Capture folders. One with truth/mesh.ply is scored against it. With none, only the kernels are timed."""
    presets: tuple[str, ...] = ("adele",)
    """Methods of ns-train, such as adele-fast or adele-scene. Each is run on every scene."""
    seeds: tuple[int, ...] = (42,)
    """Each is run with every preset."""
    flags: str = ""
    """More flags for ns-train, as one quoted string: --flags="--max-num-iterations 500"."""
    kernels: bool = True
    """Time the hash encoding against nerfstudio's PyTorch version, and the triangulation against Qhull."""
    kernel_points: int = 250_000
    """How many points each kernel is timed on."""
    output_dir: Path = Path("outputs/benchmark")
    """Gets a new folder with the runs, their logs and results.json."""

    def main(self) -> None:
        flags = self._checked_flags()
        folder = new_folder(self.output_dir)
        runs: list[dict[str, Any]] = []
        results = {"machine": platform.platform(), "cpus": os.cpu_count(), "flags": flags, "runs": runs}
        for scene, preset, seed in product(self.scenes, self.presets, self.seeds):
            name = scene.resolve().name
            print(f"Training {preset} on {name} with seed {seed}", file=sys.stderr)
            runs.append({"scene": name, "data": str(scene.absolute()), "preset": preset, "seed": seed})
            _measure(runs[-1], folder / f"{len(runs)}-{name}", flags)
            (folder / "results.json").write_text(json.dumps(results, indent=1))
        if runs:
            print(run_table(runs), end="\n\n", flush=True)
        if self.kernels:
            from adele_ns.diagnostics.kernel_timing import kernel_timings

            timings = list(kernel_timings(self.kernel_points))
            (folder / "results.json").write_text(json.dumps(results | {"kernels": timings}, indent=1))
            print(kernel_table(timings), end="\n\n")
        print(f"Figures: {folder / 'results.json'}")
        if failures := [f"{run['scene']}: {run['failure']}" for run in runs if "failure" in run]:
            raise AdeleError("\n".join(failures))

    def _checked_flags(self) -> list[str]:
        """Refuse bad arguments before anything long begins."""
        if missing := [scene for scene in self.scenes if not scene.is_dir()]:
            raise AdeleError(f"{missing[0]} is not a folder.")
        if not self.presets or not self.seeds or not set(self.presets) <= PRESETS.keys():
            raise AdeleError(f"Give at least one seed, and presets from among {', '.join(PRESETS)}.")
        if not self.scenes and not self.kernels:
            raise AdeleError("There is nothing to measure: name a scene, or leave out --no-kernels.")
        if self.kernel_points < 1:
            raise AdeleError("--kernel-points must be positive.")
        try:
            return shlex.split(self.flags)
        except ValueError as error:
            raise AdeleError(f"Cannot split --flags: {error}.") from error


def _measure(run: dict[str, Any], folder: Path, flags: list[str]) -> None:
    """Add one run's figures to its record, or else why it failed: the other runs go on."""
    folder.mkdir()
    with (folder / "log.txt").open("w") as log:
        try:
            training = train(run["preset"], Path(run["data"]), folder, [f"--machine.seed={run['seed']}", *flags], log)
        except AdeleError as error:
            run["failure"] = str(error)
            return
        phases = json.loads((training.folder / "timings.json").read_text())
        phases["other"] = training.seconds - sum(phases.values())
        run |= asdict(training) | {"folder": str(training.folder), "phases": phases}
        if (path := training.folder / "device.json").exists():
            device = json.loads(path.read_text())
            run |= {"gpu": device["name"], "gpus": device["count"], "gpu_peak_gb": device["peak_gb"]}
        mesh, config = training.folder / "mesh.ply", training.folder / "config.yml"
        command = [script("adele"), "evaluate", str(mesh), "--data", run["data"], "--load-config", str(config)]
        scoring = subprocess.run(command, stdout=subprocess.PIPE, stderr=log)
        run |= {"failure": f"Scoring failed: see {log.name}."} if scoring.returncode else json.loads(scoring.stdout)
