"""Finding every photo, and saying what was left."""

import shutil

import numpy as np
import pytest
from nerfstudio.data.dataparsers.nerfstudio_dataparser import NerfstudioDataParserConfig
from PIL import Image

from adele_ns.capture.files import Finder
from adele_ns.capture.layouts.bare import bare_photos
from adele_ns.capture.options import ParsingOptions
from adele_ns.capture.reading import read_capture
from adele_ns.data.stock import read_with_stock_parser
from adele_ns.errors import AdeleError

from . import captures
from .captures import COUNT, Rig, assert_lines_up, edit_json, load, write_colmap, write_json, write_nerfstudio

RIG = Rig()


def put(root, name, image):
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    image.save(root / name)


def found(root):
    def name(path):
        return path and path.relative_to(root).as_posix()

    return {name(photo): name(mask) for photo, mask in bare_photos(Finder(root)).items()}


def test_photos_in_subfolders_but_nothing_that_was_made_from_them(tmp_path):
    photos = [
        "1.jpg",
        "DCIM/100APPLE/1.jpg",
        "DCIM/101APPLE/1.jpg",
        "day 2/9.jpg",
        "day 2/10.jpg",
        "day 10/images/9.jpg",
    ]
    for index, name in enumerate(photos):
        put(tmp_path, name, RIG.photo(index))
    put(tmp_path, "phone/1.jpg", RIG.photo(6).reduce(2))
    folders = [
        ".thumbnails",
        "M4ROOT/THMBNL",
        "Thumbs",
        "truth/views",
        "depths_2",
        "day 2/depth maps",
        "outputs/a",
        "exports",
    ]
    for name in (*(f"{folder}/77.png" for folder in (*folders, "runs/a", "print")), "preview.png", "1_thumb.jpg"):
        put(tmp_path, name, RIG.photo(7))
    for name in ("runs/a/config.yml", "print/report.json", "print/mesh.stl"):
        (tmp_path / name).touch()
    for name in ("for mail/1.jpg", "1_small.jpg"):
        put(tmp_path, name, RIG.photo(0).reduce(2))
    put(tmp_path, "day 10/images_2/9.jpg", RIG.photo(5).reduce(2))
    for name in ("outlines/10.png", "day 2/depth_0005.png"):
        put(tmp_path, name, RIG.silhouette(4))
    shutil.copytree(tmp_path / "DCIM", tmp_path / "backup/DCIM")
    (tmp_path / "day 2/loop").symlink_to(tmp_path)
    assert list(found(tmp_path)) == [*photos, "phone/1.jpg"]


def test_photos_of_one_name_keep_their_own_masks_and_poses(tmp_path):
    pairs = {
        "a/1.png": "masks/a/1.png",
        "a/2.png": "masks/2.png",
        "b/1.png": "b/masks/1.png",
        "c/images/1.png": "c/masks/1.png",
        "d/1.png": "d/1_mask.png",
        "e/1.png": None,
        "images/1.png": "masks/1.png",
    }
    root, rig = tmp_path / "photos", Rig(names=list(pairs))
    for index, (photo, mask) in enumerate(pairs.items()):
        put(root, photo, RIG.photo(index))
        put(root, mask or "thumbs/1.png", RIG.silhouette(index))
    assert found(root) == pairs

    solved = {"solver": "COLMAP", "fl_x": 130, "frames": rig.frames(".")[:-1], "points": []}
    write_json(tmp_path / "poses.json", solved)
    capture = read_capture(root, ParsingOptions(), tmp_path / "poses.json")
    assert [(shot.photo, shot.mask) for shot in capture.train] == [
        (root / photo, mask and root / mask) for photo, mask in list(pairs.items())[:-1]
    ]
    assert capture.notes[0] == f"Skipped 1 of 7 photos that have no pose, such as {root / 'images/1.png'}."


@pytest.mark.parametrize(
    ("write", "folder"),
    [
        (write_nerfstudio, "images"),
        (write_colmap, "images/later"),
        (captures.write_blender, "train"),
        (captures.write_sdfstudio, "."),
    ],
)
def test_photos_without_a_pose_and_other_pictures_are_counted(tmp_path, write, folder):
    write(tmp_path, RIG)
    for unlisted in tmp_path.glob("test/00[2-7].png"):
        unlisted.unlink()
    assert not any("no pose" in note for note in read_capture(tmp_path, ParsingOptions()).notes)
    for name in ("new.png", "other.png", "000_normal.png"):
        put(tmp_path / folder, name, RIG.photo(0))
    log = load(tmp_path)[2]
    assert "Skipped 2 of " in log and f"no pose, such as {tmp_path / folder / 'new.png'}" in log
    assert f"Passed over {1 + 8 * (folder == 'train')} other picture files" in log


