"""`ns-train adele` and `ns-export adele-mesh`, as users type them."""

import json
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import trimesh
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from adele_ns.evaluation.command import Evaluate
from adele_ns.host.config_file import read_config
from adele_ns.settings import PRESETS
from adele_ns.training.optimisation import Optimisation


def test_recovers_an_off_centre_shape_with_a_hole(trained, capture, tmp_path):
    figures = Evaluate(trained / "mesh.ply", data=capture, output_dir=tmp_path).run()
    assert figures["watertight"] and figures["bodies"] == 1
    assert figures["euler"] == figures["true_euler"] == 0
    assert figures["chamfer"] < 0.6  # pixels
    assert trimesh.load(trained / "mesh.ply").visual.vertex_colors[:, :3].std(0).min() > 5


def test_logs_losses_counts_pictures_and_timings(trained):
    events = EventAccumulator(str(trained)).Reload()
    losses = events.Scalars("Train Loss")
    assert losses[-1].step == 299 and losses[-1].value < losses[0].value
    assert events.Scalars("Train Metrics Dict/triangles")[-1].value > 1000
    assert events.Scalars("Train Metrics Dict/grid_points")[-1].value > 1000
    assert events.Images("Eval Images/img")[-1].width == 2 * 128
    assert {"loading", "triangulation", "checkpoints", "mesh"} <= json.loads(
        (trained / "timings.json").read_text()
    ).keys()


def test_gives_its_verdict(trained):
    verdict = json.loads((trained / "verdict.json").read_text())
    assert verdict["explains_photos"] and verdict["outline_agreement"] > 0.95 and 0.7 < verdict["seen_share"] <= 1
    assert [photo["name"] for photo in verdict["photos"]] == [f"{index:03}.png" for index in range(16)]
    assert not any(photo["set_aside"] for photo in verdict["photos"]) and "above" not in verdict["missing_directions"]
    rows = np.asarray(Image.open(trained / "verdict.png").convert("L")).reshape(3, -1)
    assert (rows.std(1) > 20).all()


def test_exports_a_moved_run_from_another_directory(trained, copy_run, call, tmp_path):
    places = ["--load-config", copy_run() / "config.yml", "--output-dir", tmp_path / "asset"]
    call("ns-export", "adele-mesh", *places, "--texture-size=128", "--target-num-faces=2000")
    assert {path.name for path in (tmp_path / "asset").iterdir()} == {
        "mesh.ply",
        "mesh.glb",
        "preview.png",
        "report.json",
    }
    exported, left = trimesh.load(tmp_path / "asset/mesh.ply"), trimesh.load(trained / "mesh.ply")
    assert len(exported.faces) <= 2000
    assert exported.bounds == pytest.approx(left.bounds, abs=0.1)


def test_bad_data_is_named(call, tmp_path):
    (tmp_path / "empty").mkdir()
    with pytest.raises(SystemExit, match=f"Error: .*{re.escape(str(tmp_path / 'empty'))}"):
        call("ns-train", "adele-fast", "--data", tmp_path / "empty")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "with --data"),
        (["--data=absent"], "absent does not exist"),
        (["--data=.", "--max-num-iterations=0"], "at least 1"),
        (["--data=.", "--start-paused=True", "--vis=tensorboard"], "needs the viewer"),
        (["--data=.", "--machine.num-devices=0"], "at least 1"),
        (["--data=.", "--machine.num-machines=2"], "dist-url tcp://"),
        (["--machine.machine-rank=1"], "less than --machine.num-machines"),
        (["--load-dir=."], "no checkpoint in"),
        (["--load-config=absent.yml"], "not a file"),
    ],
)
def test_bad_options_are_named_and_leave_nothing(call, tmp_path, options, message):
    with pytest.raises(SystemExit, match=message):
        call("ns-train", "adele", *options)
    assert not list(tmp_path.iterdir())


def test_running_out_of_memory_names_options_that_exist(call, capture, monkeypatch, capsys):
    import torch

    monkeypatch.setattr(Optimisation, "start", lambda *_: torch.empty(2**60, dtype=torch.uint8))
    with pytest.raises(SystemExit, match="Out of memory") as failure:
        call("ns-train", "adele", "--data", capture)
    options = [word.rstrip(".,;") for word in str(failure.value).split() if word.startswith("--")]
    with pytest.raises(SystemExit):
        call("ns-train", "adele", "--help")
    listing = capsys.readouterr().out
    assert options and all(option in listing for option in options)


@pytest.mark.parametrize("name", PRESETS)
def test_each_preset_is_registered_and_survives_config_yml(name, capture, tmp_path):
    from copy import deepcopy

    from nerfstudio.configs.method_configs import all_methods

    config = deepcopy(all_methods[name])
    config.output_dir, config.pipeline.datamanager.data = tmp_path, capture
    config.machine.device_type = "cpu"
    config.save_config()
    assert read_config(config.get_base_dir() / "config.yml") == config
    settings = replace(PRESETS[name].settings, fit_to_device=False)
    assert (config.max_num_iterations, config.pipeline.model.settings) == (PRESETS[name].steps, settings)
    assert config.viewer.websocket_host == "127.0.0.1"


def test_other_commands_do_not_import_the_slow_libraries():
    code = "import sys, nerfstudio.scripts.train; print(*sys.modules)"
    modules = set(subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.split())
    assert "adele_ns.method_configs.adele" in modules
    assert not modules & {"numba", "trimesh", "adele_ns.export.asset"}
