import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from adele_ns.diagnostics import gpu_check
from adele_ns.diagnostics.arrays import read_views, write_views
from adele_ns.diagnostics.workloads import SMALL
from adele_ns.geometry.mesh import Mesh
from adele_ns.settings import PRESETS, GridSettings, Preset, Settings


@pytest.fixture(scope="module")
def views(shapes):
    return shapes.views(shapes.ball, count=10, size=40)


@pytest.mark.parametrize("points", [None, torch.ones(5, 3)])
def test_a_file_of_arrays_keeps_all_but_the_hidden_colours(views, tmp_path, points):
    write_views(tmp_path / "scene.npz", replace(views, points=points), 2 * np.eye(4))
    read, model_to_input = read_views(tmp_path / "scene.npz")
    shown = views.rgba[..., 3] > 0
    torch.testing.assert_close(vars(read.cameras), vars(views.cameras))
    torch.testing.assert_close((read.rgba[shown], read.usable, read.points), (views.rgba[shown], views.usable, points))
    assert not read.rgba[~shown].any()
    assert read.has_masks is True
    assert np.array_equal(model_to_input, 2 * np.eye(4))


def test_the_table_has_the_kernels_and_a_reconstruction(views, shapes, tmp_path, monkeypatch, capsys):
    scene, mesh = tmp_path / "scene.npz", tmp_path / "mesh.npz"
    write_views(scene, views, np.eye(4))
    settings = Settings(start="sphere", refine_poses=False, grid=GridSettings(start_points=2000, max_points=3000))
    monkeypatch.setitem(PRESETS, "adele", Preset(100, settings))
    monkeypatch.setattr(gpu_check, "REALISTIC", SMALL)
    monkeypatch.setattr("adele_ns.utils.timing._MOST_RUNS", 1)
    gpu_check.main([str(scene), "--device-type=cpu", "--steps=3", f"--mesh={mesh}"])
    table = capsys.readouterr().out
    assert table.count("| reference ") == table.count("| numba ") == 8
    for words in "adele, 3 steps, 10 x 40x40", "without the start", "phase: backward", "skipped":
        assert words in table
    with np.load(mesh) as saved:
        result = Mesh(torch.from_numpy(saved["vertices"]), torch.from_numpy(saved["faces"]))
    assert shapes.is_closed(result)
    assert shapes.volume(result) > 0


@pytest.mark.parametrize("content", [b"", b"PK\x03\x04 cut short", b"text"])
def test_a_damaged_file_is_named(tmp_path, content):
    (tmp_path / "scene.npz").write_bytes(content)
    with pytest.raises(SystemExit, match=r"scene\.npz is not a whole file"):
        gpu_check.main([str(tmp_path / "scene.npz"), "--device-type=cpu", "--skip=kernels"])


def test_it_imports_without_the_rest_of_the_install():
    absent = ["nerfstudio", "trimesh", "tyro", "PIL", "open3d", "cv2", "psutil", "skimage", "yaml"]
    code = f"import sys; sys.modules.update(dict.fromkeys({absent})); import adele_ns.diagnostics.gpu_check"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
