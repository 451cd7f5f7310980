import struct
from pathlib import Path

import cv2
import numpy as np
import pytest
from nerfstudio.data.dataparsers.colmap_dataparser import ColmapDataParserConfig
from nerfstudio.data.dataparsers.nerfstudio_dataparser import NerfstudioDataParserConfig
from PIL import Image

from adele_ns.capture.lens import Lens, undistortion_map
from adele_ns.capture.options import ParsingOptions
from adele_ns.capture.reading import read_capture
from adele_ns.capture.resolution import TOTAL_PIXELS, automatic_limit, expected_bytes, padded_pixels, shrunk
from adele_ns.data.stock import read_with_stock_parser
from adele_ns.errors import AdeleError

from .captures import COUNT, Rig, assert_lines_up, edit_json, load, pixel_error, write_colmap, write_nerfstudio

OFF_CENTRE = (130.0, 136.0, 64.5, 41.0)
SQUARE = (130.0, 130.0, 64.5, 41.0)
BARREL = (-0.6, 0.3, 0.02, -0.03)


@pytest.mark.parametrize("max_megapixels", [None, 0.007])
@pytest.mark.parametrize(
    ("distortion", "fisheye"), [(BARREL, False), ((-0.3, 0.2, 0.1, 0.1), True), ((0.0,) * 4, True)]
)
def test_photos_and_masks_are_undistorted_exactly_once(tmp_path, distortion, fisheye, max_megapixels):
    rig = Rig(intrinsics=OFF_CENTRE, distortion=distortion, fisheye=fisheye)
    write_nerfstudio(tmp_path, rig)
    rig.save(tmp_path / "masks", rig.photo)
    scene, views, _ = assert_lines_up(tmp_path, rig, 0.1, max_megapixels=max_megapixels)
    assert pixel_error(views, scene.capture.model_to_input, rig, channel=3) < 0.1

    edit_json(tmp_path / "transforms.json", lambda meta: meta.update(camera_model="OPENCV", k1=0, k2=0, p1=0, p2=0))
    assert pixel_error(load(tmp_path)[1], scene.capture.model_to_input, rig) > 0.25


@pytest.mark.parametrize(
    ("model", "intrinsics", "written", "opencv"),
    [
        ("SIMPLE_PINHOLE", SQUARE, (), (0, 0, 0, 0)),
        ("SIMPLE_RADIAL", SQUARE, (-0.5,), (-0.5, 0, 0, 0)),
        ("RADIAL", SQUARE, (-0.5, 2), (-0.5, 2, 0, 0)),
        ("OPENCV", OFF_CENTRE, BARREL, BARREL),
        ("FULL_OPENCV", OFF_CENTRE, (*BARREL, 0.1, -0.9, 1, 0.2), (*BARREL, 0.1, -0.9, 1, 0.2)),
        ("SIMPLE_RADIAL_FISHEYE", SQUARE, (0.9,), (0.9, 0, 0, 0)),
        ("RADIAL_FISHEYE", SQUARE, (0.2, 3), (0.2, 3, 0, 0)),
        ("OPENCV_FISHEYE", OFF_CENTRE, (0.2, 3, 1, 1), (0.2, 3, 1, 1)),
        ("THIN_PRISM_FISHEYE", OFF_CENTRE, (0.2, 3, 0, 0, 1, 1, 0, 0), (0.2, 3, 1, 1)),
    ],
)
def test_colmaps_camera_models(tmp_path, model, intrinsics, written, opencv):
    rig = Rig(intrinsics=intrinsics, distortion=tuple(map(float, opencv)), fisheye="FISHEYE" in model)
    write_colmap(tmp_path, rig, lens=(model, (*intrinsics[intrinsics == SQUARE :], *written)))
    assert_lines_up(tmp_path, rig, 0.1)


def test_undistortion_keeps_fine_stripes_in_place_and_at_full_contrast(tmp_path):
    def stripes(pixels):
        return 128 + 100 * np.sin(2 * np.pi * (pixels @ [0.8, 0.6]) / 5)

    write_nerfstudio(tmp_path, rig := Rig(intrinsics=OFF_CENTRE, distortion=(-0.2, 0.05, 0.01, -0.01)))
    centres = np.stack(np.meshgrid(np.arange(120), np.arange(90)), -1) + 0.5
    ideal = cv2.undistortPoints(centres.reshape(-1, 1, 2), rig.matrix, np.array(rig.distortion), P=rig.matrix)
    rig.save(
        tmp_path / "images", lambda index: Image.fromarray(stripes(ideal).reshape(90, 120).round().astype("uint8"))
    )
    error = load(tmp_path)[1].rgba[0, ..., 0].numpy() - stripes(centres)
    assert np.abs(error[4:-4, 4:-4]).mean() < 2  # a shift of 0.025 px would cost this much


def test_each_photo_may_have_its_own_size_and_lens(tmp_path):
    rig, portrait = Rig(), Rig(size=(80, 110), intrinsics=(100.0, 101.0, 38.0, 57.0))
    write_nerfstudio(tmp_path, rig)
    portrait.photo(2).save(tmp_path / "images/002.png")
    own = {"w": 80, "h": 110, "fl_x": 100, "fl_y": 101, "cx": 38, "cy": 57}
    edit_json(tmp_path / "transforms.json", lambda meta: meta["frames"][2].update(own))
    _, views, _ = assert_lines_up(tmp_path, rig)
    assert views.usable.shape == (COUNT, 110, 120)
    assert views.usable.sum((1, 2)).tolist() == [120 * 90] * 2 + [80 * 110] + [120 * 90] * 5


