"""VGGT's weights cannot be part of a test. Its code runs with random ones, and an oracle stands in for trained ones."""

import sys
from functools import partial
from itertools import pairwise

import numpy as np
import pytest
import torch
from PIL import ExifTags, Image
from scipy.spatial.transform import Rotation

from adele_ns.errors import AdeleError
from adele_ns.geometry.cameras import Pinholes
from adele_ns.geometry.similarity import align
from adele_ns.sources.vggt.chunks import chunks
from adele_ns.sources.vggt.network import Network, Prediction

from ..data.captures import write_nerfstudio
from .world import World, manager_for


class Oracle:
    """Sees only the images, as VGGT does: it recognises each among its own upright, centred pictures of the world.

    Every call has another frame and scale. Half of the depths are junk, with a lower confidence.
    """

    def __init__(self, world, half_width, lost=()):
        self.world, self.lost, self.random, self.calls = world, lost, np.random.default_rng(0), 0
        self.focal = 259 * world.intrinsics[0] / half_width

    def capacity(self):
        return 6

    def predict(self, images):
        self.calls += 1
        height, width = images.shape[-2:]
        assert width == 518 and height % 14 == 0 and len(images) <= 6
        intrinsics = (self.focal, self.focal, width / 2, height / 2)
        coarse = World(size=(width // 7, height // 7), intrinsics=tuple(np.divide(intrinsics, 7)))
        known = torch.tensor(np.stack([coarse.photo(index) for index in range(12)]))[:, 15:-15, 15:-15, 0] / 255
        seen = torch.nn.functional.avg_pool2d(images[:, 0], 7)[:, 15:-15, 15:-15]
        misfits, indices = (seen[:, None] - known).abs().mean((2, 3)).min(1)
        assert misfits.max() < 0.1

        scale, turn = self.random.uniform(0.01, 0.1), Rotation.random(random_state=self.random).as_matrix()
        poses = np.stack([self.world.pose(index + 4 * (index in self.lost)) for index in indices.tolist()])
        cameras = Pinholes(
            torch.tensor(intrinsics).repeat(len(images), 1),
            torch.from_numpy(turn @ poses[:, :3, :3]).float(),
            torch.from_numpy(scale * (poses[:, :3, 3] + self.random.normal(0, 0.1, (len(images), 3))) @ turn.T).float(),
            torch.tensor([width, height]).repeat(len(images), 1),
        )
        half = World(size=(width // 2, height // 2), intrinsics=tuple(np.divide(intrinsics, 2)))
        depths = (
            np.stack([self.world.trace(pose, half.matrix, half.size)[0] for pose in poses]).repeat(2, 1).repeat(2, 2)
        )
        confidences = self.random.random(depths.shape)
        depths *= scale * np.where(confidences < 0.45, 0.5, self.random.normal(1, 0.002, depths.shape))
        return Prediction(cameras, torch.from_numpy(depths).float(), torch.from_numpy(1 + confidences).float())


def test_depth_lands_on_the_surface_whatever_the_lens_and_the_way_up(tmp_path, monkeypatch, capsys):
    world = World(intrinsics=(130.0, 130.0, 66.0, 41.0), distortion=(-0.1, 0, 0, 0))
    # The poses describe the photos as they are stored, which is upside down.
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 3

    class UpsideDown(World):
        def pose(self, index):
            return world.pose(index) * [-1, -1, 1, 1]

    stored = UpsideDown(intrinsics=(130.0, 130.0, 54.0, 49.0), distortion=world.distortion)
    write_nerfstudio(tmp_path, stored)
    stored.save(tmp_path / "images", exif=exif)
    oracle = Oracle(world, half_width=66, lost=(3,))
    monkeypatch.setattr("adele_ns.sources.vggt.depths.Network", lambda *_: oracle)
    manager = manager_for(tmp_path, vggt_weights="named")
    depths = manager.starting_depths(wanted=True)

    assert oracle.calls == 2 and "Starting depth: VGGT" in capsys.readouterr().out
    assert depths.maps.flatten(1).any(1).tolist() == [index != 3 for index in range(12)]
    assert (depths.maps[0] > 0).sum() / (stored.depth(0) > 0).sum() == pytest.approx(0.5, abs=0.05)
    errors = world.errors(depths, manager)
    assert np.median(errors) < 0.006 and np.quantile(errors, 0.98) < 0.04


def test_chunks_of_bare_photos_join_into_one_frame(tmp_path, monkeypatch):
    write_nerfstudio(tmp_path / "posed", world := World())
    oracle = Oracle(world, half_width=60)
    monkeypatch.setattr("adele_ns.sources.vggt.registration.Network", lambda *_: oracle)
    views = manager_for(tmp_path / "posed/images", tmp_path / "run", poses="vggt").train_views()
    truth = manager_for(tmp_path / "posed").scene.train.cameras
    moved = align(views.cameras, truth).moved(views.cameras)
    assert oracle.calls == 3 and len(views.points) > 1000
    assert (moved.eyes - truth.eyes).abs().max() < 0.02 and (moved.rotations - truth.rotations).abs().max() < 1e-3
    assert moved.intrinsics.numpy() == pytest.approx(truth.intrinsics.numpy(), rel=1e-3)


def test_chunks_cover_every_photo_within_the_capacity():
    for count in range(3, 60):
        for capacity, overlap in ((6, 0), (6, 2), (13, 4)):
            runs = chunks(count, capacity, overlap)
            assert runs[0].start == 0 and runs[-1].stop == count
            assert all(run.stop - run.start == min(count, capacity) for run in runs)
            assert all(overlap <= a.stop - b.start < capacity for a, b in pairwise(runs))


def test_a_missing_package_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "vggt.models.vggt", None)
    with pytest.raises(AdeleError, match=r"VGGT is not installed.*pip install"):
        Network("facebook/VGGT-1B", torch.device("cpu"))


@pytest.fixture
def tiny_weights(tmp_path, monkeypatch):
    """A folder as the hub serves it, of VGGT's own classes at a small size."""
    module = pytest.importorskip("vggt.models.vggt")
    monkeypatch.setattr(module, "Aggregator", partial(module.Aggregator, patch_embed="conv", num_heads=2))
    monkeypatch.setattr(module, "DPTHead", partial(module.DPTHead, features=8, out_channels=[8] * 4))
    monkeypatch.setattr(module, "TrackHead", lambda **_: torch.nn.Linear(1, 1))
    torch.manual_seed(0)
    model = module.VGGT(embed_dim=32)
    last = model.camera_head.pose_branch.fc2
    last.weight.data[7:], last.bias.data[7:] = 0, 0.25  # a field of view that is not zero
    model.save_pretrained(tmp_path / "weights")
    return tmp_path / "weights"


def test_the_real_code_with_random_weights(tiny_weights, tmp_path):
    write_nerfstudio(tmp_path / "posed", World(names=["a.png", "b.png", "c.png"], stride=2))
    bare = manager_for(tmp_path / "posed/images", tmp_path / "run", poses="vggt", vggt_weights=str(tiny_weights))
    assert len(bare.train_views()) == 3 and len(bare.train_views().points) > 100
    with pytest.raises(AdeleError, match="does not fit the capture's poses"):
        manager_for(tmp_path / "posed", vggt_weights=str(tiny_weights)).starting_depths(wanted=True)


def test_cameras_are_decoded_as_the_package_encodes_them(tiny_weights, shapes):
    from vggt.utils.pose_enc import extri_intri_to_pose_encoding

    cameras, network = shapes.cameras(3, size=28), Network(str(tiny_weights), torch.device("cpu"))
    to_camera = torch.cat([cameras.rotations.mT, -cameras.rotations.mT @ cameras.eyes[..., None]], -1)
    k = torch.tensor([[50.0, 0, 21], [0, 60, 14], [0, 0, 1]]).expand(1, 3, 3, 3)
    encoded = extri_intri_to_pose_encoding(to_camera[None], k, (28, 42))
    network.model.camera_head.register_forward_hook(lambda *_: [encoded])
    prediction = network.predict(torch.rand(3, 3, 28, 42))
    assert prediction.depths.shape == prediction.confidences.shape == (3, 28, 42)
    assert torch.allclose(prediction.cameras.eyes, cameras.eyes, atol=1e-4)
    assert torch.allclose(prediction.cameras.rotations, cameras.rotations, atol=1e-4)
    assert prediction.cameras.intrinsics[0].tolist() == pytest.approx([50, 60, 21, 14])


def test_missing_weights_and_the_licence(tiny_weights, monkeypatch, capsys):
    cpu = torch.device("cpu")
    with pytest.raises(AdeleError, match=r"Set vggt-weights.*non-commercial"):
        Network(None, cpu)
    (tiny_weights / "model.safetensors").unlink()
    with pytest.raises(AdeleError, match="Cannot load VGGT's weights"):
        Network(str(tiny_weights), cpu)

    def unreachable(name, **options):
        assert "non-commercial" in capsys.readouterr().out
        raise OSError("no route")

    monkeypatch.setattr("vggt.models.vggt.VGGT.from_pretrained", unreachable)
    with pytest.raises(AdeleError, match="facebook/VGGT-1B: no route"):
        Network("facebook/VGGT-1B", cpu)
