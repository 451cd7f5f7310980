import shutil
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
import pytest
import torch
from PIL import ExifTags, Image
from scipy.ndimage import map_coordinates
from scipy.spatial import procrustes
from scipy.spatial.transform import Rotation
from torch.nn.functional import normalize

from adele_ns.capture.files import Finder
from adele_ns.capture.layouts.bare import Solution, bare_photos
from adele_ns.capture.lens import Lens
from adele_ns.capture.shots import Shot
from adele_ns.diagnostics.check import Check
from adele_ns.errors import AdeleError
from adele_ns.geometry.similarity import align
from adele_ns.sources import registration
from adele_ns.sources.features import Features, backdrop
from adele_ns.sources.inputs import Inputs
from adele_ns.sources.pose_check import require_fitting_poses
from adele_ns.sources.view_graph import ViewGraph

from ..data.captures import write_nerfstudio
from .world import NOISE, World, manager_for

WORLD = World(
    size=(320, 240), intrinsics=(350.0, 350.0, 160.0, 120.0), stride=0.25, names=[f"{i}.png" for i in range(6)]
)


def snapshot(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


@pytest.fixture(scope="module")
def solved(tmp_path_factory):
    """Photos as people keep them: in several formats and sizes, one with an EXIF rotation, and one of a wall."""
    root = tmp_path_factory.mktemp("bare")
    (photos := root / "my photos/Images").mkdir(parents=True)
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FocalLengthIn35mmFilm] = 38
    for index in (0, 1, 2):
        WORLD.photo(index).save(photos / f"IMG é {index}.JPG", quality=95, exif=exif)
    WORLD.photo(3).convert("RGBA").save(photos / "IMG é 3.png", exif=exif)
    WORLD.photo(4).resize((480, 360), Image.Resampling.BICUBIC).save(photos / "IMG é 4.tif")
    exif[ExifTags.Base.Orientation] = 6
    WORLD.photo(5).rotate(90, expand=True).save(photos / "IMG é 5.jpeg", quality=95, exif=exif)
    Image.new("RGB", (4600, 3450), "white").save(photos / "wall.jpg")
    (photos / "._IMG é 0.JPG").write_text("left by macOS")
    before = snapshot(photos.parent)
    manager = manager_for(photos.parent, root / "run")
    assert snapshot(photos.parent) == before
    return manager


def test_bare_photos_get_their_true_cameras(solved, tmp_path, capsys):
    write_nerfstudio(tmp_path, WORLD)
    truth, views = manager_for(tmp_path).scene.train.cameras, solved.train_views()
    moved = align(views.cameras, truth).moved(views.cameras)
    assert (moved.eyes - truth.eyes).norm(dim=1).max() < 0.05
    assert (moved.rotations - truth.rotations).abs().max() < 0.02
    assert (moved.intrinsics[:, 0] / moved.sizes[:, 0]).numpy() == pytest.approx(350 / 320, rel=0.04)
    assert views.cameras.contain(*views.cameras.project(views.points)).sum(0).float().mean() > 4
    assert "Skipped 1 of 7 photos that have no pose" in capsys.readouterr().out
    assert solved.model_to_input[2, 2] > 0.99


def test_the_same_photos_give_the_same_poses_and_check_reports_them(solved, tmp_path, capsys, monkeypatch):
    seen, read = [], Inputs.read
    monkeypatch.setattr(Inputs, "read", lambda inputs: seen.append(read(inputs)) or seen[0])
    Check(data=solved.config.data, surroundings=True, output=tmp_path / "check.jpg").main()
    assert "Registered: 6 of 7 photos" in capsys.readouterr().out
    assert all(np.array_equal(a.pose, b.pose) for a, b in zip(seen[0].train, solved.scene.capture.train, strict=True))


