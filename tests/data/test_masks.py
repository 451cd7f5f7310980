import numpy as np
import pytest
from PIL import Image, ImageOps

from adele_ns.errors import AdeleError

from . import captures
from .captures import COUNT, Rig, edit_json, load, write_colmap, write_nerfstudio

RIG = Rig()
SILHOUETTES = np.stack([RIG.silhouette(index) for index in range(COUNT)])
Y, X = np.mgrid[:90, :120]


def write_with_mask_paths(folder, draw, suffix=".png"):
    write_nerfstudio(folder, RIG)
    RIG.save(folder / "m", draw, [f"{index}{suffix}" for index in range(COUNT)])
    edit_json(
        folder / "transforms.json",
        lambda meta: [frame.update(mask_path=f"m/{index}.png") for index, frame in enumerate(meta["frames"])],
    )


def coloured(mask, off, on):
    return Image.fromarray(np.where(np.asarray(mask)[..., None] > 0, on, off).astype(np.uint8))


def assert_silhouettes(folder, tolerance=0, **options):
    _, views, log = load(folder, **options)
    assert views.has_masks
    assert views.usable.all()
    assert np.abs(views.rgba[..., 3].numpy().astype(int) - SILHOUETTES).mean() <= tolerance
    assert "silhouettes" in log


