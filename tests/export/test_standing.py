"""Standing, real sizes, and which frame is the default."""

import numpy as np
import pytest
import torch
import trimesh
import tyro
from trimesh.transformations import rotation_matrix, translation_matrix

from adele_ns.capture.frame import Bearings
from adele_ns.errors import AdeleError
from adele_ns.export import preview
from adele_ns.export.asset import ExportOptions, export_asset
from adele_ns.geometry.region import Region

LEAN = translation_matrix([0.05, 0, -0.5]) @ rotation_matrix(0.1, [1, 2, 0]) @ rotation_matrix(0.7, [0, 0, 1])
"""From a subject that stands on the origin to the model frame."""


@pytest.fixture
def export(tmp_path, shapes, model_to_input, monkeypatch):
    """Returns each file as a reader merges it, with the report in its metadata."""
    monkeypatch.setattr(preview, "TILE", 16)

    def run(mesh, flags="", views=None, bearings=None, **state):
        model = shapes.StandIn(mesh, **state)
        lean = torch.tensor(LEAN).float()
        model.region = Region(lean[:3, 3] + lean[:3, 2], lean[:3, :3], torch.ones(3))
        options = tyro.cli(ExportOptions, args=f"--texture-size 64 --formats stl {flags}".split())
        report = export_asset(model, model_to_input, tmp_path, options, views, bearings=bearings)
        meshes = {name[5:]: trimesh.load_mesh(tmp_path / name, process=False) for name in report["files"]}
        return {name: trimesh.Trimesh(each.vertices, each.faces, metadata=report) for name, each in meshes.items()}

    return run


def leaning(shapes, solid):
    return shapes.joined(solid.copy().apply_transform(LEAN))


def block(sides=(0.6, 0.3, 1)):
    return trimesh.creation.box(sides, translation_matrix([0, 0, sides[2] / 2]))


def keeled():
    """A can of height 1, above the cone that silhouettes leave."""
    can = trimesh.creation.revolve([[0, -0.12], [0.3, 0], [0.3, 0.02], [0.3, 0.98], [0.3, 1], [0, 1]], sections=32)
    return trimesh.Trimesh(*trimesh.remesh.subdivide(can.vertices, can.faces))


def base_area(mesh, axis=2):
    return mesh.area_faces[(mesh.triangles[..., axis] == 0).all(1)].sum()


@pytest.mark.parametrize("budget", [100_000, 200])
def test_one_height_gives_metres_and_millimetres_on_an_exactly_flat_base(shapes, export, budget):
    def can(points):
        x, y, z = ((points - torch.tensor(LEAN[:3, 3]).float()) @ torch.tensor(LEAN[:3, :3]).float()).unbind(1)
        return torch.maximum(torch.hypot(x, y) - 0.4, (z - 0.5).abs() - 0.5)

    flags = f"--formats glb obj stl ply --height 168mm --target-num-faces {budget}"
    for name, mesh in export(shapes.marched(can), flags, has_support=True).items():
        axis, height = 1 if name in ("glb", "obj") else 2, 168 if name == "stl" else 0.168
        assert mesh.is_volume and mesh.bounds[0, axis] == 0 and mesh.bounds[1, axis] == pytest.approx(height, rel=1e-4)
        assert base_area(mesh, axis) > 0.75 * np.pi * (0.4 * height) ** 2
        assert np.abs(np.delete(mesh.center_mass, axis)).max() < 0.015 * height
        facts = mesh.metadata["files"][f"mesh.{name}"]
        assert facts["unit"] == ("mm" if name == "stl" else "m") and facts["size"] == pytest.approx(mesh.extents)


@pytest.mark.parametrize("size", ["--height 254mm", "--height 25.4CM", "--height .254m", "--known-length 10in"])
def test_without_a_support_it_stands_square_on_its_most_stable_face(shapes, export, size):
    mesh = export(leaning(shapes, block()), size)["stl"]
    assert mesh.bounds == pytest.approx(254 * np.array([[-0.3, -0.15, 0], [0.3, 0.15, 1]]), abs=0.01)


def test_the_origin_is_under_the_base_and_a_round_body_points_its_spout_along_x(shapes, export):
    spout = shapes.ball(0.1, (0.55, 0, 0.6))
    pot = trimesh.creation.cylinder(0.4, segment=[[0, 0, 0], [0, 0, 1]], sections=64)
    mesh = export(leaning(shapes, pot + spout), "--height 1m")["stl"]
    assert np.sort(np.abs(mesh.bounds[:, :2]), 0) == pytest.approx(np.array([[400, 400], [650, 400]]), abs=2)