def test_what_the_lens_did_not_see_is_unusable(tmp_path):
    write_nerfstudio(tmp_path, Rig(distortion=(0.4, 0.0, 0.0, 0.0)))
    usable = load(tmp_path)[1].usable
    assert not usable[:, 0, 0].any()
    assert usable[:, 10:-10, 10:-10].all()


def test_a_polynomial_that_turns_back_does_not_show_the_photo_twice():
    shown = undistortion_map(Lens((200, 10), 100, 100, 100, 5, radial=(-1.0,)))[1][5]
    assert np.flatnonzero(shown)[[0, -1]] == pytest.approx([100 - 57.7, 100 + 56.7], abs=1)  # r = 1 / sqrt(3)


@pytest.mark.parametrize("size", [(800, 600), (1000, 658), (1024, 683)])
def test_small_photos_keep_their_size(size):
    assert shrunk(size, automatic_limit([size] * 50, on_gpu=False)) == size


@pytest.mark.parametrize("on_gpu", [False, True])
@pytest.mark.parametrize(
    "sizes", [[(4896, 3264)] * 100, [(1920, 1080)] * 600, [(4000, 3000), (3000, 4000)] * 300, [(800, 600)] * 2000]
)
def test_large_captures_fit_the_budget_and_use_it(sizes, on_gpu):
    limit = automatic_limit(sizes, on_gpu)
    working = [shrunk(size, limit) for size in sizes]
    assert expected_bytes(working) < 7e9
    assert limit >= (2e6 if on_gpu else 0.6e6) or padded_pixels(working) > 0.97 * TOTAL_PIXELS


@pytest.mark.parametrize(("sizes", "measured"), [([(640, 480)] * 48, 1.8e9), ([(813, 609)] * 600, 6.2e9)])
def test_the_memory_estimate_covers_the_measured_peaks(sizes, measured):
    assert measured <= expected_bytes(sizes) < 1.05 * measured


def write_camera(folder, number, values):
    write_colmap(folder, Rig())
    content = struct.pack(f"<QIiQQ{len(values)}d", 1, 7, number, 120, 90, *values)
    (folder / "sparse/0/cameras.bin").write_bytes(content)


@pytest.mark.parametrize(
    ("number", "values"),
    [(12, (*SQUARE[1:], -0.6)), (13, (*OFF_CENTRE, 0.15)), (14, SQUARE[1:]), (15, OFF_CENTRE)],
)
def test_colmaps_division_and_plain_fisheye_models(tmp_path, number, values):
    write_camera(tmp_path, number, values)
    lens = read_capture(tmp_path, ParsingOptions()).train[0].lens
    fx, fy, cx, cy = OFF_CENTRE if number % 2 else SQUARE
    u, v = np.mgrid[0:120:7, 0:90:7] + 0.25
    x, y = (u - cx) / fx, (v - cy) / fy
    radius = np.hypot(x, y)
    gain = 1 / (1 + values[-1] * radius**2) if number < 14 else np.tan(radius) / radius
    assert np.array(lens.project(gain * x, gain * y)) == pytest.approx(np.array([u, v]), abs=1e-3)
    assert np.array(lens.unproject(u, v)) == pytest.approx(np.array([gain * x, gain * y]), abs=1e-5)


@pytest.mark.parametrize(
    ("number", "name"), [(11, "RAD_TAN_THIN_PRISM_FISHEYE"), (16, "EUCM"), (17, "EQUIRECTANGULAR"), (40, "number 40")]
)
def test_colmaps_other_models_are_named(tmp_path, number, name):
    write_camera(tmp_path, number, [1.0] * 16)
    with pytest.raises(AdeleError, match=f"cameras.bin: the camera model {name} is not supported"):
        load(tmp_path)
    with pytest.raises(AdeleError, match=f"does not know the camera model {name}"):
        read_with_stock_parser(ColmapDataParserConfig(data=tmp_path, colmap_path=Path("sparse/0")))


def test_a_lens_that_nerfstudio_converted_from_metashape(tmp_path):
    from nerfstudio.process_data.metashape_utils import metashape_to_json

    rig = Rig(distortion=(0.0, 0.0, 0.04, -0.05))
    rig.save(tmp_path / "images")
    # Metashape's p1 multiplies r^2 + 2 x^2, as OpenCV's p2 does.
    sensor = '<resolution width="120" height="90"/><calibration><f>130</f><p1>-0.05</p1><p2>0.04</p2></calibration>'
    poses = {name: " ".join(map(str, rig.pose(index).ravel())) for index, name in enumerate(rig.names)}
    camera = '<camera label="{}" sensor_id="0"><transform>{}</transform></camera>'
    cameras = "".join(camera.format(*pair) for pair in poses.items())
    chunk = f'<sensors><sensor id="0" type="frame">{sensor}</sensor></sensors><cameras>{cameras}</cameras>'
    (tmp_path / "cameras.xml").write_text(f"<document><chunk>{chunk}</chunk></document>")
    metashape_to_json({name: Path("images", name) for name in rig.names}, tmp_path / "cameras.xml", tmp_path)
    scene, views, log = load(tmp_path)
    assert pixel_error(views, np.eye(4)[[1, 2, 0, 3]] @ scene.capture.model_to_input, rig) < 0.1
    assert "swapped back" in log
    stock = read_with_stock_parser(NerfstudioDataParserConfig(data=tmp_path))
    assert stock.train[0].lens.tangential == pytest.approx((0.04, -0.05))
