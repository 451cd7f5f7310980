"""nerfstudio's own commands, on a run that has moved and has a stray file among its checkpoints."""

import json
import shutil
import sys

import numpy as np
import pytest
import trimesh
from PIL import Image
from scipy.spatial import cKDTree

from adele_ns.host.run import open_run

needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ns-render needs ffmpeg")


@pytest.fixture
def config(copy_run):
    run = copy_run()
    (run / "nerfstudio_models/.DS_Store").touch()
    return run / "config.yml"


def pictures(folder):
    return [np.asarray(Image.open(path)) / 255 for path in sorted(folder.iterdir())]


def test_ns_eval(config, launch, tmp_path):
    launch("ns-eval", "--load-config", config, "--output-path", tmp_path / "scores.json").finish()
    results = json.loads((tmp_path / "scores.json").read_text())["results"]
    assert results["psnr"] > 22 and results["ssim"] > 0.85 and results["held_out"]


def test_ns_render_dataset(config, call, tmp_path):
    call("ns-render", "dataset", "--load-config", config, "--image-format=png")
    assert {"rgb", "depth", "normals", "clay", "wireframe", "volumetric"} < {p.name for p in tmp_path.glob("*/test/*")}
    renders, photos = pictures(tmp_path / "renders/test/rgb"), pictures(tmp_path / "renders/test/gt-rgb")
    assert len(renders) == 2 and np.abs(np.subtract(renders, photos)).mean() < 0.03


@needs_ffmpeg
@pytest.mark.parametrize("command", ["interpolate --interpolation-steps=3", "spiral --seconds=0.2", "camera-path"])
def test_ns_render_paths(config, call, tmp_path, command):
    pose = np.vstack([open_run(config).datamanager.eval_dataset.cameras.camera_to_worlds[0], [0, 0, 0, 1]])
    frames = 2 * [{"camera_to_world": pose.flatten().tolist(), "fov": 60}]
    path = {"camera_type": "fisheye", "render_height": 48, "render_width": 64, "seconds": 1, "camera_path": frames}
    (tmp_path / "camera_path.json").write_text(json.dumps(path))
    call("ns-render", *command.split(), "--load-config", config, "--output-format=images", "--output-path=frames")
    rendered = pictures(tmp_path / "frames")
    assert len(rendered) >= 2 and all(picture.std() > 0.05 for picture in rendered)


@pytest.mark.parametrize(
    ("command", "file"),
    [
        ("pointcloud --num-points=3000", "point_cloud.ply"),
        ("poisson --num-points=3000 --texture-method=point_cloud", "poisson_mesh.ply"),
        ("tsdf --resolution 48 --downscale-factor=1 --target-num-faces=1000 --num-pixels-per-side=64", "mesh.obj"),
    ],
    ids=["pointcloud", "poisson", "tsdf"],
)
def test_ns_export_geometry(config, call, tmp_path, command, file):
    call("ns-export", *command.split(), "--load-config", config, "--output-dir=out")
    reconstruction = open_run(config).reconstruction
    distances, _ = cKDTree(reconstruction.mesh().vertices).query(trimesh.load(tmp_path / "out" / file).vertices)
    assert len(distances) > 300 and np.median(distances) < 2 * reconstruction.pixel_width


def test_ns_export_cameras(config, call, tmp_path):
    call("ns-export", "cameras", "--load-config", config, "--output-dir=out")
    assert len(json.loads((tmp_path / "out/transforms_train.json").read_text())) == 16


def test_exports_for_other_methods_point_to_ours(config, call):
    with pytest.raises(SystemExit, match="use adele-mesh"):
        call("ns-export", "marching-cubes", "--load-config", config, "--output-dir=out")


def test_other_methods_runs_reach_nerfstudio_untouched(call, tmp_path):
    (tmp_path / "config.yml").write_text("method_name: nerfacto")
    with pytest.raises(AssertionError) as failure:
        call("ns-export", "pointcloud", "--load-config=config.yml", "--output-dir=out", "--remove-outliers", "False")
    assert str(failure.traceback[-1].path) == sys.modules["nerfstudio.utils.eval_utils"].__file__
