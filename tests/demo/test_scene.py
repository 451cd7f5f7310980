import json

import numpy as np
import pytest
import trimesh
from PIL import Image, ImageDraw

from adele_ns.demo.scene import write_scene
from adele_ns.demo.teapot import teapot


@pytest.mark.parametrize("cell", [0.03, 0.021, 0.015])
def test_the_teapot_is_one_closed_body_with_a_handle_and_a_hollow(cell):
    mesh = teapot(cell)
    assert (mesh.is_volume, mesh.body_count, mesh.euler_number) == (True, 1, 0)
    on_axis = np.linalg.norm(mesh.vertices[:, :2], axis=-1) < 0.05
    assert mesh.vertices[on_axis, 2].max() < mesh.bounds[1, 2] - 0.3


def test_the_masks_are_the_true_mesh_seen_through_the_written_cameras(tmp_path):
    """Checked by filling the projected triangles, which owes nothing to the ray caster."""
    write_scene(tmp_path, views=3, size=(64, 48), test_views=1)
    meta, mesh = json.loads((tmp_path / "transforms.json").read_text()), trimesh.load_mesh(tmp_path / "truth/mesh.ply")
    assert meta["train_filenames"] + meta["test_filenames"] == [frame["file_path"] for frame in meta["frames"]]
    for frame in meta["frames"]:
        x, y, z = trimesh.transform_points(mesh.vertices, np.linalg.inv(frame["transform_matrix"])).T
        pixels = np.column_stack([meta["cx"] - meta["fl_x"] * x / z, meta["cy"] + meta["fl_y"] * y / z])
        outline = Image.new("L", (64 * 32, 48 * 32))
        draw = ImageDraw.Draw(outline)
        for corners in (32 * pixels[mesh.faces]).reshape(-1, 6).tolist():
            draw.polygon(corners, 255)
        alpha = np.asarray(Image.open(tmp_path / frame["file_path"]))[..., 3] / 255
        assert np.abs(alpha - np.asarray(outline.reduce(32)) / 255).max() < 0.25
        assert 0.1 < alpha.mean() < 0.5
        assert len(np.unique(alpha)) == 10
