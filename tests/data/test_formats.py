"""Colour spaces, HEIC and raw files.

portrait.heic was encoded with pillow-heif. It is stored at 64x48 in Display P3's (200, 100, 60), with a white top left
quarter, and is displayed turned clockwise.
"""

import shutil
import struct
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageCms
from PIL.TiffImagePlugin import IFDRational

from adele_ns.capture.files import Finder
from adele_ns.capture.layouts.bare import bare_photos
from adele_ns.capture.photos import Exif, read_exif
from adele_ns.errors import AdeleError

from .captures import Rig, assert_lines_up, load, pixel_error, write_llff, write_nerfstudio
from .test_photos import stored_for

HEIC = Path(__file__).with_name("portrait.heic")
TAKEN = Exif("Phone 1", pytest.approx(5.1), 26, datetime(2024, 5, 6, 7, 8, 9))
ORANGE, FROM_P3, FROM_ADOBE = (200, 100, 60), (215, 93, 46), (227, 100, 54)


def exif_of(orientation=1, time="2024:05:06 07:08:09"):
    names, exif = ExifTags.Base, Image.Exif()
    exif.update({names.Model: "Phone 1", names.Orientation: orientation})
    details = {names.FocalLength: IFDRational(51, 10), names.FocalLengthIn35mmFilm: 26, names.DateTimeOriginal: time}
    exif[ExifTags.IFD.Exif] = details
    return exif


def save_dng(path, photo, **details):
    """An RGGB sensor whose primaries are sRGB's, and whose red and blue are weak."""
    levels, neutral = np.asarray(photo) / 255, (0.5, 1, 0.8)
    linear = np.where(levels > 0.04045, ((levels + 0.055) / 1.055) ** 2.4, levels / 12.92) * neutral
    y, x = np.indices(linear.shape[:2])
    from_xyz = np.array([[3.2406, -1.5372, -0.4986], [-0.9689, 1.8758, 0.0415], [0.0557, -0.2040, 1.0570]])
    exif = exif_of(**details)
    exif.update({262: 32803, 271: "Maker", 33421: (2, 2), 33422: b"\0\1\1\2", 50706: b"\1\4\0\0", 50717: 65535})
    exif[50721] = tuple(IFDRational(round(1e4 * value), 10000) for value in (from_xyz.T * neutral).T.ravel())
    exif[50728] = tuple(IFDRational(round(10 * value), 10) for value in neutral)
    Image.fromarray((65535 * linear[y, x, y % 2 + x % 2]).round().astype(np.uint16)).save(
        path, "TIFF", exif=exif.tobytes()
    )


def srgb_profile():
    return ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def p3_profile():
    """sRGB's curve with the colorants of Display P3."""
    profile = bytearray(srgb_profile())
    colorants = (0.51512, 0.24120, -0.00105), (0.29198, 0.69225, 0.04189), (0.15710, 0.06657, 0.78407)
    for tag, xyz in zip((b"rXYZ", b"gXYZ", b"bXYZ"), colorants, strict=True):
        (offset,) = struct.unpack_from(">I", profile, profile.index(tag) + 4)
        struct.pack_into(">3i", profile, offset + 8, *(round(65536 * value) for value in xyz))
    return bytes(profile)


def adobe_exif():
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {ExifTags.IFD.Interop: {ExifTags.Interop.InteropIndex: "R03"}}
    return exif


@pytest.mark.parametrize(
    ("suffix", "colour", "options", "expected", "tolerance"),
    [
        (".jpg", ORANGE, {"icc_profile": p3_profile()}, FROM_P3, 2),
        (".tif", ORANGE, {"icc_profile": p3_profile()}, FROM_P3, 1),
        (".png", (*ORANGE, 200), {"icc_profile": p3_profile()}, FROM_P3, 1),
        (".jpg", ORANGE, {"exif": adobe_exif()}, FROM_ADOBE, 2),
        (".png", ORANGE, {"icc_profile": srgb_profile()}, ORANGE, 0),
        (".png", ORANGE, {"icc_profile": b"damaged"}, ORANGE, 0),
    ],
)
def test_photos_become_srgb(tmp_path, suffix, colour, options, expected, tolerance):
    write_nerfstudio(tmp_path, rig := Rig(names=[f"{index}{suffix}" for index in range(8)]))
    rig.save(tmp_path / "images", lambda _: Image.new("RGBA"[: len(colour)], rig.size, colour), **options)
    rgba = load(tmp_path)[0].train.picture(0)[0]
    assert rgba[40, 60, :3].tolist() == pytest.approx(expected, abs=tolerance)


