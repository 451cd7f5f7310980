import numpy as np
import pytest
import tyro
from PIL import Image

from adele_ns.capture.options import ParsingOptions
from adele_ns.capture.reading import read_capture
from adele_ns.diagnostics.check import Check
from adele_ns.errors import AdeleError

from ..sources.world import World, write_with_depth
from .captures import Rig, edit_json, write_colmap, write_nerfstudio


def check(capsys, *arguments):
    tyro.cli(Check, args=list(map(str, arguments))).main()
    return dict(line.split(": ", 1) for line in capsys.readouterr().out.splitlines())


def test_it_finds_and_draws_the_region_and_keeps_out_of_the_capture(tmp_path, monkeypatch, capsys):
    folder, rig = tmp_path / "scan", Rig()
    write_colmap(folder, rig)
    rig.save(folder / "masks", rig.silhouette)
    before = sorted(folder.rglob("*"))
    monkeypatch.chdir(folder)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    report = check(capsys, ".")

    assert {"Layout", "Views", "Lenses", "Resolution", "Masks", "Memory"} < set(report)
    low, high = np.array(report["Region"].split(",")[0].split()[1:], dtype=float).reshape(2, 3)
    assert (low < rig.dot).all() and (rig.dot < high).all() and (high - low).max() < 120
    red, green, _ = np.array(Image.open(report["Picture"])).astype(int).T
    assert (green - red > 150).sum() > 1000
    assert sorted(folder.rglob("*")) == before


def test_it_takes_the_users_box(tmp_path, monkeypatch, capsys):
    write_nerfstudio(tmp_path / "scan", Rig())
    monkeypatch.chdir(tmp_path)
    report = check(capsys, "scan", "--region", 280, -220, 80, 320, -180, 130)
    assert report["Region"] == "within 280.00 -220.00 80.00 320.00 -180.00 130.00, as given"
    assert (tmp_path / "outputs/scan/check.jpg").exists()


def test_a_camera_far_away_is_named_and_leaves_the_frame_alone(tmp_path, capsys):
    write_nerfstudio(tmp_path / "scan", rig := Rig())
    rig.save(tmp_path / "scan/masks", rig.silhouette)
    scale = np.linalg.norm(read_capture(tmp_path / "scan", ParsingOptions()).model_to_input[:3, 0])

    def fling(meta):
        meta["frames"][1]["transform_matrix"][0][3] = 1e9

    edit_json(tmp_path / "scan/transforms.json", fling)
    report = check(capsys, tmp_path / "scan", "--output", tmp_path / "check.jpg")
    assert report["Set aside (the camera is far from all others)"] == rig.names[1]
    assert np.linalg.norm(read_capture(tmp_path / "scan", ParsingOptions()).model_to_input[:3, 0]) < 1.2 * scale


def test_the_region_is_the_presets(tmp_path, capsys):
    write_with_depth(tmp_path / "scan", World())
    report = check(capsys, tmp_path / "scan", "--preset", "adele-scene", "--output", tmp_path / "check.jpg")
    assert report["Starting depth"].startswith("the capture's depth maps") and report["Masks"] == "none"
    low, high = np.array(report["Region"].split(",")[0].split()[1:], dtype=float).reshape(2, 3)
    distance = np.linalg.norm(World().pose(0)[:3, 3] - (low + high) / 2)
    assert (high - low).min() > 1.3 * distance


def test_cameras_that_look_away_from_each_other(tmp_path, capsys):
    write_nerfstudio(tmp_path, Rig())

    def turn_round(meta):
        for frame in meta["frames"]:
            frame["transform_matrix"] = (np.array(frame["transform_matrix"]) * [1, -1, -1, 1]).tolist()

    edit_json(tmp_path / "transforms.json", turn_round)
    with pytest.raises(AdeleError, match=r"transforms\.json"):
        check(capsys, tmp_path, "--surroundings", "--output", tmp_path / "check.jpg")