def test_a_ball_stays_about_as_the_cameras_saw_it(shapes, export, model_to_input):
    report = export(shapes.joined(shapes.ball()), "--frame standing")["stl"].metadata
    assert (report["files"]["mesh.stl"]["input_to_file"] @ model_to_input)[2, 2] > 7 * np.cos(np.radians(8))


def test_an_unseen_keel_is_cut_off_but_a_photographed_underside_or_a_scene_never(shapes, export):
    mesh, whole = leaning(shapes, keeled()), 7**3 * keeled().volume
    above, around = shapes.photograph(mesh, 12, (0.25, 0.6)), shapes.photograph(mesh, 12)
    cut = export(mesh, "--frame standing", above)["stl"]
    assert cut.extents / 7 == pytest.approx([0.6, 0.6, 1], abs=0.005)
    assert base_area(cut) == pytest.approx(np.pi * 2.1**2, rel=0.02)
    for views, state in (around, {}), (None, {}), (above, {"has_masks": False}):
        kept = export(mesh, "--frame standing", views, **state)["stl"]
        assert kept.volume == pytest.approx(whole, rel=1e-4) and kept.bounds[0, 2] == 0


def test_the_mat_gives_size_level_and_floor_with_no_flag(shapes, export, model_to_input):
    mesh, mat = leaning(shapes, keeled()), Bearings(mat_to_input=model_to_input @ LEAN @ np.diag([10, 10, 10, 1]))
    for heights, height in ((0.25, 0.6), 100), ((-0.9, 0.9), 112):
        stl = export(mesh, "", shapes.photograph(mesh, 4, heights), mat)["stl"]
        assert stl.extents[2] == pytest.approx(height, rel=1e-4) and stl.extents[:2] == pytest.approx(60, abs=0.3)
    assert export(mesh, "--frame input", None, mat)["stl"].volume == pytest.approx(7**3 * keeled().volume, rel=1e-4)


@pytest.mark.parametrize(
    ("users", "flags", "frame", "volume"),
    [
        (True, "", "input", 7**3),
        (True, "--known-length 2", "input", 2**3),
        (True, "--known-length 2cm --frame input", "input", 20**3),
        (False, "", "standing", 7**3),
        (False, "--known-length 2", "standing", 2**3),
        (False, "--frame model", "model", 1),
    ],
)
def test_the_default_frame(shapes, export, capsys, users, flags, frame, volume):
    mesh = export(leaning(shapes, block()), flags, bearings=Bearings(users))["stl"]
    assert mesh.metadata["frame"] == frame and mesh.volume == pytest.approx(0.18 * volume, rel=1e-3)
    assert ("Frame: that of your poses" in capsys.readouterr().out) == (users and "--frame" not in flags)


def test_coordinates_are_those_of_the_export_without_a_size(shapes, export, model_to_input):
    mesh, mat = leaning(shapes, block()), Bearings(mat_to_input=model_to_input @ LEAN @ np.diag([10, 10, 10, 1]))
    top = export(mesh, "--crop -9 -9 3.5 9 9 9 --height 50mm", bearings=Bearings(False), has_support=True)["stl"]
    assert top.bounds == pytest.approx(np.array([[-30, -15, 0], [30, 15, 50]]), abs=0.01)
    assert export(mesh, "--crop 20 -30 0 40 -10 20 --height 50mm")["stl"].extents == pytest.approx([30, 15, 50], 1e-3)
    between = "--known-length 2m --known-between 0 0 0 0 0"
    assert export(mesh, f"{between} 7")["stl"].extents[2] == pytest.approx(2000)
    assert export(mesh, f"{between} 0.1", bearings=mat)["stl"].extents[2] == pytest.approx(2000)


def test_the_ply_in_a_runs_folder_stays_in_the_frame_of_the_poses(tmp_path, shapes, export, model_to_input):
    (tmp_path / "config.yml").touch()
    files = export(leaning(shapes, block()), "--formats ply stl --height 1m")
    assert files["ply"].bounds == pytest.approx(block().apply_transform(model_to_input @ LEAN).bounds, abs=1e-4)
    assert files["stl"].bounds[:, 2] == pytest.approx([0, 1000])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(
            ({"height": text}, "with a unit")
            for text in ("168", "", "mm", "-1m", "0in", "nanm", "1e99m", "5ft", "1,5m")
        ),
        ({"known_length": "8 miles"}, "with or without a unit"),
        ({"height": "1m", "known_length": 1}, "Give one"),
        ({"height": "1m", "frame": "input"}, "standing or upright"),
    ],
)
def test_bad_sizes_are_named(options, message):
    with pytest.raises(AdeleError, match=message):
        ExportOptions(**options).check()
