import numpy as np
import pytest
from nerfstudio.data.dataparsers.nerfstudio_dataparser import NerfstudioDataParserConfig
from PIL import ExifTags, Image

from adele_ns.capture.frame import points_in_input
from adele_ns.errors import AdeleError

from ..data.captures import edit_json, write_nerfstudio
from .world import World, manager_for, signed_distance, write_with_depth

WORLD = World()


def assert_on_the_surface(manager, world=WORLD, median=0.005, views=12):
    depths = manager.starting_depths(wanted=True)
    errors = world.errors(depths, manager)
    assert len(depths.maps) == views and len(errors) > 1500 * views
    assert np.median(errors) < median
    return depths


@pytest.mark.parametrize(
    ("meta", "options"),
    [
        ({"depth_unit_scale_factor": 0.01}, {}),
        ({"applied_scale": 10}, {}),
        (
            {"applied_scale": 2},
            {"dataparser": NerfstudioDataParserConfig(depth_unit_scale_factor=0.005, eval_mode="all")},
        ),
    ],
)
def test_the_stated_unit_is_taken_exactly(tmp_path, capsys, meta, options):
    write_with_depth(tmp_path, WORLD, **meta)
    assert_on_the_surface(manager_for(tmp_path, **options), median=1e-4)
    assert capsys.readouterr().out.strip().endswith("Starting depth: the capture's depth maps, in 12 views")


def test_metres_in_npy_files_with_holes(tmp_path, capsys):
    def metres(index):
        depth = WORLD.depth(index, 2)
        return np.where(depth > 0, depth, [np.nan, np.inf, -1][index % 3])[..., None]

    write_with_depth(tmp_path, WORLD, ".npy", metres)
    assert_on_the_surface(manager_for(tmp_path), median=1e-4)
    assert "multiplied by 1000." in capsys.readouterr().out


@pytest.mark.parametrize(("scale", "stride"), [(0.37, 2 / 3), (5200, 0.1)])
def test_noisy_depth_of_an_unknown_scale(tmp_path, scale, stride):
    world, random = World(stride=stride), np.random.default_rng(0)

    def noisy(index):
        depth = scale * world.depth(index, 2) * random.normal(1, 0.005, (45, 60))
        return depth * np.where(random.random(depth.shape) < 0.1, random.uniform(0.5, 2, depth.shape), 1)

    write_with_depth(tmp_path, world, ".npy", noisy)
    assert_on_the_surface(manager_for(tmp_path), world, median=0.015)


def test_a_lens_is_undone(tmp_path):
    world = World(intrinsics=(130.0, 136.0, 64.5, 41.0), distortion=(-0.4, 0.1, 0.02, -0.03))
    write_with_depth(tmp_path, world, make=lambda index: world.depth(index) * 100, applied_scale=10)
    assert_on_the_surface(manager_for(tmp_path), world, median=0.004)


def test_depth_that_is_stored_sideways_like_its_photo(tmp_path):
    write_with_depth(tmp_path, WORLD, make=lambda index: np.rot90(WORLD.depth(index, 2)) * 100, applied_scale=10)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    WORLD.save(tmp_path / "images", lambda index: WORLD.photo(index).rotate(90, expand=True), exif=exif)
    assert_on_the_surface(manager_for(tmp_path), median=1e-4)


def test_ignored_pixels_and_frames_without_depth_are_left_out(tmp_path):
    write_with_depth(tmp_path, WORLD, applied_scale=10)
    (tmp_path / "depth/0.png").unlink()
    edit_json(tmp_path / "transforms.json", lambda meta: meta["frames"][5].pop("depth_file_path"))
    mask = Image.new("L", WORLD.size, 255)
    mask.paste(0, (0, 60, 20, 90))
    WORLD.save(tmp_path / "masks", lambda index: mask)
    maps = assert_on_the_surface(manager_for(tmp_path), views=10).maps
    assert not maps[:, 30:, :10].any() and maps[:, 30:, 10:].all()


def test_depth_is_used_only_if_it_is_wanted_or_named(tmp_path):
    write_with_depth(tmp_path, WORLD)
    assert manager_for(tmp_path).starting_depths(wanted=False) is None
    assert manager_for(tmp_path, depth="photos").starting_depths(wanted=True) is None
    assert manager_for(tmp_path, depth="capture").starting_depths(wanted=False).maps.any()


@pytest.mark.parametrize(
    ("suffix", "make", "message"),
    [
        (".npy", lambda index: 1 / (WORLD.depth(index, 2) + 1) ** 2, "At no scale"),
        (".npy", lambda index: np.random.default_rng(index).random((45, 60)), "At no scale"),
        (".npy", lambda index: np.ones((45, 60, 3)), "one value for each pixel"),
        (".png", lambda index: np.zeros((45, 60)), "At no scale"),
        (".png", lambda index: np.ones((60, 60)), "not the shape of its photo"),
    ],
)
def test_useless_maps_are_passed_over_unless_they_were_named(tmp_path, capsys, suffix, make, message):
    write_with_depth(tmp_path, WORLD, suffix, make)
    assert manager_for(tmp_path).starting_depths(wanted=True) is None
    assert message in (log := capsys.readouterr().out) and "Starting depth: stereo" in log
    with pytest.raises(AdeleError, match=message):
        manager_for(tmp_path, depth="capture").starting_depths(wanted=True)


def test_a_capture_without_depth(tmp_path):
    write_nerfstudio(tmp_path, WORLD)
    assert manager_for(tmp_path).starting_depths(wanted=True) is None
    with pytest.raises(AdeleError, match="depth_file_path"):
        manager_for(tmp_path, depth="capture").starting_depths(wanted=True)


@pytest.mark.parametrize(("depth", "scale"), [("auto", 10), ("capture", 0.01)])
def test_maps_with_one_pixel_for_each_point_are_hints_for_stereo(tmp_path, capsys, depth, scale):
    world = World(distortion=(-0.4, 0.1, 0.02, -0.03))

    def dots(index):
        return 100 * world.depth(index) * (np.random.default_rng(index).random((90, 120)) < 0.05)

    write_with_depth(tmp_path, world, make=dots, applied_scale=scale)
    manager = manager_for(tmp_path, depth=depth)
    assert manager.starting_depths(wanted=True) is None
    assert "only hints for stereo" in capsys.readouterr().out
    points = points_in_input(manager.train_views().points, manager.model_to_input.numpy())
    assert len(points) > 2000 and np.median(np.abs(signed_distance(world.local(points)))) < 0.005


def test_dense_depth_of_a_small_subject_is_not_sparse(tmp_path):
    def ball(index):
        depth = WORLD.depth(index)
        return 100 * depth * (WORLD.trace(WORLD.pose(index), WORLD.matrix, WORLD.size)[1][..., 2] > 0.6)

    write_with_depth(tmp_path, WORLD, make=ball, applied_scale=10)
    assert 0 < (manager_for(tmp_path).starting_depths(wanted=True).maps > 0).float().mean() < 0.05


def test_sparse_maps_that_fit_no_poses_are_reported_and_not_used(tmp_path, capsys):
    def dots(index):
        random = np.random.default_rng(index)
        return np.exp(random.uniform(0, 9, (90, 120))) * (random.random((90, 120)) < 0.05)

    write_with_depth(tmp_path, WORLD, make=dots)
    assert manager_for(tmp_path).train_views().points is None
    assert "give no sparse points. At no scale" in capsys.readouterr().out