def test_photos_outside_the_split_do_have_a_pose(tmp_path):
    names = [f"images/{name}" for name in RIG.names]
    write_nerfstudio(tmp_path, RIG, train_filenames=names[:5], val_filenames=names[5:7], test_filenames=names[7:])
    RIG.save(tmp_path / "masks", RIG.silhouette)
    (tmp_path / "sky.exr").touch()
    stock = read_with_stock_parser(NerfstudioDataParserConfig(data=tmp_path))
    assert "no pose" not in str(stock.notes) and "Passed over 11 other" in str(stock.notes)
    log = load(tmp_path)[2]
    assert "no pose" not in log and "Passed over 5 other picture files (2 in images/, 2 in masks/, 1 in ./)" in log


@pytest.mark.parametrize("empty", [False, True])
@pytest.mark.parametrize("write", [write_nerfstudio, write_colmap])
def test_reduced_copies_stand_in_for_photos_that_are_absent(tmp_path, write, empty):
    write(tmp_path, rig := Rig(size=(240, 180), intrinsics=(260.0, 260.0, 120.0, 90.0)))
    for factor in (2, 10):
        rig.save(tmp_path / f"images_{factor}", lambda index, factor=factor: rig.photo(index).reduce(factor))
    rig.save(tmp_path / "masks_2", lambda index: rig.silhouette(index).reduce(2))
    assert "Resolution: 240x180" in load(tmp_path)[2]
    shutil.rmtree(tmp_path / "images")
    if empty:
        (tmp_path / "images").mkdir()
    _, views, log = assert_lines_up(tmp_path, rig)
    assert len(views) == COUNT and views.has_masks and "Resolution: 120x90" in log


@pytest.mark.parametrize(("parent", "suffix"), [("sparse", ".bin"), ("colmap/sparse", ".txt")])
def test_colmaps_largest_model_is_used_unless_another_is_named(tmp_path, parent, suffix):
    for number, count in enumerate((3, 7, 4)):
        write_colmap(tmp_path, Rig(names=RIG.names[:count]), f"{parent}/{number}", suffix)
    RIG.save(tmp_path / "images")

    def count(model):
        return len(read_capture(tmp_path, ParsingOptions(colmap_model=model)).train)

    log = assert_lines_up(tmp_path, RIG)[2]
    assert f"{parent}/1 has 7 photos and is used" in log and "Skipped 1 of 8 photos that have no pose" in log
    assert [count(model) for model in ("largest", "first", "2", f"{parent}/2/", str(tmp_path / parent / "0"))] == [
        7,
        3,
        4,
        4,
        3,
    ]
    with pytest.raises(AdeleError, match=f"no COLMAP model '5'. It has {parent}/0, {parent}/1, {parent}/2"):
        count("5")
    shutil.rmtree(tmp_path / parent / "0")
    assert count("largest") == 7
    write_nerfstudio(tmp_path, RIG)
    assert (count("largest"), count("2")) == (8, 4)


def write_with_absent_masks(folder, absent, draw):
    write_nerfstudio(folder, RIG)
    RIG.save(folder / "m", draw)
    edit_json(
        folder / "transforms.json",
        lambda meta: [frame.update(mask_path=f"m/{index:03}.png") for index, frame in enumerate(meta["frames"])],
    )
    for index in absent:
        (folder / f"m/{index:03}.png").unlink()


@pytest.mark.parametrize("absent", [[1], [0, 2, 3, 5, 7]])
def test_photos_whose_named_silhouette_is_absent_are_skipped(tmp_path, absent):
    write_with_absent_masks(tmp_path, absent, RIG.silhouette)
    scene, views, log = assert_lines_up(tmp_path, RIG)
    assert views.has_masks and scene.useful == sorted(set(range(COUNT)) - set(absent))
    assert f"Skipped {len(absent)} photos whose mask is missing" in log


@pytest.mark.parametrize("absent", [[1], range(COUNT)])
def test_without_silhouettes_a_photo_whose_mask_is_absent_is_used_whole(tmp_path, absent):
    write_with_absent_masks(tmp_path, absent, lambda _: Image.fromarray(np.indices((90, 120))[0] > 20))
    _, views, log = load(tmp_path)
    assert len(views) == COUNT and views.usable[1].all() and f"{len(absent)} of the mask files" in log
