import runpy
import shutil
import sys
from copy import deepcopy

import numpy as np
import pytest
import torch
from PIL import ExifTags, Image

from adele_ns.capture.files import Finder
from adele_ns.capture.layouts.bare import bare_photos
from adele_ns.diagnostics.check import Check
from adele_ns.errors import AdeleError
from adele_ns.geometry.similarity import align
from adele_ns.sources import colmap

from ..data.captures import write_nerfstudio
from .world import World, manager_for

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
    seen, capture = [], Check._capture
    monkeypatch.setattr(Check, "_capture", lambda check: seen.append(capture(check)) or seen[0])
    Check(data=solved.config.data, output=tmp_path / "check.jpg").main()
    assert "Registered: 6 of 7 photos" in capsys.readouterr().out
    assert all(np.array_equal(a.pose, b.pose) for a, b in zip(seen[0].train, solved.scene.capture.train, strict=True))


def test_poses_travel_with_the_run_and_are_never_found_again(solved, tmp_path, monkeypatch):
    monkeypatch.setattr("adele_ns.sources.sfm.solve_poses", None)
    config = deepcopy(solved.config)
    config.data = shutil.copytree(config.data, tmp_path / "moved")
    (config.data / "transforms.json").write_text("made since")
    (tmp_path / "continued").mkdir()
    for _ in range(2):
        config.keep_poses_in(tmp_path / "continued", "cpu")
        assert torch.equal(config.setup().scene.train.cameras.eyes, solved.scene.train.cameras.eyes)
    (config.data / "transforms.json").unlink()
    config.solved_poses.unlink()
    config.keep_poses_in(tmp_path / "continued", "cpu")
    with pytest.raises(AdeleError, match=r"poses\.json is missing"):
        config.setup()


def test_too_few_registered_photos_stop_with_advice(tmp_path):
    WORLD.save(tmp_path / "photos", lambda index: Image.new("RGB", (64, 48)))
    with pytest.raises(AdeleError, match=r"only 0 of 6 photos.*overlaps"):
        manager_for(tmp_path / "photos", tmp_path / "run")
    assert not list((tmp_path / "run").iterdir())


def test_features_come_from_within_the_masks_unless_that_fails(tmp_path, capsys):
    mask = Image.new("L", WORLD.size)
    mask.paste(255, (150, 110, 160, 120))
    WORLD.save(tmp_path / "photos", names=WORLD.names[:3])
    WORLD.save(tmp_path / "photos/masks", lambda index: mask)
    manager_for(tmp_path / "photos", tmp_path / "run")
    assert "Within the masks only 0 photos" in (log := capsys.readouterr().out) and "Registered: 3 of 3" in log


def test_many_photos_are_paired_with_those_that_share_features(monkeypatch):
    monkeypatch.setitem(sys.modules, "pycolmap", object())
    likely_pairs = runpy.run_path(colmap.__file__.replace("colmap.py", "colmap_worker.py"))["likely_pairs"]
    random = np.random.default_rng(0)
    features, places = random.integers(256, size=(8000, 128), dtype=np.uint8), random.permutation(80)
    pairs = likely_pairs([np.roll(features, -100 * place, 0)[:300] for place in places])
    assert len(pairs) < 800
    assert sum(abs(places[a] - places[b]) in (1, 79) for a, b in pairs) == 80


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
