"""The printed mat, from its PDF to the frame of a run."""

import json
import re
from dataclasses import replace
from hashlib import sha256

import cv2
import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

from adele_ns.capture.frame import square
from adele_ns.capture.lens import Lens
from adele_ns.capture.mat import DICTIONARY, find_markers
from adele_ns.capture.mat_sheet import DOTS, Mat, draw_sheet
from adele_ns.capture.shots import FLIP_YZ, Shot
from adele_ns.errors import AdeleError
from adele_ns.sources.mat import locate_mat

from .world import manager_for

LENS = Lens((480, 360), 560, 560, 240, 180)
MAT_TO_INPUT = square(np.column_stack([13 * Rotation.from_rotvec([0.4, 1, 2]).as_matrix(), [5e5, -3, 8]]))


def pose(turn, distance=0.4):
    """Camera to mat, as a tripod sees a turntable."""
    axes = Rotation.from_euler("zxz", [3, -135, turn], degrees=True).as_matrix()
    return np.column_stack([axes, [0, 0, 0.03] - distance * axes[:, 2]])


def photograph(folder, turns, paper="a4", distance=0.4):
    """Shots in the mat's frame, of the sheet with a plain thing on its middle."""
    sheet = np.asarray(draw_sheet(paper).convert("L").reduce(DOTS // 4))
    (height, width), step = sheet.shape, 0.25e-3
    to_mat = [[step, 0, step * (1 - width) / 2], [0, -step, step * (height - 1) / 2], [0, 0, 0], [0, 0, 1]]
    tripled = np.array([[3 * LENS.fx, 0, 3 * LENS.cx - 0.5], [0, 3 * LENS.fy, 3 * LENS.cy - 0.5], [0, 0, 1]])
    folder.mkdir()
    shots = []
    for index, own in enumerate(pose(turn, distance) for turn in turns):
        photo = cv2.warpPerspective(
            sheet, tripled @ np.linalg.inv(square(own))[:3] @ to_mat, (1440, 1080), borderValue=180
        )
        Image.fromarray(cv2.circle(photo, (720, 540), 150, 90, -1)).reduce(3).save(path := folder / f"{index}.png")
        shots.append(Shot(path, own, LENS, None, False, 1, True))
    return shots


def in_input(pose):
    moved = MAT_TO_INPUT[:3] @ square(pose)
    return moved / [13, 13, 13, 1]


def assert_true(mat_to_input):
    error = np.linalg.solve(MAT_TO_INPUT, mat_to_input)
    assert np.abs(error[:3, :3] - np.eye(3)).max() < 1e-3 and np.abs(error[:3, 3]).max() < 1e-4


@pytest.fixture(scope="module")
def shots(tmp_path_factory):
    return photograph(tmp_path_factory.mktemp("mat") / "photos", range(0, 160, 20))


@pytest.mark.parametrize(("paper", "size"), [("a4", (210, 297)), ("letter", (215.9, 279.4)), ("a3", (297, 420))])
def test_the_page_is_the_papers_size_and_replaces_nothing(tmp_path, paper, size):
    Mat(path := tmp_path / "mat.pdf", paper).main()
    box = re.search(rb"/MediaBox \[ 0 0 (\S+) (\S+) \]", content := path.read_bytes())
    assert [float(side) / 72 * 25.4 for side in box.groups()] == pytest.approx(size)
    for output, message in (path, "exists"), (tmp_path / "mat.png", "end in .pdf"), (tmp_path / "no/m.pdf", "Cannot"):
        with pytest.raises(AdeleError, match=message):
            Mat(output).main()
    assert path.read_bytes() == content and list(tmp_path.iterdir()) == [path]


def test_printed_sheets_stay_valid_and_their_ruler_is_true():
    assert sha256(DICTIONARY.bytesList.tobytes()).hexdigest().startswith("20696fdca2b2d1f9")
    dark = ~np.asarray(draw_sheet("a4"))
    assert np.flatnonzero(np.diff(dark[(105 - 75) * DOTS]))[[0, 1, 2, -1]] + 1 == pytest.approx(
        DOTS * np.array([24.5, 48.5, 56.5, 272.5])
    )
    ticks = np.flatnonzero(np.diff(dark[(105 + 85) * DOTS]))[::2]
    assert len(ticks) == 201 and (np.diff(ticks) == DOTS).all()


def test_bare_photos_of_a_plain_turntable_are_posed_in_metres_above_the_mat(shots, tmp_path):
    manager = manager_for(shots[0].photo.parent, tmp_path / "run")
    found, bearings = manager.scene.capture.train, manager.config.inputs.bearings
    assert max(np.abs(a.pose - b.pose)[:, 3].max() for a, b in zip(found, shots, strict=True)) < 0.003 * 0.4
    assert not bearings.poses_are_users and np.array_equal(bearings.mat_to_input, np.eye(4))


def test_given_poses_keep_their_frame_and_the_mat_is_found_in_it(tmp_path):
    shots = photograph(tmp_path / "data", range(0, 360, 90), "a3", 0.55)
    frames = [
        {"file_path": s.photo.name, "transform_matrix": square(in_input(s.pose) * FLIP_YZ).tolist()} for s in shots
    ]
    (tmp_path / "data/transforms.json").write_text(json.dumps({"fl_x": LENS.fx, "frames": frames}))
    inputs = manager_for(tmp_path / "data", tmp_path / "run").config.inputs
    assert inputs.bearings.poses_are_users
    assert_true(inputs.bearings.mat_to_input)
    (tmp_path / "continued").mkdir()
    replace(inputs, folder=tmp_path / "continued").inherit(tmp_path / "run")
    assert_true(replace(inputs, folder=tmp_path / "continued").bearings.mat_to_input)
    (tmp_path / "run/mat.json").write_text('{"mat_to_input": []}')
    with pytest.raises(AdeleError, match=r"Cannot read .*mat\.json"):
        _ = inputs.bearings


def test_a_round_with_the_subject_turned_over_does_not_disturb_the_size(shots):
    over = square(np.column_stack([Rotation.from_euler("x", 2.5).as_matrix(), [0, 0, 0.05]]))
    poses = [shot.pose if index < 5 else (over @ square(shot.pose))[:3] for index, shot in enumerate(shots)]
    posed = [replace(shot, pose=in_input(own)) for shot, own in zip(shots, poses, strict=True)]
    assert_true(locate_mat(posed, find_markers(shots)))


def test_a_mat_that_does_not_turn_with_the_subject_gives_no_size(shots, capsys):
    for still in shots[:1] * 8, shots[:2] * 4:
        markers = find_markers(still)
        sightings = {shot.photo: markers[same.photo] for shot, same in zip(shots, still, strict=True)}
        assert locate_mat(shots, sightings) is None and "gives no size" in capsys.readouterr().out


def test_another_board_with_the_same_markers_is_not_the_mat(shots, tmp_path):
    codes = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_250)
    board = cv2.aruco.GridBoard((12, 9), 3, 1, codes, np.arange(142, 250)).generateImage((960, 720), marginSize=20)
    Image.fromarray(board).save(tmp_path / "board.png")
    assert len(cv2.aruco.ArucoDetector(DICTIONARY).detectMarkers(board)[0]) > 30
    assert not find_markers([replace(shots[0], photo=tmp_path / "board.png", lens=LENS.resized((960, 720)))])
