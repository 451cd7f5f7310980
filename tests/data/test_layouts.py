from functools import partial

import numpy as np
import pytest
import torch
import trimesh

from . import captures
from .captures import (
    COUNT,
    TURN,
    UNIT,
    Rig,
    assert_lines_up,
    centroids,
    edit_json,
    load,
    write_colmap,
    write_nerfstudio,
)

LAYOUTS = [
    ("nerfstudio", write_nerfstudio),
    ("nerfstudio", captures.write_processed),
    ("instant-ngp", captures.write_instant_ngp),
    ("Blender", captures.write_blender),
    ("COLMAP", write_colmap),
    ("COLMAP", partial(write_colmap, model="sparse", suffix=".txt")),
    ("COLMAP", partial(write_colmap, model="colmap/sparse/0")),
    ("IDR/NeuS", captures.write_idr),
    ("sdfstudio", captures.write_sdfstudio),
    ("LLFF", captures.write_llff),
]


@pytest.mark.parametrize(("layout", "write"), LAYOUTS)
def test_a_triangulated_point_lands_in_the_inputs_frame_even_far_from_its_origin(tmp_path, layout, write):
    rig = Rig(centre=(4e8, -5e8, 6e7))
    write(tmp_path, rig)
    before = sorted(tmp_path.rglob("*"))
    scene, views, log = assert_lines_up(tmp_path, rig)

    rays = views.cameras.directions(torch.arange(COUNT), centroids(views.rgba[..., 0]).float()).double()
    across = torch.eye(3) - rays[:, :, None] * rays[:, None] / rays.square().sum(1)[:, None, None]
    point = torch.linalg.solve(across.sum(0), (across @ views.cameras.eyes.double()[..., None]).sum(0))[:, 0]
    assert np.abs((scene.capture.model_to_input @ [*point.tolist(), 1])[:3] - rig.dot).max() < 1e-3 * UNIT
    assert f"Layout: {layout}," in log
    assert sorted(tmp_path.rglob("*")) == before


def test_the_model_frame_is_upright_centred_and_outlasts_a_lost_photo(tmp_path):
    rig = Rig()
    write_nerfstudio(tmp_path, rig)
    scene, views, _ = load(tmp_path)
    frame = scene.capture.model_to_input
    assert frame[:3, 2] / np.linalg.norm(frame[:3, 2]) == pytest.approx(TURN[:, 2], abs=1e-6)
    assert frame[:3, 3] == pytest.approx(rig.centre, abs=0.01 * UNIT)
    assert views.cameras.eyes.abs().max() == pytest.approx(1)

    (tmp_path / "images/002.png").unlink()
    scene, views, log = assert_lines_up(tmp_path, rig)
    assert np.array_equal(scene.capture.model_to_input, frame)
    assert len(views) == COUNT - 1
    assert "Skipped 1 of 8 frames whose photo is missing, such as images/002.png" in log


@pytest.mark.parametrize("layout", [".bin", ".txt", ".ply"])
def test_sparse_points_share_the_cameras_frame(tmp_path, layout):
    rig = Rig()
    if layout == ".ply":
        write_nerfstudio(tmp_path, rig, ply_file_path="sparse_pc.ply")
        trimesh.PointCloud([rig.dot]).export(tmp_path / "sparse_pc.ply")
    else:
        write_colmap(tmp_path, rig, suffix=layout)
    _, views, _ = load(tmp_path)
    assert (views.cameras.project(views.points)[0][:, 0] - centroids(views.rgba[..., 0])).abs().max() < 0.04


def test_idr_photos_keep_their_cameras_when_one_is_missing(tmp_path):
    captures.write_idr(tmp_path, Rig())
    (tmp_path / "image/000003.png").unlink()
    assert len(assert_lines_up(tmp_path, Rig())[1]) == COUNT - 1


def test_paths_as_other_systems_spell_them(tmp_path):
    names = [f"caf\u0065\u0301 {index}.PNG" for index in range(COUNT)]
    rig, folder = Rig(names=names), tmp_path / "my [first] scan"
    write_nerfstudio(folder, rig)
    spellings = [
        "images\\café {}.png",
        ".\\Images\\CAFÉ {}.PNG",
        "C:\\Users\\me\\images\\café {}.png",
        "images/café {}",
    ]

    def respell(meta):
        for index, frame in enumerate(meta["frames"]):
            frame["file_path"] = spellings[index % 4].format(index)

    edit_json(path := folder / "transforms.json", respell)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes())
    assert len(assert_lines_up(folder, rig)[1]) == len(assert_lines_up(path, rig)[1]) == COUNT


def test_colmap_text_with_spaces_a_bom_and_without_empty_rows(tmp_path):
    rig = Rig(names=[f"my photo {index}.png" for index in range(COUNT)])
    write_colmap(tmp_path, rig, suffix=".txt")
    for path in (tmp_path / "sparse/0").iterdir():
        path.write_text("\r\n".join(filter(None, path.read_text().splitlines())), encoding="utf-8-sig")
    assert len(assert_lines_up(tmp_path, rig)[1]) == COUNT


def held_out_names(folder, **options):
    capture = load(folder, **options)[0].capture
    return len(capture.train), [str(shot.photo.relative_to(folder)) for shot in capture.held_out]


def test_every_photo_trains_unless_the_user_asks_for_a_split(tmp_path):
    write_colmap(tmp_path, Rig())
    assert held_out_names(tmp_path) == (8, [])
    assert held_out_names(tmp_path, eval_interval=4) == (6, ["images/000.png", "images/004.png"])
    (tmp_path / "test_list.txt").write_text("005.png\n")
    assert held_out_names(tmp_path) == (7, ["images/005.png"])


@pytest.mark.parametrize(
    ("lists", "train", "held_out"),
    [
        ({"train": range(5), "val": [5], "test": [6]}, 5, [6]),
        ({"val": [1, 2]}, 6, [1, 2]),
        ({"train": range(7)}, 7, [7]),
        ({"train": range(8), "test": [3]}, 8, []),
    ],
)
def test_a_split_that_the_data_names(tmp_path, lists, train, held_out):
    def paths(indices):
        return [f"images/{index:03}.png" for index in indices]

    write_nerfstudio(tmp_path, Rig(), **{f"{name}_filenames": paths(indices) for name, indices in lists.items()})
    assert held_out_names(tmp_path) == (train, paths(held_out))


def test_blender_evaluates_on_its_test_split(tmp_path):
    captures.write_blender(tmp_path, Rig())
    assert held_out_names(tmp_path) == (8, ["test/000.png", "test/001.png"])
