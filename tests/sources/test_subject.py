"""Finding the subject. The tests with the real model download it, and are skipped where that cannot be done."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from adele_ns.capture.options import SubjectOptions
from adele_ns.capture.photos import as_posed
from adele_ns.errors import AdeleError
from adele_ns.sources import inputs, masking
from adele_ns.sources.segmenter import ModelUnavailableError, Segmenter

from ..data.captures import write_nerfstudio
from .world import FLOOR, World, manager_for


class RedBall(World):
    def silhouette(self, index):
        depth, points = self.trace(self.pose(index), self.matrix, self.size, np.array(self.distortion))
        return (depth > 0) & (points[..., 2] > FLOOR + 1e-6)

    def photo(self, index):
        tint = np.where(self.silhouette(index)[..., None], [200, 20, 20], [120, 150, 150])
        return Image.fromarray((tint + np.asarray(super().photo(index)) // 6).astype(np.uint8))


WORLD = RedBall()


@pytest.fixture(scope="module")
def model():
    try:
        Segmenter(SubjectOptions.segmentation_model, 64, torch.device("cpu"))
    except ModelUnavailableError as error:
        pytest.skip(str(error))


def overlaps(manager, world):
    found = manager.train_views().rgba[..., 3].numpy() > 127
    true = np.stack([world.silhouette(index) for index in range(len(found))])
    return (found & true).sum((1, 2)) / (found | true).sum((1, 2))


@pytest.mark.usefixtures("model")
@pytest.mark.parametrize("point", [None, ("001.png", 0.5, 0.5)], ids=["unaided", "pointed at"])
def test_the_subject_is_found_and_its_masks_stay_in_the_run(tmp_path, monkeypatch, point):
    monkeypatch.setattr(masking, "FINE_SIDE", 256)
    write_nerfstudio(tmp_path / "scan", world := replace(WORLD, names=WORLD.names[:4], stride=2))
    before = sorted((tmp_path / "scan").rglob("*"))
    manager = manager_for(tmp_path / "scan", tmp_path / "run", finds_subject=True, subject_at=point)
    assert manager.train_views().masks_are_estimated and overlaps(manager, world).min() > 0.93
    assert sorted((tmp_path / "scan").rglob("*")) == before


def masker_that_draws(draw):
    class Drawn:
        def __init__(self, *_):
            pass

        def write_all(self, shots, pointed):
            for shot in shots:
                Image.fromarray(draw(int(shot.photo.stem))).save(shot.found_mask)

        def refined(self, shot, guess):
            return Image.fromarray(WORLD.silhouette(int(shot.photo.stem))).convert("L")

    return Drawn


def test_the_hull_mends_a_cut_mask_and_outlines_the_photos_that_were_not_segmented(tmp_path, monkeypatch):
    def draw(index):
        return WORLD.silhouette(index) & ((index != 5) | (np.arange(WORLD.size[0]) > 0.45 * WORLD.size[0]))

    monkeypatch.setattr(inputs, "Masker", masker_that_draws(draw))
    monkeypatch.setattr(inputs, "MOST_SEGMENTED", 10)
    write_nerfstudio(tmp_path / "scan", WORLD)
    found = overlaps(manager_for(tmp_path / "scan", tmp_path / "run", finds_subject=True), WORLD)
    assert len(found) == 12 and found[5] > 0.99 and found.min() > 0.88


def test_masks_of_different_things_are_given_up(tmp_path, monkeypatch, capsys):
    def draw(index):
        return np.roll(WORLD.silhouette(index), (-1) ** index * WORLD.size[1] // 4, 0)

    monkeypatch.setattr(inputs, "Masker", masker_that_draws(draw))
    write_nerfstudio(tmp_path / "scan", WORLD)
    assert not manager_for(tmp_path / "scan", tmp_path / "run", finds_subject=True).train_views().has_masks
    assert "no one subject" in capsys.readouterr().out and not list((tmp_path / "run").iterdir())


def test_without_the_model_the_run_says_so_and_goes_on_unless_one_was_named(tmp_path, monkeypatch, capsys):
    write_nerfstudio(tmp_path / "scan", WORLD)
    with pytest.raises(AdeleError, match="Cannot load the segmentation model"):
        manager_for(tmp_path / "scan", tmp_path / "named", finds_subject=True, segmentation_model=str(tmp_path))
    monkeypatch.setattr(inputs, "Masker", lambda _, device: masking.Masker(str(tmp_path), device))
    assert not manager_for(tmp_path / "scan", tmp_path / "run", finds_subject=True).train_views().has_masks
    assert "Going on without masks" in capsys.readouterr().out


@pytest.mark.parametrize("options", [{"surroundings": True}, {"masks": "none"}, {}], ids=["asked", "none", "own"])
def test_own_masks_and_the_wish_for_surroundings_win(tmp_path, monkeypatch, options):
    monkeypatch.setattr(inputs, "Masker", None)
    write_nerfstudio(tmp_path / "scan", WORLD)
    if not options:
        WORLD.save(tmp_path / "scan/masks", lambda index: Image.fromarray(WORLD.silhouette(index)))
    views = manager_for(tmp_path / "scan", tmp_path / "run", finds_subject=True, **options).train_views()
    assert views.has_masks == (not options) and not views.masks_are_estimated


@pytest.mark.parametrize(("point", "message"), [(("1.png", 0.5, 0.5), "fits 0"), (("001.png", 80, 60), "from 0 to 1")])
def test_a_bad_point_is_named(tmp_path, point, message):
    write_nerfstudio(tmp_path / "scan", WORLD)
    with pytest.raises(AdeleError, match=message):
        manager_for(tmp_path / "scan", tmp_path / "run", finds_subject=True, subject_at=point)


def test_a_point_follows_a_photo_that_was_posed_without_its_rotation(tmp_path):
    write_nerfstudio(tmp_path, WORLD)
    shot = replace(manager_for(tmp_path).scene.train.shots[0], orientation=6, posed_as_displayed=False)
    assert as_posed((0.9, 0.2), shot) == pytest.approx([0.2, 0.1], abs=2e-3)
