import json

import numpy as np
import pytest
import trimesh

from adele_ns.demo.studio import spiral
from adele_ns.errors import AdeleError
from adele_ns.evaluation.standard import standard


@pytest.mark.parametrize(("radius", "pixels", "fscore"), [(1.0, 0.0, 1), (1.02, 0.4, 1), (0.97, 0.6, 0)])
def test_concentric_spheres(sphere, saved, all_round, radius, pixels, fscore):
    figures = standard(sphere(radius), saved(sphere()), all_round).figures()
    assert [figures[name] for name in ("chamfer", "accuracy", "completeness")] == pytest.approx([pixels] * 3, abs=0.002)
    assert (figures["unit"], figures["fscore"], figures["true_euler"]) == ("px", fscore, 2)
    assert figures["normal_error_deg"] < 0.2


def test_a_floater_costs_accuracy_alone_and_at_most_twenty_pixels(sphere, saved, cameras_at):
    mesh = sphere() + sphere(0.5, (3, 0, 0))  # a fifth of the area, 30 px or more from the truth
    figures = standard(mesh, saved(sphere()), cameras_at(10 * spiral(30), width=200)).figures()
    assert figures["accuracy"] == pytest.approx(20 / 5, abs=0.1)
    assert figures["completeness"] < 0.001
    assert [figures[name] for name in ("precision", "recall", "fscore")] == pytest.approx([0.8, 1, 8 / 9], abs=0.005)


def test_a_cavity_is_not_scored(sphere, saved, all_round):
    figures = standard(sphere() + sphere(0.5), saved(sphere()), all_round).figures()
    assert figures["chamfer"] < 0.001
    assert figures["seen_share"] == pytest.approx(0.8, abs=0.005)


def test_without_cameras_a_missing_half_costs_completeness_alone(sheet, saved):
    figures = standard(sheet((0, 1), (0, 1), 0), saved(sheet((0, 2), (0, 1), 0)), None).figures()
    assert (figures["unit"], figures["threshold"]) == ("mesh units", pytest.approx(0.005 * 5**0.5))
    assert [figures["accuracy"], figures["completeness"]] == pytest.approx([0, 0.25], abs=0.003)


@pytest.mark.parametrize("degrees", [10, 180])
def test_normal_error(sheet, saved, degrees):
    flat = sheet((-1, 1), (-1, 1), 0)
    tilted = flat.copy().apply_transform(trimesh.transformations.rotation_matrix(np.radians(degrees), [1, 0, 0]))
    assert standard(tilted, saved(flat), None).figures()["normal_error_deg"] == pytest.approx(degrees)


def test_a_point_cloud_as_the_truth(sphere, saved, all_round):
    figures = standard(sphere(1.1), saved(spiral(40_000)), all_round).figures()
    assert [figures["accuracy"], figures["completeness"]] == pytest.approx([2, 2], abs=0.03)
    assert 0.5 < figures["normal_error_deg"] < 2  # the facets' tilt


def test_the_table_under_an_object_is_not_scored(sphere, sheet, saved, all_round, tmp_path):
    mesh, truth = sphere(1.02) + sheet((-3, 3), (-3, 3), -1), saved(sphere())
    assert standard(mesh, truth, all_round).figures()["accuracy"] > 5
    region = {"centre": [0, 0, 0], "radius": 1.5, "up": [0, 0, 1], "floor": -0.9}
    (tmp_path / "region.json").write_text(json.dumps(region))
    assert standard(mesh, truth, all_round).figures()["chamfer"] == pytest.approx(0.4, abs=0.002)


@pytest.mark.parametrize("centre", [(4, 0, 0), (0, 0, 50)], ids=["in view", "behind the cameras"])
def test_a_mesh_in_another_frame_is_refused(sphere, saved, cameras_at, centre):
    with pytest.raises(AdeleError, match="of the poses"):
        standard(sphere(centre=centre), saved(sphere()), cameras_at([(0, 1, 9), (1, 0, 9)], width=200))
