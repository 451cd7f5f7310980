"""Runs that are stopped, killed or starved of disk end like an uninterrupted one."""

import resource
import signal
import subprocess
import sys

import pytest
import torch
import trimesh

from adele_ns.host.checkpoints import list_checkpoints, load_newest
from adele_ns.host.run import open_run
from adele_ns.training.optimisation import Optimisation


def saved_steps(run):
    return [int(path.stem[5:]) + 1 for path in list_checkpoints(run / "nerfstudio_models")]


def same_mesh(run, other):
    return (run / "mesh.ply").read_bytes() == (other / "mesh.ply").read_bytes()


def test_sigterm_ctrl_c_and_kill_change_nothing(step_at, trained, capture, small, launch, call, tmp_path):
    run = tmp_path / "teapot/adele/run"
    arguments = ["--data", capture, *small, "--output-dir", tmp_path, "--timestamp=run"]
    for number, status in (signal.SIGTERM, 143), (signal.SIGINT, 130), (signal.SIGKILL, -9):
        before = saved_steps(run)
        process = launch("ns-train", "adele", *arguments)
        process.wait_until(lambda before=before: saved_steps(run)[:1] != before[:1])
        process.child.send_signal(number)
        output = process.finish(status)
        if number != signal.SIGKILL:
            assert f"Stopped after step {saved_steps(run)[0]}." in output
            assert trimesh.load(run / "mesh.ply").is_watertight
            (run / "mesh.ply").unlink()
        arguments = ["--load-config", run / "config.yml"]
    assert saved_steps(run)[0] < 300
    call("ns-train", "adele", *arguments)
    assert saved_steps(run) == [300, step_at[9] + 1]
    assert same_mesh(run, trained)


@pytest.mark.parametrize("tenth", [1, 4, 8], ids=["before", "during", "after"])
def test_continues_in_a_new_folder_around_refinement(step_at, trained, call, tmp_path, tenth):
    call(
        "ns-train",
        "adele",
        "--load-dir",
        trained / "nerfstudio_models",
        f"--load-step={step_at[tenth]}",
        "--timestamp=run",
    )
    assert same_mesh(tmp_path / "outputs/teapot/adele/run", trained)
    assert len(saved_steps(trained)) == 10


def test_continues_a_moved_run_past_a_truncated_file_and_strays(step_at, trained, copy_run, call):
    run = copy_run(8, 9)
    newest = list_checkpoints(run / "nerfstudio_models")[0]
    newest.write_bytes(newest.read_bytes()[:100_000])
    strays = [run / "nerfstudio_models" / name for name in (".DS_Store", "step-000000999.ckpt.tmp", "best.ckpt")]
    for stray in strays:
        stray.write_text("stray")
    assert open_run(run / "config.yml").step == step_at[8]
    call("ns-export", "adele-mesh", "--load-config", run / "config.yml", "--output-dir", run, "--formats", "stl")
    assert trimesh.load(run / "mesh.stl").is_watertight
    call("ns-train", "adele", "--load-config", run / "config.yml")
    assert same_mesh(run, trained)
    assert all(stray.exists() for stray in strays)


KILLED_WHILE_SAVING = """
import os, pathlib, sys
from adele_ns.host.checkpoints import load_newest, save_checkpoint
def die(descriptor):
    os.ftruncate(descriptor, 100_000)
    os.kill(os.getpid(), 9)
os.fsync, folder = die, pathlib.Path(sys.argv[1])
save_checkpoint(load_newest(folder)[1], folder)
"""


def test_a_kill_while_the_only_checkpoint_is_rewritten_loses_nothing(trained, copy_run, call):
    run = copy_run(9)
    assert subprocess.run([sys.executable, "-c", KILLED_WHILE_SAVING, run / "nerfstudio_models"]).returncode == -9
    assert list(run.glob(".partial*"))
    call("ns-train", "adele", "--load-config", run / "config.yml")
    assert same_mesh(run, trained) and not list(run.glob(".partial*"))


def test_a_full_disk_keeps_the_last_checkpoint(step_at, copy_run, call):
    run, limits = copy_run(9), resource.getrlimit(resource.RLIMIT_FSIZE)
    (checkpoint,) = list_checkpoints(run / "nerfstudio_models")
    resource.setrlimit(resource.RLIMIT_FSIZE, (checkpoint.stat().st_size // 2, limits[1]))
    try:
        with pytest.raises(SystemExit, match=r"Cannot write .*step-000000299"):
            call("ns-train", "adele", "--load-config", run / "config.yml")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(checkpoint.parent.iterdir()) == [checkpoint] and not list(run.glob(".partial*"))
    assert open_run(run / "config.yml").step == step_at[9]


def test_a_non_finite_gradient_reaches_neither_checkpoint_nor_mesh(step_at, copy_run, call, monkeypatch):
    begin = Optimisation.begin_step

    def poisoned(self, step):
        if step == 299:
            self.model.field.shape.grid.table.register_hook(lambda gradient: gradient * torch.nan)
        return begin(self, step)

    monkeypatch.setattr(Optimisation, "begin_step", poisoned)
    run = copy_run(9)
    with pytest.raises(SystemExit, match="non-finite"):
        call("ns-train", "adele", "--load-config", run / "config.yml")
    assert load_newest(run / "nerfstudio_models")[1]["step"] == step_at[9] and not (run / "mesh.ply").exists()


def test_a_new_run_never_takes_over_a_folder(trained, capture, call):
    config = (trained / "config.yml").read_bytes()
    with pytest.raises(SystemExit, match="holds a run already"):
        call("ns-train", "adele", "--data", capture, "--output-dir", trained.parents[2], "--timestamp", trained.name)
    assert (trained / "config.yml").read_bytes() == config


@pytest.mark.parametrize("option", ["--max-num-iterations=7", "--pipeline.model.settings.mesh.pixels=7"])
def test_a_plan_cannot_change_midway(trained, call, option):
    with pytest.raises(SystemExit, match="continues only"):
        call("ns-train", "adele", "--load-dir", trained / "nerfstudio_models", option)


def test_any_step_can_be_saved(step_at):
    assert list(step_at.values()) == list(range(29, 300, 30))
