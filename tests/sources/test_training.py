"""From a folder to a mesh, through nerfstudio's own entry point."""

import json
import shutil
from copy import deepcopy

import numpy as np
import pytest
import torch
import trimesh
from nerfstudio.scripts.train import main

from adele_ns.host.run import open_run
from adele_ns.method_configs import adele_scene

from .world import RADIUS, World, signed_distance, write_with_depth


@pytest.fixture
def train(tmp_path, monkeypatch):
    """So briefly that the mesh shows the start."""
    monkeypatch.setattr("nerfstudio.utils.writer.EVENT_WRITERS", [])

    def run(data):
        config = deepcopy(adele_scene.method.config)
        config.data, config.output_dir, config.vis = data, tmp_path / "outputs", "tensorboard"
        config.max_num_iterations, config.steps_per_eval_image, config.machine.device_type = 10, 0, "cpu"
        grid = config.pipeline.model.settings.grid
        grid.start_points, grid.max_points = 8000, 10000
        main(config)
        return config.get_base_dir()

    return run


def test_depth_maps_shape_a_scene_whose_photos_show_nothing(tmp_path, train, capsys):
    class Dark(World):
        def photo(self, index):
            return super().photo(index).point(lambda value: 0)

    write_with_depth(tmp_path / "capture", world := Dark(), make=lambda index: 37 * world.depth(index))
    with pytest.raises(SystemExit, match=r"does not explain the photos: few of its patches.*files are kept"):
        train(tmp_path / "capture")
    (path,) = tmp_path.glob("outputs/*/*/*/mesh.ply")
    assert not json.loads(path.with_name("verdict.json").read_text())["explains_photos"]
    mesh = trimesh.load(path)
    assert "Starting depth: the capture's depth maps" in capsys.readouterr().out
    assert mesh.is_watertight
    points = world.local(mesh.vertices)
    ball = points[(points[:, 2] > 0) & (np.linalg.norm(points[:, :2], axis=1) < 1.5 * RADIUS)]
    assert len(ball) > 100 and np.median(np.abs(signed_distance(ball))) < 0.04


def test_a_moved_run_of_bare_photos_keeps_its_poses(tmp_path, train, capsys):
    world = World(size=(240, 180), intrinsics=(260.0, 260.0, 120.0, 90.0), stride=0.25)
    world.save(tmp_path / "photos", names=world.names[:6])
    run = shutil.move(train(tmp_path / "photos"), tmp_path / "moved")
    assert capsys.readouterr().out.count("Registered: 6 of 6 photos") == 1
    assert len(open_run(run / "config.yml").train_views()) == 6
    assert "Registered" not in capsys.readouterr().out
    # The mesh is in the frame of the run's poses.json, so it lies among the points there.
    points = torch.tensor(json.loads((run / "poses.json").read_bytes())["points"])
    vertices = torch.tensor(trimesh.load(run / "mesh.ply").vertices).float()
    assert torch.cdist(points, vertices).amin(1).median() < 0.03
