"""Opening runs that are moved, damaged, foreign or hostile."""

import json
import re
import shutil

import pytest
import torch
import trimesh

from adele_ns.errors import AdeleError
from adele_ns.host.checkpoints import list_checkpoints, load_newest, save_checkpoint
from adele_ns.host.run import open_run


def edit_config(run, old, new):
    text = (run / "config.yml").read_text()
    assert old in text
    (run / "config.yml").write_text(text.replace(old, new))


def newest(run):
    return list_checkpoints(run / "nerfstudio_models")[0]


def test_renders_are_equal_before_saving_and_after_loading(copy_run):
    folder = copy_run()
    run = open_run(folder / "config.yml")
    for parameter in run.reconstruction.field.parameters():
        parameter.data *= 1.01
    camera = run.eval_views().cameras[:1]
    before = run.reconstruction.render(camera)
    checkpoint = load_newest(folder / "nerfstudio_models")[1]
    save_checkpoint({**checkpoint, "reconstruction": run.reconstruction.state_dict()}, folder / "nerfstudio_models")
    after = open_run(folder / "config.yml").reconstruction.render(camera)
    assert before.std() > 0.05 and torch.equal(before, after)


def test_the_plain_mesh_exports_without_the_photos(trained, capture, copy_run, call, tmp_path):
    run = copy_run()
    edit_config(run, f"- {capture.name}\n", "- gone\n")
    call("ns-export", "adele-mesh", "--load-config", run / "config.yml", "--output-dir=asset", "--formats", "ply")
    assert trimesh.load(tmp_path / "asset/mesh.ply").volume == pytest.approx(trimesh.load(trained / "mesh.ply").volume)
    with pytest.raises(SystemExit, match=r"photos, which are not at .*gone"):
        call("ns-eval", "--load-config", run / "config.yml")
    assert len(open_run(run / "config.yml", data=capture).train_views()) == 16


def test_photos_that_moved_with_the_run_are_found(capture, copy_run, trained, tmp_path):
    run = tmp_path / "project" / trained.relative_to(capture.parent)
    shutil.move(copy_run(), run)
    shutil.copytree(capture, tmp_path / "project" / capture.name)
    edit_config(run, f"- {capture.parent.name}\n", "- gone\n")
    assert open_run(run / "config.yml").config.data == tmp_path / "project" / capture.name


def test_other_poses_are_refused(trained, capture, tmp_path):
    other = shutil.copytree(capture, tmp_path / "other")
    transforms = json.loads((other / "transforms.json").read_text())
    for frame in transforms["frames"]:
        frame["transform_matrix"][0][3] += 0.1
    (other / "transforms.json").write_text(json.dumps(transforms))
    with pytest.raises(AdeleError, match="not the ones that this run was trained on"):
        open_run(trained / "config.yml", data=other).train_views()


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-1000], lambda data: data[:5000] + bytes(5000) + data[10000:]],
    ids=["empty", "cut", "holed"],
)
def test_a_damaged_checkpoint_gives_way_to_the_one_before(step_at, copy_run, damage, capsys):
    run = copy_run(9, 10)
    newest(run).write_bytes(damage(newest(run).read_bytes()))
    assert open_run(run / "config.yml").step == step_at[9]
    assert "step-000000299.ckpt is damaged" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 99}, "has format version 99"),
        ({"format": "nerfacto"}, "is not an ADELE checkpoint"),
        ({"reconstruction": {}}, "does not fit"),
    ],
)
def test_other_formats_are_refused_by_name(copy_run, change, message):
    run = copy_run(9, 10)
    stored = torch.load(newest(run), weights_only=True)
    torch.save({**stored, "pipeline": stored["pipeline"] | change}, newest(run))
    with pytest.raises(AdeleError, match=message):
        open_run(run / "config.yml")


def test_a_checkpoint_cannot_run_code(copy_run, tmp_path):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    run = copy_run()
    torch.save({"pipeline": Payload()}, newest(run))
    with pytest.raises(AdeleError, match="more than tensors"):
        open_run(run / "config.yml")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "value",
    [
        "!!python/object/apply:builtins.open [ran, w]",
        "!!python/object/new:io.FileIO [ran, w]",
        "!!python/object:subprocess.Popen {args: [touch, ran]}",
        "!!python/module:this ''",
    ],
)
def test_a_config_cannot_run_code(copy_run, call, tmp_path, value):
    run = copy_run()
    edit_config(run, "project_name: nerfstudio-project", f"project_name: {value}")
    with pytest.raises(SystemExit, match="Cannot read"):
        call("ns-export", "adele-mesh", "--load-config", run / "config.yml", "--output-dir=asset")
    assert not (tmp_path / "ran").exists()


def test_a_config_cannot_choose_what_is_instantiated(copy_run):
    run = copy_run()
    config = run / "config.yml"
    text, count = re.subn(r"!!python/name:adele_ns\S+", "!!python/name:builtins.print", config.read_text())
    config.write_text(text)
    assert count and len(open_run(config).train_views()) == 16


@pytest.mark.parametrize(
    "text", ["", "method_name: nerfacto", "!!python/object:adele_ns.host.config.AdeleTrainerConfig\n]"]
)
def test_a_foreign_or_broken_config_is_named(tmp_path, text):
    (tmp_path / "config.yml").write_text(text)
    with pytest.raises(AdeleError, match=r"config\.yml"):
        open_run(tmp_path / "config.yml")
