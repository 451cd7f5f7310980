import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from .captures import TURN, Rig, assert_lines_up, load, pixel_error, write_idr, write_nerfstudio


def exif(orientation):
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation] = orientation
    return tags


def stored_for(image, orientation):
    """The pixels that a viewer shows as `image` when they carry this orientation."""
    tagged = image.copy()
    tagged.getexif()[ExifTags.Base.Orientation] = {6: 8, 8: 6}.get(orientation, orientation)
    return Image.fromarray(np.asarray(ImageOps.exif_transpose(tagged)))


def test_photos_that_need_no_resampling_are_untouched(tmp_path):
    rig = Rig(intrinsics=(130.0, 133.0, 57.3, 48.1))
    write_nerfstudio(tmp_path, rig)
    noise = np.random.default_rng(0).integers(256, size=(90, 120, 4), dtype=np.uint8)
    rig.save(tmp_path / "images", lambda index: Image.fromarray(noise))
    assert (load(tmp_path)[1].rgba.numpy() == noise).all()


@pytest.mark.parametrize(
    ("suffix", "convert"),
    [
        (".png", lambda photo: photo.convert("L")),
        (".png", lambda photo: photo.convert("L").convert("P")),
        (".png", lambda photo: photo.convert("RGBA")),
        (".png", lambda photo: Image.fromarray(np.asarray(photo.convert("L")).astype(np.uint16) * 257)),
        (".TIF", lambda photo: Image.fromarray(np.asarray(photo.convert("L")).astype(np.uint16) * 257)),
    ],
    ids=["grey", "palette", "opaque alpha", "16-bit", "16-bit TIFF"],
)
def test_kinds_of_photo_give_the_same_views(tmp_path, suffix, convert):
    write_nerfstudio(tmp_path / "clean", Rig())
    rig = Rig(names=[f"{index}{suffix}" for index in range(8)])
    write_nerfstudio(tmp_path / "other", rig)
    rig.save(tmp_path / "other/images", lambda index: convert(rig.photo(index)))
    views = load(tmp_path / "other")[1]
    assert views.rgba.equal(load(tmp_path / "clean")[1].rgba)
    assert not views.has_masks


def test_a_large_jpeg_of_odd_size_shrinks_without_a_shift(tmp_path):
    rig = Rig(size=(803, 601), intrinsics=(870.0, 870.0, 400.0, 303.0), names=[f"{index}.JPG" for index in range(8)])
    write_nerfstudio(tmp_path, rig)
    rig.save(tmp_path / "images", quality=100)
    _, _, log = assert_lines_up(tmp_path, rig, max_megapixels=0.02)
    assert "Resolution: 163x122, shrunk from 803x601" in log


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif"])
@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_poses_that_describe_photos_as_displayed(tmp_path, orientation, suffix):
    rig = Rig(names=[f"{index}{suffix}" for index in range(8)])
    write_nerfstudio(tmp_path, rig)
    options = {"quality": 100} if suffix == ".jpg" else {}
    rig.save(tmp_path / "images", lambda i: stored_for(rig.photo(i), orientation), exif=exif(orientation), **options)
    assert_lines_up(tmp_path, rig, 0.1)


def test_the_principal_point_tells_the_rotation_where_no_size_is_stated(tmp_path):
    rig = Rig(names=[f"{index:06}.png" for index in range(8)])
    write_idr(tmp_path, rig)
    rig.save(tmp_path / "image", lambda index: stored_for(rig.photo(index), 6), exif=exif(6))
    assert_lines_up(tmp_path, rig)


def test_a_half_turn_needs_the_option(tmp_path):
    write_nerfstudio(tmp_path, rig := Rig())
    rig.save(tmp_path / "images", lambda index: stored_for(rig.photo(index), 3), exif=exif(3))
    assert "as they are stored" in load(tmp_path)[2]
    assert_lines_up(tmp_path, rig, exif_rotation="apply")


class SidewaysRig(Rig):
    """A phone held upright, whose photos must be turned clockwise to be displayed."""

    def pose(self, index):
        right, down, forward, eye = super().pose(index).T
        return np.column_stack([down, -right, forward, eye])


def test_poses_that_describe_photos_as_stored_with_masks_drawn_as_displayed(tmp_path):
    write_nerfstudio(tmp_path, rig := SidewaysRig())
    rig.save(tmp_path / "images", exif=exif(6))
    rig.save(tmp_path / "masks", lambda index: rig.silhouette(index).rotate(-90, expand=True))
    scene, views, _ = assert_lines_up(tmp_path, rig)
    frame = scene.capture.model_to_input
    assert pixel_error(views, frame, rig, channel=3) < 0.2
    assert frame[:3, 2] / np.linalg.norm(frame[:3, 2]) == pytest.approx(TURN[:, 2], abs=1e-6)


def test_what_lies_under_transparency_does_not_bleed_when_resampling(tmp_path):
    write_nerfstudio(tmp_path, rig := Rig(distortion=(-0.3, 0.0, 0.0, 0.0)))

    def grey_on_hidden_red(index):
        inside = np.asarray(rig.silhouette(index))[..., None] > 0
        return Image.fromarray(np.where(inside, (128, 128, 128, 255), (255, 0, 0, 0)).astype(np.uint8))

    rig.save(tmp_path / "images", grey_on_hidden_red)
    rgba = load(tmp_path, max_megapixels=0.005)[1].rgba.int()
    assert (rgba[rgba[..., 3] > 64][:, :3] - 128).abs().float().mean() < 4
    assert rgba[..., 0].equal(rgba[..., 1])
