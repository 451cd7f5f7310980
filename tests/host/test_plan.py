"""What a run settles before its first step, and keeps when it goes on elsewhere."""

import shutil

import pytest

from adele_ns.host import plan
from adele_ns.host.config import AdeleTrainerConfig
from adele_ns.host.config_file import read_config
from adele_ns.host.run import open_run
from adele_ns.kernels.backends import BACKENDS
from adele_ns.settings import PRESETS

SETTINGS, MODE = "--pipeline.model.settings.", "--pipeline.model.camera-optimizer.mode="


class PlanSaved(Exception):
    pass


@pytest.fixture
def planned(call, monkeypatch):
    """The config.yml that `ns-train` writes on a machine with a GPU of some size, or none. It stops there."""

    def stop(config, **_):
        raise PlanSaved(config.run_dir / "config.yml")

    def run(*arguments, gpu_bytes=None):
        monkeypatch.setattr(plan, "least_gpu_bytes", lambda *_: gpu_bytes)
        with pytest.raises(PlanSaved) as saved:
            call("ns-train", *arguments)
        return read_config(saved.value.args[0])

    monkeypatch.setattr(AdeleTrainerConfig, "setup", stop)
    return run


def test_sizes_follow_the_device_and_stay_with_the_run(planned, capture, trained):
    chosen = f"{SETTINGS}grid.max-points=123456"
    first = planned("adele", "--data", capture, chosen, gpu_bytes=80e9).pipeline
    assert first.model.settings.mesh.pixels > PRESETS["adele"].settings.mesh.pixels
    assert first.model.settings.grid.max_points == 123456 and first.datamanager.sized_for_gpu

    run = shutil.copytree(trained / "nerfstudio_models", first.datamanager.run_dir / "nerfstudio_models").parent
    for way in (
        ["--load-config", run / "config.yml"],
        ["--load-dir", run / "nerfstudio_models", "--timestamp=b", chosen],
    ):
        later = planned("adele", *way).pipeline
        assert later.model == first.model and later.datamanager.sized_for_gpu


def test_a_cpus_run_does_not_grow_on_a_gpu(planned, copy_run):
    config = copy_run() / "config.yml"
    before = read_config(config).pipeline
    assert planned("adele", "--load-config", config, gpu_bytes=80e9).pipeline == before


@pytest.mark.parametrize(
    ("preset", "option", "refines"),
    [
        ("adele", f"{MODE}off", False),
        ("adele", f"{SETTINGS}refine-poses=False", False),
        ("adele-paper", f"{MODE}SO3xR3", True),
    ],
)
def test_the_camera_optimisers_mode_and_the_cores_setting_are_one_switch(planned, capture, preset, option, refines):
    model = planned(preset, "--data", capture, option).pipeline.model
    assert (model.settings.refine_poses, model.camera_optimizer.mode) == (refines, "SO3xR3" if refines else "off")


def test_bare_photos_get_poses_once_for_a_run_and_anew_for_a_new_one(planned, capture, trained, monkeypatch):
    solved = []

    def solve(photos, destination, *_):
        solved.append(photos)
        destination.write_text(f"solution {len(solved)}")

    def poses_of(*arguments):
        return planned("adele", *arguments).get_base_dir() / "poses.json"

    monkeypatch.setattr("adele_ns.sources.inputs.solve_poses", solve)
    run = poses_of("--data", capture / "images", "--timestamp=first").parent
    assert poses_of("--load-config", run / "config.yml").read_text() == "solution 2"
    shutil.copytree(trained / "nerfstudio_models", run / "nerfstudio_models")
    moved = run.rename(run.with_name("moved"))
    assert poses_of("--load-config", moved / "config.yml").read_text() == "solution 1"
    assert poses_of("--load-dir", moved / "nerfstudio_models", "--timestamp=next").read_text() == "solution 1"


@pytest.mark.skipif(BACKENDS["nvdiffrast"].installed, reason="needs a back end that is missing")
def test_a_missing_back_end_stops_only_the_command_that_asks_for_it(copy_run, call, tmp_path):
    config = copy_run() / "config.yml"
    with pytest.raises(SystemExit, match=r"pip install .*nvdiffrast"):
        call("ns-train", "adele", "--load-config", config, "--backends.raster=nvdiffrast")
    assert open_run(config).config.backends.raster == "nvdiffrast"
    call("ns-export", "adele-mesh", "--load-config", config, "--output-dir=asset", "--formats", "ply")
    call("ns-train", "adele", "--load-config", config)
    assert (tmp_path / "asset/mesh.ply").exists() and (config.parent / "mesh.ply").exists()


def test_runs_that_start_in_the_same_second_get_folders_of_their_own(planned, capture, monkeypatch):
    monkeypatch.setattr(
        AdeleTrainerConfig, "set_timestamp", lambda self: vars(self).update(timestamp="2024-05-06_070809")
    )
    runs = [planned("adele", "--data", capture, f"--machine.seed={seed}").run_dir for seed in range(3)]
    assert [run.name for run in runs] == ["2024-05-06_070809", "2024-05-06_070809_2", "2024-05-06_070809_3"]
    assert [read_config(run / "config.yml").machine.seed for run in runs] == [0, 1, 2]
