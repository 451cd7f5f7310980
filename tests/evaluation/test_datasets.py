"""Each dataset's protocol, on constructed files in its official layout whose answers are known."""

import json

import numpy as np
import pytest
import trimesh
from PIL import Image
from scipy.io import savemat

from adele_ns.demo.studio import spiral
from adele_ns.errors import AdeleError
from adele_ns.evaluation.command import Evaluate
from adele_ns.evaluation.datasets import blended_mvs, dtu, stanford_orb
from adele_ns.evaluation.tanks import tanks_and_temples


def grid(x, y, z, step):
    return np.stack(np.meshgrid(np.arange(*x, step), np.arange(*y, step), [z]), -1).reshape(-1, 3)


@pytest.fixture
def score_dtu(saved, tmp_path, cameras_at):
    """The scan is a 20 mm square at z = 600, on a table at z = 595. Only x < 30 was observed."""
    scan = np.vstack([grid((0, 20), (0, 20), 600, 0.1), grid((0, 20), (0, 20), 595, 1)])
    truth = saved(scan, "Points/stl/stl065_total.ply")
    observed = np.zeros((51, 31, 41), bool)
    observed[:20] = True
    (tmp_path / "ObsMask").mkdir()
    box = np.array([[-10, -10, 580], [90, 50, 660]], np.int16)
    savemat(tmp_path / "ObsMask/ObsMask65_10.mat", {"ObsMask": observed, "BB": box, "Res": 2})
    savemat(tmp_path / "ObsMask/Plane65.mat", {"P": [[0.0], [0.0], [1.0], [-597.0]]})
    cameras = cameras_at([(9, 10, 900), (11, 10, 900)], (10, 10, 600), width=1000)
    return lambda mesh: dtu(mesh, truth, cameras).figures()


@pytest.mark.parametrize(
    "ignored",
    [((2, 18), (2, 18), 590), ((31, 38), (0, 20), 601), ((0, 20), (25, 35), 640), ((0, 20), (52, 60), 601)],
    ids=["hidden from the views", "not observed", "beyond the cut-off", "outside the box"],
)
def test_dtu_ignores(score_dtu, sheet, ignored):
    figures = score_dtu(sheet((0, 20), (0, 20), 602) + sheet(*ignored))
    assert [figures["accuracy"], figures["completeness"]] == pytest.approx([2, 2], abs=0.01)


def test_dtu_counts_an_observed_floater_by_its_area(score_dtu, sheet):
    figures = score_dtu(sheet((0, 20), (0, 20), 602) + sheet((10, 20), (0, 10), 612))
    assert figures["accuracy"] == pytest.approx(0.8 * 2 + 0.2 * 12, abs=0.06)
    assert figures["chamfer"] == pytest.approx(3, abs=0.04)


def test_dtu_names_what_is_wrong(score_dtu, sheet, tmp_path):
    with pytest.raises(AdeleError, match="frame and units"):
        score_dtu(sheet((0, 1), (0, 1), 0))
    (tmp_path / "ObsMask/Plane65.mat").unlink()
    with pytest.raises(AdeleError, match=r"Plane65\.mat"):
        score_dtu(sheet((0, 20), (0, 20), 602))


def test_blended_mvs_scores_in_the_unit_sphere_and_drops_outliers(sphere, saved, tmp_path):
    from_sphere = trimesh.transformations.scale_and_translate(7, [1, 2, 3])
    np.savez(tmp_path / "cameras.npz", scale_mat_0=from_sphere)
    truth = saved(np.array(sphere(0.5).vertices), "gt_pts.ply")
    mesh = (sphere(0.503) + sphere(0.6)).apply_transform(from_sphere)
    figures = blended_mvs(mesh, truth).figures()
    assert [figures["accuracy"], figures["completeness"]] == pytest.approx([3, 3], abs=0.001)


def test_stanford_orb_squares_distances_on_what_is_seen(sphere, saved, all_round):
    truth = saved(sphere(subdivisions=5) + sphere(0.2), "mesh.obj")
    figures = stanford_orb(sphere(1.3) + sphere(0.6), truth, all_round).figures()
    assert [figures["accuracy"], figures["completeness"]] == pytest.approx([0.09, 0.09], abs=0.001)


@pytest.fixture
def barn(saved, tmp_path):
    """A box of 0.96 square metres. The scan, the reference cameras and ours each have their own frame."""
    box = trimesh.creation.box([0.4] * 3)
    outside_crop = grid((2, 2.5), (0, 0.5), 0, 0.005)
    truth = saved(np.vstack([trimesh.sample.sample_surface(box, 60_000, seed=0)[0], outside_crop]), "Barn.ply")
    polygon = [[-1.0, -1.0, 0.0], [1.0, -1.0, 0.0], [1.0, 1.0, 0.0], [-1.0, 1.0, 0.0]]
    crop = {"bounding_polygon": polygon, "orthogonal_axis": "Z", "axis_min": -2.0, "axis_max": 2.0}
    header = {"class_name": "SelectionPolygonVolume", "version_major": 1, "version_minor": 0}
    (tmp_path / "Barn.json").write_text(json.dumps(header | crop))
    to_scan = trimesh.transformations.compose_matrix([2] * 3, angles=[0.3, 1, 2], translate=[5, 0, 1])
    np.savetxt(tmp_path / "Barn_trans.txt", to_scan)
    eyes = 4 * spiral(20)
    with (tmp_path / "Barn_COLMAP_SfM.log").open("w") as log:
        for index, eye in enumerate(trimesh.transform_points(eyes, np.linalg.inv(to_scan))):
            np.savetxt(log, trimesh.transformations.translation_matrix(eye), header=f"{index} {index} 0", comments="")
    ours = trimesh.transformations.compose_matrix([0.3] * 3, angles=[2, 0, 1], translate=[0, 9, 1])
    eyes += 0.02  # an error of two thresholds that only ICP removes
    eyes[3] += 5  # and one camera that is quite wrong
    return box, truth, ours, trimesh.transform_points(eyes, ours)


def test_tanks_and_temples_aligns_crops_and_counts(barn, sheet, saved, tmp_path):
    box, truth, ours, eyes = barn
    frames = []
    for index in np.random.default_rng(0).permutation(len(eyes)):
        Image.new("RGB", (8, 8)).save(tmp_path / f"{index + 1:06d}.jpg")
        pose = trimesh.transformations.translation_matrix(eyes[index])
        frames.append({"file_path": f"{index + 1:06d}.jpg", "transform_matrix": pose.tolist()})
    lens = {"w": 8, "h": 8, "fl_x": 8, "fl_y": 8, "cx": 4, "cy": 4}
    (tmp_path / "transforms.json").write_text(json.dumps({**lens, "frames": frames}))
    floater, outside_crop = sheet((0, 0.6), (0, 0.4), 1.5), sheet((3, 4), (0, 1), 0)
    mesh = saved((box + floater + outside_crop).apply_transform(ours), "mesh.ply")
    figures = Evaluate(mesh, tmp_path, truth, "tanks-and-temples").run()
    assert (figures["threshold"], figures["recall"]) == (0.01, 1)
    assert figures["precision"] == pytest.approx(0.96 / (0.96 + 0.24), abs=0.03)


def test_tanks_and_temples_refuses_other_cameras(barn):
    box, truth, _, eyes = barn
    with pytest.raises(AdeleError, match="has 20 cameras"):
        tanks_and_temples(box, truth, eyes[1:])
    with pytest.raises(AdeleError, match="do not match"):
        tanks_and_temples(box, truth, np.random.default_rng(0).permutation(eyes))
