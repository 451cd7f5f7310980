"""Runs the real `ns-train` command, and measures it from outside."""

import os
import shutil
import subprocess
import sys
import sysconfig
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import IO

from adele_ns.errors import AdeleError


@dataclass(frozen=True)
class Training:
    folder: Path
    """Holds config.yml, and for our presets mesh.ply and timings.json."""
    seconds: float
    cpu_seconds: float
    peak_gb: float
    """Resident memory. Linux starts a child's peak at its parent's, so call `train` from a small process."""


def train(
    preset: str, data: Path, folder: Path, flags: Sequence[str] = (), log: IO[str] | None = None, last: str = "mesh.ply"
) -> Training:
    """Train into `folder`/`preset`/run, which must then hold `last`. The output goes to `log`, or to the terminal."""
    folder = folder.absolute()
    place = ["--output-dir", str(folder.parent), f"--experiment-name={folder.name}", "--timestamp", "run"]
    command = [script("ns-train"), preset, "--data", str(data.absolute()), *place, *flags]
    start = time.perf_counter()
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log) as process:
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    seconds, run = time.perf_counter() - start, folder / preset / "run"
    if process.returncode or not (run / last).exists():
        where = f"see {log.name}" if log else "see its output above"
        raise AdeleError(f"ns-train did not finish (exit status {process.returncode}): {where}.")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Training(run, seconds, usage.ru_utime + usage.ru_stime, peak_bytes / 1e9)


def script(name: str) -> str:
    """The path of one of this environment's commands, whether or not the environment is activated."""
    found = shutil.which(name, path=sysconfig.get_path("scripts")) or shutil.which(name)
    if found is None:
        raise AdeleError(f"The command {name} is not installed.")
    return found


def new_folder(parent: Path) -> Path:
    """Create a folder named after the time, so that no earlier result is overwritten."""
    stamp = f"{datetime.now():%Y-%m-%d_%H%M%S}"
    folder = next(path for repeat in count() if not (path := parent / (stamp + "+" * repeat)).exists())
    folder.mkdir(parents=True)
    return folder
