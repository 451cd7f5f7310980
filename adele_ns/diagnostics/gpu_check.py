"""The benchmark of `make gpu-check`. With a file of arrays, it needs only torch, triton, numpy, numba and scipy."""

import argparse
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch

from adele_ns.diagnostics.arrays import read_capture_views, read_views
from adele_ns.diagnostics.machine import described
from adele_ns.diagnostics.timed_run import TimedRun, timed_run
from adele_ns.diagnostics.trials import trials
from adele_ns.diagnostics.workloads import REALISTIC
from adele_ns.errors import AdeleError
from adele_ns.kernels.backends import KERNELS, in_use
from adele_ns.settings import PRESETS
from adele_ns.utils.console import reported_failures
from adele_ns.utils.devices import choose_device
from adele_ns.utils.launch import new_folder, train
from adele_ns.utils.timing import seconds_taken

OUTPUT = Path("outputs/gpu-check")
PARTS = ("kernels", "training", "baseline")


def _row(work: str, backend: str = "", figure: str = "", remark: str = "") -> None:
    """One line of a Markdown table, printed as soon as it is known."""
    print(f"| {work:<46} | {backend:<10} | {figure:>12} | {remark} |", flush=True)


def _kernels(device: torch.device) -> bool:
    """Returns whether all agreed with the reference."""
    sound, reference = True, 0.0
    for trial in trials(REALISTIC, device, timed=True):
        if trial.fault or trial.seconds is None:
            sound = False
            _row("", trial.backend, "FAILED", " ".join(str(trial.fault).split()))
        elif trial.backend == "reference":
            reference = trial.seconds
            _row(trial.workload, trial.backend, f"{1e3 * reference:,.2f} ms")
        else:
            _row("", trial.backend, f"{1e3 * trial.seconds:,.2f} ms", f"{reference / trial.seconds:.1f} times as fast")
    return sound


def _training(scene: Path, options: argparse.Namespace, device: torch.device) -> TimedRun:
    views, model_to_input = read_views(scene) if scene.suffix == ".npz" else read_capture_views(scene)
    preset = PRESETS[options.preset]
    preset = replace(preset, steps=options.steps or preset.steps)
    run = timed_run(views, preset, device)
    mesh, (count, height, width) = run.reconstruction.mesh(), views.usable.shape
    backends = ", ".join(dict.fromkeys(in_use(kernel, device).name for kernel in KERNELS))
    name = f"{options.preset}, {preset.steps} steps, {count} x {width}x{height}"
    _row(name, "", f"{run.start + run.training:.1f} s", f"{len(mesh.faces):,} triangles; {backends}")
    _row("  without the start", "", f"{run.training:.1f} s")
    for phase, seconds in run.phases.items():
        _row(f"  phase: {phase}", "", f"{seconds:.1f} s")
    for kind, peak in run.peaks.items():
        _row(f"  peak GPU memory, {kind}", "", f"{peak / 1e9:.2f} GB")
    if options.mesh:
        vertices, faces = mesh.vertices.cpu().numpy(), mesh.faces.cpu().numpy()
        np.savez_compressed(options.mesh, vertices=vertices, faces=faces, model_to_input=model_to_input)
    return run


def _baseline(scene: Path, run: TimedRun, device: torch.device) -> None:
    if scene.suffix == ".npz" or device.type != "cuda" or not find_spec("gsplat"):
        _row("splatfacto", "gsplat", "skipped", "needs nerfstudio, gsplat, CUDA and a capture's folder")
        return
    from adele_ns.diagnostics import splatfacto

    folder, corners = new_folder(OUTPUT), run.reconstruction.region.corners()
    torch.cuda.empty_cache()
    with (folder / "splatfacto.log").open("w") as log:
        training = train("splatfacto", scene, folder / "baseline", splatfacto.FLAGS, log, last="nerfstudio_models")
    _row("splatfacto, the whole ns-train command", "gsplat", f"{training.seconds:.1f} s")
    config, mesh = training.folder / "config.yml", folder / "tsdf.ply"
    fusion = seconds_taken(lambda: splatfacto.export(config, corners, mesh), device)
    _row("  TSDF fusion", "", f"{fusion:.1f} s", str(mesh))


def _teapot() -> Path | None:
    if not find_spec("nerfstudio"):
        _row("training", "", "skipped", "the teapot needs the whole install: name a file of arrays")
        return None
    from adele_ns.demo.scene import write_scene

    return write_scene(new_folder(OUTPUT) / "scene", views=49, size=(800, 600), test_views=0)


def _options(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Time the kernels, a whole reconstruction and a baseline.")
    parser.add_argument("scene", nargs="?", type=Path, help="a capture or a .npz of arrays; by default, a teapot")
    parser.add_argument("--preset", choices=PRESETS, default="adele")
    parser.add_argument("--steps", type=int, help="if not the preset's")
    parser.add_argument("--mesh", type=Path, help="a .npz file for the mesh")
    parser.add_argument("--skip", choices=PARTS, action="append", default=[], help="may be repeated")
    parser.add_argument("--device-type", choices=("cuda", "cpu"), default="cuda")
    options = parser.parse_args(arguments)
    if options.steps is not None and options.steps < 1:
        parser.error("--steps must be at least 1")
    for path in options.scene, options.mesh and options.mesh.parent:
        if path and not path.exists():
            parser.error(f"{path} does not exist")
    return options


def main(arguments: list[str] | None = None) -> None:
    options = _options(arguments)
    with reported_failures():
        device = choose_device(options.device_type)
        print(f"{described(device)}\n")
        _row("work", "back end", "measured", "remark")
        _row("-" * 46, "-" * 10, "-" * 11 + ":", "------")
        sound = "kernels" in options.skip or _kernels(device)
        if "training" not in options.skip and (scene := options.scene or _teapot()):
            run = _training(scene, options, device)
            if "baseline" not in options.skip:
                _baseline(scene, run, device)
        if not sound:
            raise AdeleError("A back end disagrees with the reference.")


if __name__ == "__main__":
    main()
