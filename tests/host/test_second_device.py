"""The commands on a pretend CUDA device, which refuses to mix its tensors with the CPU's as a real one does."""

import json
import runpy
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import trimesh
from nerfstudio.viewer.utils import CameraState, CameraType
from PIL import Image

from adele_ns.export.asset import ExportOptions, export_asset
from adele_ns.host.checkpoints import list_checkpoints, load_newest
from adele_ns.host.run import open_run
from adele_ns.host.viewer.renderer import Renderer
from adele_ns.host.viewer.viewer import AdeleViewer
from adele_ns.kernels.cpu.jit import array
from adele_ns.kernels.hash_encoding import HashLayout, encode
from adele_ns.priors import start, support
from adele_ns.sources import inputs
from adele_ns.sources.masking import write_mask
from adele_ns.training import pose_refinement
from adele_ns.viewing.frame import OUTPUTS

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="the other tests run on a real device")
PRETEND = SimpleNamespace(**runpy.run_path(str(Path(__file__).with_name("pretend_device.py"))))

SIDE, FOCAL, VIEWS, BAD_VIEW = 64, 100.0, 14, 5
STEPS, SAVED_AFTER = 12, 7
SETTINGS = {
    "networks.shape-grid.levels": 4,
    "networks.shape-grid.log2-size": 11,
    "networks.colour-grid.levels": 4,
    "networks.colour-grid.log2-size": 11,
    "networks.colour-width": 16,
    "volume.occupancy-resolution": 16,
    "volume.samples-per-ray": 32,
    "volume.samples-per-step": 1024,
    "mesh.views": 3,
    "mesh.pixels": 256,
    "mesh.steps-per-mesh": 4,
    "grid.start-points": 2000,
    "grid.max-points": 3000,
    "grid.longest-interval": 0.3,
}


def write_photos(folder, alpha):
    """A mottled ball on a mottled table. With alpha, one mask lacks half the ball. Returns the silhouettes."""
    folder.mkdir()
    frames, silhouettes = [], {}
    waves = np.random.default_rng(0).normal(size=(3, 3, 12)) * 6
    v, u = (np.mgrid[:SIDE, :SIDE] + 0.5 - SIDE / 2) / FOCAL
    for index in range(VIEWS):
        z, angle = 0.95 - 0.55 * index / (VIEWS - 1), 2.4 * index
        back = np.array([np.sqrt(1 - z**2) * np.cos(angle), np.sqrt(1 - z**2) * np.sin(angle), z])
        right = np.array([-np.sin(angle), np.cos(angle), 0])
        axes = np.column_stack([right, np.cross(back, right), back])
        rays = trimesh.unitize((np.dstack([u, -v, -np.ones_like(u)]) @ axes.T).reshape(-1, 3))
        along = -5 * rays @ back
        ball = along**2 > 24
        distances = np.where(ball, along - np.sqrt((along**2 - 24).clip(0)), -(5 * z + 0.7) / rays[:, 2])
        colours = 0.5 + 0.07 * np.sin((5 * back + rays * distances[:, None]) @ waves).sum(-1).T
        if alpha and index == BAD_VIEW:
            ball &= u.ravel() < 0
        rgba = (255 * np.column_stack([colours.clip(0, 1), ball])).round().astype(np.uint8).reshape(SIDE, SIDE, 4)
        Image.fromarray(rgba[..., : 3 + alpha]).save(folder / f"{index:02d}.png")
        silhouettes[f"{index:02d}.png"] = Image.fromarray(rgba[..., 3])
        pose = np.vstack([np.column_stack([axes, 5 * back]), [0, 0, 0, 1]])
        frames.append({"file_path": f"{index:02d}.png", "transform_matrix": pose.tolist()})
    lens = {"w": SIDE, "h": SIDE, "fl_x": FOCAL, "fl_y": FOCAL, "cx": SIDE / 2, "cy": SIDE / 2}
    (folder / "transforms.json").write_text(json.dumps({**lens, "frames": frames}))
    return silhouettes


