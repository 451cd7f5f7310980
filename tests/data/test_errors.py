import numpy as np
import pytest
from PIL import Image

from adele_ns.errors import AdeleError

from . import captures
from .captures import Rig, edit_json, load, write_colmap, write_nerfstudio


def set_pose(change):
    def edit(meta):
        frame = meta["frames"][3]
        frame["transform_matrix"] = change(np.array(frame["transform_matrix"])).tolist()

    return edit


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (set_pose(lambda pose: pose * np.nan), "003.png.*not a finite"),
        (set_pose(lambda pose: pose * [1, 1, -1, 1]), "003.png.*mirrored"),
        (set_pose(lambda pose: pose * 0), "003.png.*not a rotation"),
        (set_pose(np.transpose), "003.png.*transposed"),
        (lambda meta: meta.update(frames=meta["frames"][:2]), "gives 2 photos"),
        (lambda meta: meta.update(frames=[]), "gives 0 photos"),
        (lambda meta: meta.update(frames=meta["frames"] * 251), "gives 2008 photos.*2000"),
        (lambda meta: meta.update(frames=meta["frames"][:1] * 4), "same place"),
        (lambda meta: meta.pop("frames"), "'frames' is missing"),
        (lambda meta: [meta.pop("fl_x"), meta.pop("fl_y")], "no focal length"),
        (lambda meta: meta.update(fl_x=0), "positive focal length"),
        (lambda meta: meta.update(k1=float("inf")), "finite values"),
        (lambda meta: meta.update(cx="wide"), "wide"),
        (lambda meta: meta.update(w=90, h=120), "000.png is 120x90.*90x120"),
        (lambda meta: meta.update(camera_model="EQUIRECTANGULAR"), "EQUIRECTANGULAR is not supported"),
    ],
)
def test_bad_cameras_are_named(tmp_path, edit, message):
    write_nerfstudio(tmp_path, Rig())
    edit_json(tmp_path / "transforms.json", edit)
    with pytest.raises(AdeleError, match=message) as error:
        load(tmp_path)
    assert "transforms.json" in str(error.value)


@pytest.mark.parametrize("share", [0, 0.6])
@pytest.mark.parametrize(
    ("write", "name"),
    [
        (write_nerfstudio, "transforms.json"),
        (write_nerfstudio, "images/004.png"),
        (captures.write_blender, "transforms_test.json"),
        (write_colmap, "sparse/0/cameras.bin"),
        (write_colmap, "sparse/0/images.bin"),
        (write_colmap, "sparse/0/points3D.bin"),
        (captures.write_idr, "cameras.npz"),
        (captures.write_llff, "poses_bounds.npy"),
    ],
)
def test_a_truncated_file_is_named(tmp_path, write, name, share):
    write(tmp_path, Rig())
    content = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(content[: int(share * len(content))])
    with pytest.raises(AdeleError, match=f"Cannot read .*{name}"):
        load(tmp_path)


@pytest.mark.parametrize(
    ("mask", "message"), [(Image.new("L", (120, 90)), "all black"), (Image.new("L", (90, 90)), "not the shape")]
)
def test_bad_masks_are_named(tmp_path, mask, message):
    write_colmap(tmp_path, rig := Rig())
    rig.save(tmp_path / "masks", lambda index: mask)
    with pytest.raises(AdeleError, match=f"000.png.*{message}"):
        load(tmp_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"eval_interval": 1}, "at least 2"),
        ({"max_megapixels": 0}, "at least"),
        ({"masks": "silhouette"}, "comes with none"),
        ({"region": (1, 1, 1, 0, 2, 2)}, "lowest"),
        ({"region": (-1, -1, 9000, 1, 1, 9002)}, "No two cameras see"),
    ],
)
def test_bad_options(tmp_path, options, message):
    write_nerfstudio(tmp_path, Rig())
    with pytest.raises(AdeleError, match=message):
        load(tmp_path, **options)


def test_more_than_the_machine_holds_is_refused(tmp_path, monkeypatch):
    write_nerfstudio(tmp_path, Rig())
    monkeypatch.setattr("adele_ns.capture.resolution.BYTES_PER_PIXEL", 1e12)
    with pytest.raises(AdeleError, match="Lower max-megapixels"):
        load(tmp_path)


def test_folders_that_are_no_capture(tmp_path):
    with pytest.raises(AdeleError, match="does not exist"):
        load(tmp_path / "absent")
    Rig().save(tmp_path)
    with pytest.raises(AdeleError, match="no camera poses"):
        load(tmp_path)


def test_llff_cannot_tell_which_photo_is_missing(tmp_path):
    captures.write_llff(tmp_path, Rig())
    (tmp_path / "images_2/001.png").unlink()
    with pytest.raises(AdeleError, match=r"8 poses.*7 photos"):
        load(tmp_path)
