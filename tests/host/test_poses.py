"""Refined poses, as nerfstudio's commands and ours see them."""

import json
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from adele_ns.data.outputs import host_cameras
from adele_ns.errors import AdeleError
from adele_ns.host.checkpoints import load_newest, save_checkpoint
from adele_ns.host.config_file import read_config
from adele_ns.host.run import open_run

SKIPPED = 3


@pytest.fixture
def config(copy_run, capture, tmp_path):
    """A run that corrected every pose by several pixels, and skipped one photo for its blank mask."""
    run, photos = copy_run(), shutil.copytree(capture, tmp_path / "photos")
    Image.new("RGBA", (128, 96)).save(photos / f"images/{SKIPPED:03d}.png")
    config = read_config(run / "config.yml")
    config.pipeline.datamanager.data = photos
    config.save_config()
    checkpoint = load_newest(run / "nerfstudio_models")[1]
    state, kept = checkpoint["reconstruction"], torch.arange(16) != SKIPPED
    state["poses.pose_adjustment"] = 0.03 * torch.randn(15, 6, generator=torch.Generator().manual_seed(0))
    state["flaws"] = state["flaws"][kept]
    save_checkpoint({**checkpoint, "photos": kept.nonzero()[:, 0]}, run / "nerfstudio_models")
    return run / "config.yml"


def test_nerfstudios_camera_optimiser_gives_the_cores_poses(config, call, tmp_path):
    call("ns-export", "cameras", "--load-config", config, "--output-dir=out")
    frames = json.loads((tmp_path / "out/transforms_train.json").read_text())
    exported, run = torch.tensor([frame["transform"] for frame in frames]), open_run(config)
    given = run.datamanager.train_dataset.cameras.camera_to_worlds
    refined = host_cameras(run.train_views().cameras).camera_to_worlds
    assert torch.allclose(exported[run.photos], refined, atol=1e-5)
    assert (refined - given[run.photos]).abs().amax((1, 2)).min() > 0.01
    assert torch.equal(exported[SKIPPED], given[SKIPPED])


def test_training_photos_are_rendered_from_their_refined_poses(config, call, tmp_path):
    options = ["--split=train+test", "--image-format=png", "--rendered-output-names=rgb"]
    call("ns-render", "dataset", "--load-config", config, *options)
    run = open_run(config)
    for name, cameras in ("train/rgb/015", run.train_views().cameras), ("test/rgb/017", run.eval_views().cameras):
        picture = torch.tensor(np.asarray(Image.open(tmp_path / f"renders/{name}.png"))) / 255
        assert (picture - run.reconstruction.render(cameras[-1:], samples=2)).abs().mean() < 2e-3


def test_a_change_in_which_photos_are_usable_is_refused(config, capture):
    with pytest.raises(AdeleError, match=r"usable photos .* are not the ones"):
        open_run(config, data=capture).train_views()