@pytest.fixture(autouse=True)
def device(monkeypatch):
    for name, value in {"DEPTH_SAMPLES": 2000, "VOXELS": 24**3, "_DISTIL_STEPS": 60, "_DISTIL_POINTS": 1024}.items():
        monkeypatch.setattr(start, name, value)
    monkeypatch.setattr(support, "_SAMPLES", 2500)
    monkeypatch.setattr(pose_refinement, "_PATCHES", 300)
    with PRETEND.pretend_device() as device:
        yield device


@pytest.fixture
def train(call):
    def run(photos, *options):
        settings = [f"--pipeline.model.settings.{name}={value}" for name, value in SETTINGS.items()]
        places = ["--data", photos, "--output-dir", photos.parent, "--experiment-name=runs", "--timestamp=run"]
        logging = ["--vis=tensorboard", "--logging.steps-per-log=5", "--steps-per-eval-image=10"]
        call("ns-train", "adele", *places, *settings, *logging, f"--max-num-iterations={STEPS}", *options)
        folder = photos.parent / "runs/adele/run"
        assert json.loads((folder / "device.json").read_text())["name"] == "Pretend"
        assert trimesh.load(folder / "mesh.ply").is_watertight and (folder / "verdict.png").exists()
        return folder

    return run


@pytest.fixture
def run(train, tmp_path_factory, monkeypatch):
    """The folder of a run with exact masks, which the first test to ask for it trains.

    It always adjusts its poses, and takes its subject for glossy.
    """
    monkeypatch.setattr(pose_refinement, "_is_better", lambda *_: True)
    monkeypatch.setattr("adele_ns.priors.fusion.MATTE", 1)
    folder = tmp_path_factory.getbasetemp() / "second-device"
    if not folder.exists():
        folder.mkdir()
        write_photos(folder / "photos", alpha=True)
        train(folder / "photos", f"--steps-per-save={SAVED_AFTER}", "--save-only-latest-checkpoint=False")
    return folder / "runs/adele/run"


def state(run):
    return load_newest(run / "nerfstudio_models")[1]["reconstruction"]


def test_the_device_refuses_what_cuda_refuses(device):
    here, there, indices = torch.ones(3), torch.ones(3, device=device), torch.arange(3)
    weight, layout = torch.nn.Linear(3, 1).to(device).weight, HashLayout.geometric(1, 8, 4, 4)
    (weight @ there).backward()
    for mistake in (
        lambda: here + there[1:2],
        lambda: here * there.sum(),
        lambda: here.sum().add_(there.sum()),
        lambda: torch.stack([here.sum(), there.sum()]),
        lambda: here[there > 0],
        lambda: there.__setitem__(indices, here),
        lambda: there.index_select(0, indices),
        lambda: weight.grad @ here,
        lambda: there.numpy(),
        lambda: np.sin(there),
        lambda: array(there),
        lambda: encode(here[None], there.new_zeros(layout.entries, 2), layout),
        lambda: torch.rand(3, device=device, generator=torch.Generator()),
        lambda: torch.rand(3, generator=torch.Generator(device)),
    ):
        with pytest.raises(PRETEND.DeviceError):
            mistake()
    assert (there[indices] * here.sum() + here.to(there)).device == device
    assert (there.cpu() + here).numpy().sum() == 2 * there.numpy(force=True).sum()


def test_training_sets_a_photo_aside_and_corrects_the_poses(run):
    assert state(run)["flaws"].nonzero().tolist() == [[BAD_VIEW]]
    assert state(run)["poses.pose_adjustment"].any()


def test_training_with_estimated_masks(train, tmp_path, monkeypatch):
    silhouettes = write_photos(tmp_path / "photos", alpha=False)

    def write_all(shots, pointed):
        for shot in shots:
            write_mask(shot, silhouettes[shot.photo.name])

    monkeypatch.setattr(inputs, "Masker", lambda *_: SimpleNamespace(write_all=write_all))
    monkeypatch.setattr(inputs, "reconcile", lambda *_: True)
    assert state(train(tmp_path / "photos"))["has_support"]