def write_as(folder, rig, suffix, save):
    write_nerfstudio(folder, rig)
    for index, name in enumerate(rig.names):
        (path := folder / "images" / name).unlink()
        save(path.with_suffix(suffix), index)


def test_a_heic_photo_is_upright_and_in_srgb(tmp_path):
    write_as(tmp_path, Rig(size=(48, 64)), ".HEIC", lambda path, _: shutil.copy(HEIC, path))
    rgb = load(tmp_path)[1].rgba[0, ..., :3]
    assert rgb[16, 36].tolist() == pytest.approx([250] * 3, abs=3)
    assert rgb[16, 12].tolist() == rgb[48, 36].tolist() == pytest.approx(FROM_P3, abs=4)
    assert read_exif(HEIC) == TAKEN


@pytest.mark.parametrize(("orientation", "max_megapixels"), [(1, None), (6, None), (8, 0.01), (5, 0.01)])
def test_raw_photos_line_up_at_full_and_half_size(tmp_path, orientation, max_megapixels):
    rig = Rig(size=(241, 181), intrinsics=(260.0, 260.0, 120.0, 90.0))

    def save(path, index):
        save_dng(path, stored_for(rig.photo(index), orientation), orientation=orientation)

    write_as(tmp_path, rig, ".DNG", save)
    scene, views, _ = load(tmp_path, max_megapixels=max_megapixels)
    assert pixel_error(views, scene.capture.model_to_input, rig, channel=1) < 0.1


def test_raw_photos_have_the_cameras_white_balance_and_one_exposure(tmp_path):
    def save(path, index):
        photo = Image.new("RGB", (120, 90), ORANGE)
        photo.paste((30 * index,) * 3, (0, 0, 30, 30))
        save_dng(path, photo)

    write_as(tmp_path, Rig(), ".dng", save)
    assert load(tmp_path)[1].rgba[:, 60, 80, :3].numpy() == pytest.approx(np.tile(ORANGE, (8, 1)), abs=2)


def test_how_a_photo_was_taken(tmp_path):
    photo = Rig().photo(0)
    save_dng(tmp_path / "a.dng", photo)
    for name in ("a.jpg", "a.png", "a.tif", "a.webp"):
        photo.save(tmp_path / name, exif=exif_of().tobytes())
    assert [read_exif(path) for path in tmp_path.iterdir()] == [TAKEN] * 5
    photo.save(tmp_path / "unset.jpg", exif=exif_of(time="0000:00:00 00:00:00"))
    photo.save(tmp_path / "plain.bmp")
    assert read_exif(tmp_path / "unset.jpg").taken is None
    assert read_exif(tmp_path / "plain.bmp") == Exif(None, None, None, None)


def test_the_raw_file_and_the_jpeg_of_a_shot_are_one_photo(tmp_path):
    photo = Rig().photo(0)
    for folder in ("RAW", "JPG"):
        (tmp_path / folder).mkdir()
    for name in ("1.DNG", "RAW/2.dng", "RAW/3.dng", "4.dng"):
        save_dng(tmp_path / name, photo)
    for name, day in (("1.JPG", 6), ("JPG/2.jpg", 6), ("JPG/3.jpg", 7)):
        photo.crop((2, 2, 118, 88)).save(tmp_path / name, exif=exif_of(time=f"2024:05:0{day} 07:08:09"))
    shutil.copy(HEIC, tmp_path / "1.HEIC")
    found = [path.relative_to(tmp_path).as_posix() for path in bare_photos(Finder(tmp_path))]
    assert found == ["1.JPG", "4.dng", "JPG/2.jpg", "JPG/3.jpg", "RAW/3.dng"]


def test_raw_files_beside_posed_photos_change_nothing(tmp_path):
    write_llff(tmp_path, rig := Rig())
    for name in rig.names:
        (tmp_path / "images_2" / name).with_suffix(".CR3").touch()
    log = assert_lines_up(tmp_path, rig)[2]
    assert "no pose" not in log and "Passed over 8 other picture files" in log


@pytest.mark.parametrize("share", [0, 0.5, 0.97])
@pytest.mark.parametrize("suffix", [".heic", ".dng"])
def test_a_truncated_file_is_named(tmp_path, suffix, share):
    def save(path, index):
        shutil.copy(HEIC, path) if suffix == ".heic" else save_dng(path, rig.photo(index))
        if index == 3:
            path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])

    write_as(tmp_path, rig := Rig(size=(48, 64)), suffix, save)
    with pytest.raises(AdeleError, match=f"Cannot read .*003{suffix}"):
        load(tmp_path)