def test_poses_travel_with_the_run_and_are_never_found_again(solved, tmp_path, monkeypatch):
    monkeypatch.setattr("adele_ns.sources.inputs.solve_poses", None)
    config = deepcopy(solved.config)
    config.data = shutil.copytree(config.data, tmp_path / "moved")
    (config.data / "transforms.json").write_text("made since")
    (tmp_path / "continued").mkdir()
    for _ in range(2):
        config.bind_to_run(tmp_path / "continued", True, torch.device("cpu"))
        assert torch.equal(config.setup().scene.train.cameras.eyes, solved.scene.train.cameras.eyes)
    (config.data / "transforms.json").unlink()
    (tmp_path / "continued/poses.json").unlink()
    config.bind_to_run(tmp_path / "continued", True, torch.device("cpu"))
    with pytest.raises(AdeleError, match=r"poses\.json is missing"):
        config.setup()


def test_too_few_registered_photos_stop_with_advice(tmp_path):
    WORLD.save(tmp_path / "photos", lambda index: Image.new("RGB", (64, 48)))
    with pytest.raises(AdeleError, match=r"only 0 of 6 photos.*Take sharp"):
        manager_for(tmp_path / "photos", tmp_path / "run")
    assert not list((tmp_path / "run").iterdir())


def test_a_subject_without_features_is_posed_by_its_surroundings(tmp_path, capsys):
    mask = Image.new("L", WORLD.size)
    mask.paste(255, (150, 110, 160, 120))
    WORLD.save(tmp_path / "photos", names=WORLD.names[:3])
    WORLD.save(tmp_path / "photos/masks", lambda index: mask)
    manager_for(tmp_path / "photos", tmp_path / "run", masks="silhouette")
    assert "Registered: 3 of 3" in capsys.readouterr().out


def test_a_turntable_is_posed_by_its_subject_although_it_is_turned_over(shapes, tmp_path):
    """The wall stands still. The plate's mat turns with the subject, but is the same in both rounds."""
    camera, angles = shapes.cameras(5, size=280)[2:3], torch.arange(10) * 0.25
    spins = [torch.from_numpy(Rotation.from_euler("z", float(angle)).as_matrix()).float() for angle in angles]
    flip, ball = torch.from_numpy(Rotation.from_rotvec(camera.rotations[0, :, 2] * 3).as_matrix()).float(), 0.5
    wall = np.kron(np.random.default_rng(0).integers(255, size=(70, 70)), np.ones((4, 4)))
    (tmp_path / "photos/masks").mkdir(parents=True)
    eyes = []
    for index, (spin, over) in enumerate([(spin, over) for over in (torch.eye(3), flip) for spin in spins]):
        eye, rays = camera.eyes[0] @ spin.T, normalize(camera.rays(), dim=-1) @ spin.T
        inside = (rays @ eye) ** 2 - eye @ eye + ball**2
        on_ball = (eye - rays * (rays @ eye + inside.clamp(min=0).sqrt())[..., None]) @ over.T
        on_mat = eye + rays * ((-ball - eye[2]) / rays[..., 2])[..., None]
        points = torch.where(inside[..., None] > 0, on_ball, on_mat).numpy()
        grey = 255 * map_coordinates(NOISE, points.T * 22, order=1, mode="grid-wrap").T
        picture = np.where((inside > 0) | (on_mat.norm(dim=-1) < 0.9), grey, wall)
        Image.fromarray(picture.astype(np.uint8)).save(tmp_path / f"photos/{index:02}.png")
        Image.fromarray((inside > 0).numpy()).save(tmp_path / f"photos/masks/{index:02}.png")
        eyes.append(over @ eye)
    found = manager_for(tmp_path / "photos", tmp_path / "run", masks="silhouette").scene.train.cameras.eyes
    assert len(found) == 20 and procrustes(torch.stack(eyes), found)[2] < 1e-3