def test_training_without_masks(train, tmp_path):
    write_photos(tmp_path / "photos", alpha=False)
    assert not state(train(tmp_path / "photos", "--pipeline.datamanager.surroundings=True"))["has_masks"]


def test_resuming_between_two_rasterisations(run, call, tmp_path):
    copy = shutil.copytree(run, tmp_path / "copy", ignore=shutil.ignore_patterns("mesh.ply"))
    list_checkpoints(copy / "nerfstudio_models")[0].unlink()
    assert (load_newest(copy / "nerfstudio_models")[1]["step"] + 1) % SETTINGS["mesh.steps-per-mesh"]
    call("ns-train", "adele", "--load-config", copy / "config.yml")
    assert (copy / "mesh.ply").read_bytes() == (run / "mesh.ply").read_bytes()


def browse(viewer):
    """What a browser asks of the viewer."""
    pictures, panel = [], viewer.control_panel
    scene = SimpleNamespace(set_background_image=lambda picture, **_: pictures.append(picture))
    client = SimpleNamespace(camera=SimpleNamespace(aspect=1.0), scene=scene)
    viewer.tasks.call(lambda: viewer.greet(client))
    renderer, panel._max_res.value = Renderer(viewer, 1, client), 64
    pose = viewer.pipeline.datamanager.train_dataset.cameras.camera_to_worlds[0]
    for cropped in False, True:
        panel._crop_viewport.value = cropped
        for output in OUTPUTS:
            panel._output_render.value = output
            renderer._send_output_to_viewer(renderer._render_img(CameraState(0.7, 1.0, pose, CameraType.PERSPECTIVE)))
    assert len(pictures) == 2 * len(OUTPUTS) and all(picture.std() > 0 for picture in pictures)
    for box in viewer.overlays.boxes.values():
        box.value = True
    viewer.tasks.call(lambda: viewer.overlays.update(STEPS))


def test_the_viewer_draws_every_output_and_overlay(run, call, device, monkeypatch):
    viewers = []
    monkeypatch.setattr(AdeleViewer, "show_saved_run", lambda viewer, steps: viewers.append(viewer))
    call("ns-viewer", "--load-config", run / "config.yml")
    (viewer,) = viewers
    try:
        browsing = ThreadPoolExecutor(1).submit(browse, viewer)
        while not browsing.done():
            viewer.take_turn(STEPS)
        browsing.result()
    finally:
        viewer.close()
        viewer.page.close()
    assert viewer.pipeline.device == device and len(viewer.camera_handles) == VIEWS - 1
    assert viewer.overlays.nodes.keys() == {"crop", *viewer.overlays.boxes}


def test_ns_eval(run, call, tmp_path):
    call("ns-eval", "--load-config", run / "config.yml", "--output-path=scores.json", "--render-output-path=renders")
    assert json.loads((tmp_path / "scores.json").read_text())["results"]["psnr"] > 15


def test_ns_export(run, call, tmp_path):
    options = ["--output-dir=asset", "--texture-size=64", "--target-num-faces=200"]
    call("ns-export", "adele-mesh", "--load-config", run / "config.yml", *options)
    assert trimesh.load(tmp_path / "asset/mesh.ply").is_watertight and (tmp_path / "asset/mesh.glb").exists()


def test_exporting_a_reconstruction_that_is_on_the_device(run, device, tmp_path):
    """ns-export opens a run on the CPU, but a program that has just trained one need not."""
    opened, options = open_run(run / "config.yml"), ExportOptions(texture_size=64, target_num_faces=200)
    views = opened.train_views().to(device)
    export_asset(opened.reconstruction.to(device), opened.model_to_input, tmp_path / "asset", options, views)
    assert trimesh.load(tmp_path / "asset/mesh.ply").is_watertight
