import json

import numpy as np
import pytest
import trimesh
import tyro
from PIL import Image

from adele_ns.demo.scene import write_scene
from adele_ns.errors import AdeleError
from adele_ns.evaluation.command import Evaluate
from adele_ns.evaluation.picture import TILE


@pytest.fixture
def evaluate(capsys):
    def run(*arguments):
        tyro.cli(Evaluate, args=list(map(str, arguments))).main()
        return json.loads(capsys.readouterr().out)

    return run


def test_a_scene_supplies_the_truth_and_the_pixel(evaluate, saved, tmp_path):
    scene = write_scene(tmp_path / "scene", views=12, size=(160, 120), test_views=0)
    mesh = trimesh.load_mesh(scene / "truth/mesh.ply")
    pixel = 2.5 * 3.3 * 1.035 / 224  # the scene's scale x the cameras' mean distance / the focal length
    mesh.vertices = mesh.vertices + 0.25 * pixel * mesh.vertex_normals
    figures = evaluate(saved(mesh, "grown.ply"), "--data", scene, "--output-dir", tmp_path / "new")
    assert figures["chamfer"] == pytest.approx(0.25, abs=0.015)
    assert (figures["unit"], figures["fscore"], figures["euler"], figures["true_euler"]) == ("px", 1, 0, 0)
    assert json.loads((tmp_path / "new/grown.ply.evaluation.json").read_text()) == figures


@pytest.mark.parametrize("as_points", [False, True])
def test_the_picture_is_red_where_the_error_is(evaluate, saved, sphere, as_points):
    mesh, truth = sphere(), sphere(subdivisions=5)
    mesh.vertices[mesh.vertices[:, 2] > 0.5] *= 0.9
    truth = saved(np.array(truth.vertices) if as_points else truth)
    figures = evaluate(saved(mesh, "dented.ply"), "--truth", truth, "--threshold", 0.025)
    assert figures["recall"] == pytest.approx(0.75, abs=0.03)
    picture = np.asarray(Image.open(figures["picture"])).astype(int)
    redness = picture[..., 0] - picture[..., 1]
    for row in (1, 2):
        assert redness[row * TILE + 40 : row * TILE + 100].max() > 100
        assert redness[row * TILE + 370 : (row + 1) * TILE].max() <= 0


def test_without_a_truth_there_is_still_the_topology(evaluate, saved, sphere):
    figures = evaluate(saved(sphere(), "ball.obj"))
    assert (figures["watertight"], figures["euler"], "chamfer" in figures) == (True, 2, False)


def test_two_formats_of_one_mesh_keep_a_report_each(evaluate, saved, sphere, tmp_path):
    evaluate(saved(sphere(subdivisions=1), "mesh.ply"))
    evaluate(saved(sphere(subdivisions=0), "mesh.glb"))
    assert sorted(json.loads(path.read_text())["triangles"] for path in tmp_path.glob("*.json")) == [20, 80]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--protocol", "dtu"], "need --truth"),
        (["--protocol", "dtu", "--truth", "ball.ply"], "give --data"),
        (["--protocol", "blendedmvs", "--truth", "ball.ply"], "cameras.npz"),
        (["--truth", "absent.ply"], "absent.ply"),
        (["--truth", "ball.ply", "--threshold", "0"], "positive"),
    ],
)
def test_bad_arguments(evaluate, saved, sphere, monkeypatch, tmp_path, arguments, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(AdeleError, match=message):
        evaluate(saved(sphere(subdivisions=1), "ball.ply"), *arguments)