def test_poses_that_fold_a_chain_or_collapse_are_rejected_but_drift_and_strays_are_not():
    def ring(degrees):
        turns = Rotation.from_euler("y", np.reshape(degrees, (-1, 1)), degrees=True).as_matrix()
        poses, lens = np.concatenate([turns, -turns[..., 2:]], 2), Lens((64, 64), 64, 64, 32, 32)
        shots = [Shot(Path(str(i)), pose, lens, None, False, 1, True) for i, pose in enumerate(poses)]
        return Solution(shots, np.zeros((5, 3)))

    true = np.arange(0, 540, 10.0)
    for folded in true % 180, true / 3:
        assert "fold" in registration._fault(ring(folded), [ring(true)])
    for chain in true / 10, true * 1.2:
        assert registration._fault(ring(true + 120 * (true == 200)), [ring(chain)]) is None
    assert "collapsed" in registration._fault(ring(0 * true), [])


def test_a_background_that_slides_is_a_backdrop_and_a_floor_that_is_walked_round_is_not():
    here = np.random.default_rng(0).random((300, 2)) * 1200
    turn = Rotation.from_euler("z", 4, degrees=True).as_matrix()[:2, :2]
    assert backdrop(here, here + [40, 2] + here % 3, 1200)
    assert not backdrop(here, here @ turn, 1200) and not backdrop(here[:0], here[:0], 1200)


def test_photos_that_share_features_look_alike():
    random, graph = np.random.default_rng(0), ViewGraph.__new__(ViewGraph)
    features, places = random.random((8000, 128), dtype=np.float32), random.permutation(80)
    graph.features = [(Features(None, np.roll(features, -100 * place, 0)[:300]),) for place in places]
    gaps = abs(places[np.argsort(-graph.likeness(), 1)[:, :5]] - places[:, None])
    assert np.isin(gaps, (1, 79)).sum() == 160


def test_poses_that_belong_to_other_photos_are_refused(tmp_path):
    write_nerfstudio(tmp_path, World(size=(320, 240), intrinsics=(350.0, 350.0, 160.0, 120.0), stride=0.25))
    views = manager_for(tmp_path).train_views()
    require_fitting_poses(views, tmp_path)
    with pytest.raises(AdeleError, match="do not fit the photos"):
        require_fitting_poses(replace(views, cameras=views.cameras[torch.arange(12).roll(1)]), tmp_path)


def test_a_video_is_posed_and_its_run_needs_it_no_more(tmp_path):
    world = replace(WORLD, stride=0.07)
    with av.open(tmp_path / "round.MP4", "w", format="mp4") as video:
        stream = video.add_stream("libx264", 10, {"crf": "12"}, width=320, height=240)
        for frame in [*(av.VideoFrame.from_image(world.photo(index)) for index in range(14)), None]:
            video.mux(stream.encode(frame))
    manager = manager_for(tmp_path / "round.MP4", tmp_path / "run")
    views = manager.train_views()
    assert len(views) >= 5 and views.cameras.rotations[0, :, 2] @ views.cameras.rotations[-1, :, 2] < 0.9
    (tmp_path / "round.MP4").unlink()
    (tmp_path / "continued").mkdir()
    manager.config.bind_to_run(tmp_path / "continued", False, torch.device("cpu"))
    assert torch.equal(manager.config.setup().train_views().rgba, views.rgba)


def test_too_few_bare_photos(tmp_path):
    (tmp_path / "IMG_1.HEIC").write_bytes(b"")
    with pytest.raises(AdeleError, match=r"photos, not 1\."):
        manager_for(tmp_path, tmp_path / "run")


def test_masks_are_told_from_the_photos_beside_them(tmp_path):
    pairs = {"2.jpg": "2_mask.png", "9.JPG": "9.JPG.png", "10.jpg": "masks/10.png", "mask_11.jpg": None}
    (tmp_path / "masks").mkdir()
    for name in (*pairs, *filter(None, pairs.values())):
        (tmp_path / name).touch()
    found = bare_photos(Finder(tmp_path))
    assert list(found.items()) == [(tmp_path / photo, mask and tmp_path / mask) for photo, mask in pairs.items()]