@pytest.mark.parametrize(
    ("suffix", "convert", "tolerance"),
    [
        pytest.param(".png", lambda mask: mask, 0, id="grey"),
        pytest.param(".png", lambda mask: mask.convert("1"), 0, id="bilevel"),
        pytest.param(".PNG", lambda mask: mask.convert("RGB"), 0, id="RGB"),
        pytest.param(".png", lambda mask: mask.convert("RGBA"), 0, id="opaque RGBA"),
        pytest.param(".png", lambda mask: coloured(mask, (0, 0, 0), (128, 0, 0)).quantize(2), 0, id="palette"),
        pytest.param(".png", lambda mask: coloured(mask, (68, 1, 84), (253, 231, 36)), 0, id="colour map"),
        pytest.param(".png", lambda mask: coloured(mask, (0, 0, 0, 0), (0, 0, 0, 255)), 0, id="cut-out"),
        pytest.param(".png", lambda mask: mask.point(lambda value: value // 255), 0, id="0 and 1"),
        pytest.param(".png", lambda mask: Image.fromarray(np.asarray(mask).astype(np.uint16) * 257), 0, id="16-bit"),
        pytest.param(".jpg", lambda mask: mask, 0.01, id="JPEG"),
        pytest.param(".png", lambda mask: mask.resize((360, 270), Image.Resampling.NEAREST), 1, id="larger"),
        pytest.param(".png", lambda mask: mask.reduce(2), 2, id="smaller"),
    ],
)
def test_silhouettes_as_people_save_them(tmp_path, suffix, convert, tolerance):
    write_with_mask_paths(tmp_path, lambda index: convert(RIG.silhouette(index)), suffix)
    assert_silhouettes(tmp_path, tolerance)


@pytest.mark.parametrize(
    ("write", "folder", "name"),
    [
        (write_colmap, "masks", "{:03}.png.png"),
        (write_colmap, "Mask", "{:03}_mask.bmp"),
        (write_nerfstudio, "masks", "{:03}.png"),
        (captures.write_idr, "mask", "{:03}.png"),
        (captures.write_blender, "train_mask", "{:03}.png"),
        (captures.write_llff, "masks", "{:03}.png"),
    ],
)
def test_folders_of_masks_are_found(tmp_path, write, folder, name):
    write(tmp_path, RIG)
    RIG.save(tmp_path / folder, RIG.silhouette, [name.format(index) for index in range(COUNT)])
    assert_silhouettes(tmp_path)


def test_sdfstudios_foreground_masks(tmp_path):
    captures.write_sdfstudio(tmp_path, RIG)
    RIG.save(tmp_path / "m", RIG.silhouette)
    edit_json(
        tmp_path / "meta_data.json",
        lambda meta: [frame.update(foreground_mask="m/" + frame["rgb_path"]) for frame in meta["frames"]],
    )
    assert_silhouettes(tmp_path)


def passer_by(index):
    return (abs(X - 15 * index) > 12) | (Y < 20)


HIDING = {
    "passer-by": passer_by,
    "blots near the centre": lambda index: np.hypot(X - 45 - index * 37 % 31, Y - 30 - index * 11 % 29) > 10,
    "vignette": lambda index: np.hypot(X - 60, Y - 45) < 45,
    "vignette and a hand": lambda index: (np.hypot(X - 60, Y - 45) < 45) & (np.hypot(X - 15 * index, Y - 80) > 14),
    "crop": lambda index: (abs(X - 60) < 35) & (abs(Y - 45) < 30),
    "sky": lambda index: 25 + 2 * index < Y,
}


@pytest.mark.parametrize("kind", HIDING)
def test_masks_that_hide_things_are_not_silhouettes(tmp_path, kind):
    write_with_mask_paths(tmp_path, lambda index: Image.fromarray(HIDING[kind](index)))
    _, views, log = load(tmp_path)
    assert not views.has_masks
    assert (views.rgba[..., 3] == 255).all()
    assert np.array_equal(views.usable, [HIDING[kind](index) for index in range(COUNT)])
    assert "pixels to ignore" in log


def test_alpha_gives_the_silhouette_while_files_hide_pixels(tmp_path):
    write_with_mask_paths(tmp_path, lambda index: Image.fromarray(passer_by(index)))
    RIG.save(tmp_path / "images", lambda index: Image.merge("RGBA", [*RIG.photo(index).split(), RIG.silhouette(index)]))
    views = load(tmp_path)[1]
    assert views.has_masks
    assert np.array_equal(views.rgba[..., 3], SILHOUETTES)
    assert np.array_equal(views.usable[3], passer_by(3))


def test_the_meaning_can_be_overridden(tmp_path):
    write_with_mask_paths(tmp_path, RIG.silhouette)
    ignored, unmasked = load(tmp_path, masks="ignore")[1], load(tmp_path, masks="none")[1]
    assert not ignored.has_masks and np.array_equal(ignored.usable, SILHOUETTES > 0)
    assert not unmasked.has_masks and unmasked.usable.all() and (unmasked.rgba[..., 3] == 255).all()
    write_with_mask_paths(tmp_path, lambda index: Image.fromarray(passer_by(index)))
    assert load(tmp_path, masks="silhouette")[1].has_masks


def test_masks_that_are_black_on_the_subject_are_not_guessed_at(tmp_path):
    write_with_mask_paths(tmp_path, lambda index: ImageOps.invert(RIG.silhouette(index)))
    with pytest.raises(AdeleError, match=r"0\.png.*'inverted'"):
        load(tmp_path)
    assert_silhouettes(tmp_path, masks="inverted")


def test_photos_with_a_missing_or_blank_silhouette_are_skipped(tmp_path):
    write_colmap(tmp_path, RIG)
    RIG.save(tmp_path / "masks", RIG.silhouette)
    (tmp_path / "masks/002.png").unlink()
    Image.new("L", RIG.size).save(tmp_path / "masks/005.png")
    _, views, log = captures.assert_lines_up(tmp_path, RIG)
    assert np.array_equal(views.rgba[..., 3], np.delete(SILHOUETTES, [2, 5], 0))
    assert "Skipped 2 photos" in log


def test_masks_that_match_no_photo_are_reported(tmp_path):
    write_colmap(tmp_path, RIG)
    RIG.save(tmp_path / "masks", RIG.silhouette, [f"other{index}.png" for index in range(COUNT)])
    assert "no mask there could be matched" in load(tmp_path)[2]
