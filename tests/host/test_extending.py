"""Other methods that build on ours: the manual's examples, and one that replaces every class."""

import re
import shutil
import sys
from importlib import import_module
from pathlib import Path

import pytest
import trimesh

from adele_ns.errors import AdeleError
from adele_ns.host.checkpoints import list_checkpoints, load_newest
from adele_ns.host.run import open_run
from adele_ns.priors import start

HERE = Path(__file__).parent
BOXY, MATTE = re.findall(r"```python\n(.*?)```", (HERE.parents[1] / "docs/extending.md").read_text(), re.DOTALL)


@pytest.fixture
def train(capture, tmp_path, monkeypatch):
    """Trains the method in some source code briefly, and opens its run."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("nerfstudio.utils.writer.EVENT_WRITERS", [])
    for name, value in {"DEPTH_SAMPLES": 10_000, "VOXELS": 32**3, "_DISTIL_STEPS": 60, "_DISTIL_POINTS": 2048}.items():
        monkeypatch.setattr(start, name, value)

    def run(name, code):
        (tmp_path / f"{name}.py").write_text(code)
        config = import_module(name).method.config
        config.output_dir, config.pipeline.datamanager.data, config.vis = tmp_path / name, capture, "tensorboard"
        config.max_num_iterations, config.steps_per_eval_image, settings = 50, 0, config.pipeline.model.settings
        settings.grid.start_points, settings.grid.max_points, settings.mesh.pixels = 5000, 5000, 512
        config.save_config()
        trainer = config.setup()
        trainer.setup()
        trainer.train()
        return open_run(config.get_base_dir() / "config.yml")

    return run


def test_the_manuals_loss_changes_the_mesh(train):
    def boxiness(run):
        normals = run.reconstruction.mesh().area_normals()
        return normals.abs().amax(1).sum() / normals.norm(dim=1).sum()

    assert len(BOXY.splitlines()) < 40
    assert (
        boxiness(train("boxy", BOXY.replace("= 1.0", "= 5.0")))
        > boxiness(train("unboxy", BOXY.replace("= 1.0", "= 0.0"))) + 0.01
    )


def test_the_manuals_appearance_is_the_one_that_learns(train):
    assert len(MATTE.splitlines()) < 40
    model = train("matte", MATTE).reconstruction
    points, normals = model.mesh().vertices, model.mesh().vertex_normals()
    colours = model.shade(points, normals, -normals)
    assert colours.std(0).max() > 0.05 and colours.equal(model.shade(points, normals, normals.roll(1, 1)))


def test_a_registered_method_trains_resumes_and_exports(capture, small, launch, call, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(HERE), prepend=":")
    monkeypatch.setenv("NERFSTUDIO_METHOD_CONFIGS", "other=plugin:method")
    options = ["--max-num-iterations=60", "--steps-per-save=50", "--vis=tensorboard", "--output-dir", tmp_path]
    launch("ns-train", "other", "--data", capture, *small, *options, "--timestamp=run").finish()
    run = tmp_path / "teapot/other/run"
    added = load_newest(run / "nerfstudio_models")[1]["added"]["model"]
    assert added["calls"].tolist() == [60, 60, 1, 60] and added["number"] > 0.5

    with monkeypatch.context() as unregistered, pytest.raises(AdeleError, match="no installed nerfstudio method"):
        unregistered.delenv("NERFSTUDIO_METHOD_CONFIGS")
        unregistered.syspath_prepend(HERE)
        open_run(run / "config.yml")
    assert "plugin" not in sys.modules

    monkeypatch.syspath_prepend(HERE)
    assert open_run(run / "config.yml").reconstruction.field.tint[1:].max() < 0.95  # it was served red photos
    uninterrupted = shutil.move(run / "mesh.ply", tmp_path / "first.ply")
    list_checkpoints(run / "nerfstudio_models")[0].unlink()
    call("ns-train", "adele", "--load-config", run / "config.yml")
    assert (run / "mesh.ply").read_bytes() == uninterrupted.read_bytes()
    assert load_newest(run / "nerfstudio_models")[1]["added"]["model"]["number"] == added["number"]
    call("ns-export", "adele-mesh", "--load-config", run / "config.yml", "--output-dir=asset", "--formats", "stl")
    assert trimesh.load(tmp_path / "asset/mesh.stl").is_watertight
