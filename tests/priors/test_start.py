from dataclasses import replace

import pytest
import torch

from adele_ns.errors import AdeleError
from adele_ns.geometry.depths import Depths
from adele_ns.geometry.region import box_distance, voxel_values
from adele_ns.geometry.views import Views
from adele_ns.kernels.raster import rasterise
from adele_ns.priors import stereo
from adele_ns.priors.fusion import fuse, out_of_sight
from adele_ns.priors.hull import needed_by_silhouettes
from adele_ns.priors.region import find_region
from adele_ns.priors.stereo import DepthMaps, estimate_depths
from adele_ns.priors.voxels import voxel_centres

ORIGIN, EXTENT = torch.zeros(3), torch.full((3,), 0.8)
IN_THE_DENT, IN_THE_SOLID, OUTSIDE = [0, 0, 0.33], [0, 0, -0.1], [0.6, 0.6, 0]


@pytest.fixture(scope="module", params=[True, False], ids=["masks", "no masks"])
def views(request, shapes):
    return shapes.views(shapes.cup, count=32, masks=request.param)


@pytest.fixture(scope="module")
def maps(views):
    return estimate_depths(
        views, ORIGIN, EXTENT if views.has_masks else None, 100_000, torch.Generator().manual_seed(0)
    )


def test_stereo_finds_most_depths_within_a_pixel(shapes, maps):
    true = rasterise(shapes.mesh(shapes.cup), maps.cameras)[1]
    close = (maps.maps - true).abs() < 3 / (1.8 * 96)
    assert close.sum() / true.isfinite().sum() > 0.6


def test_fusion_empties_a_dent_that_no_silhouette_shows(views, maps):
    centres, side = voxel_centres(EXTENT, 48**3)
    solid, seen_through, *_ = fuse(views, maps, centres, side)
    places = torch.tensor([IN_THE_DENT, IN_THE_SOLID, OUTSIDE])
    assert voxel_values(torch.from_numpy(solid), EXTENT, places).tolist() == [False, True, False]
    assert voxel_values(seen_through, EXTENT, places[:2]).tolist() == [True, False]


def test_the_shadow_behind_a_subject_seen_from_one_side_is_not_solid(shapes):
    cameras = shapes.cameras(200, size=96)
    cameras = cameras[cameras.eyes[:, 2] > 2.6]
    depths = rasterise(shapes.mesh(lambda points: shapes.ball(points, 0.4)), cameras)[1].nan_to_num(posinf=9)
    nowhere, extent = torch.zeros_like(depths, dtype=torch.bool), torch.tensor([0.6, 0.6, 1])
    views = Views(cameras, torch.empty(0), nowhere, has_masks=False)
    solid, *_ = fuse(views, DepthMaps.given(Depths(cameras, depths)), *voxel_centres(extent, 64**3))
    places = torch.tensor([[0, 0, 0.35], [0, 0, 0], [0, 0, -0.6]])
    assert voxel_values(torch.from_numpy(solid), extent, places).tolist() == [True, True, False]


def test_the_inside_of_a_shell_that_is_open_below_is_out_of_sight_from_above(shapes):
    cameras = shapes.cameras(40, size=48)
    cameras, points = cameras[cameras.eyes[:, 2] > 0.5], voxel_centres(EXTENT, 64**3)[0].flatten(1)
    dome = points[:, ((points.norm(dim=0) - 0.45).abs() < 0.06) & (points[2] > -0.2)]
    maps = DepthMaps.given(Depths(cameras, torch.zeros(len(cameras), 48, 48)))
    assert out_of_sight(maps, dome, torch.tensor([[0, 0, 0.1], [0, 0, 0.6]]).T).tolist() == [True, False]


def test_sparse_points_lead_stereo_to_the_surface(shapes, views, monkeypatch):
    monkeypatch.setattr(stereo, "ROUNDS", 0)  # so that only first guesses count
    points = shapes.mesh(shapes.cup).vertices
    found = [
        estimate_depths(replace(views, points=each), ORIGIN, EXTENT, 100_000, torch.Generator().manual_seed(0))
        for each in (None, points)
    ]
    assert found[1].maps.count_nonzero() > 3 * found[0].maps.count_nonzero()


def test_a_scenes_region_is_a_cube_of_one_and_a_half_camera_distances(shapes):
    views = shapes.views(shapes.ball, size=32, masks=False)
    depths = Depths(views.cameras, rasterise(shapes.mesh(shapes.ball), views.cameras)[1].nan_to_num(posinf=0))
    region = find_region(views, depths, scene=True)
    assert region.centre.norm() < 0.25
    assert region.half_sides.tolist() == pytest.approx([1.5 * 3 / 2] * 3, rel=0.03)


def exact_maps(shapes, distance, cameras, background=0):
    depths = rasterise(shapes.mesh(distance, 0.02), cameras)[1].nan_to_num(posinf=background)
    return DepthMaps.given(Depths(cameras, depths))


def solid_at(fused, *places):
    return voxel_values(torch.from_numpy(fused.solid), EXTENT, torch.tensor(places)).tolist()


def test_a_scrap_at_the_regions_wall_goes_but_a_second_object_stays(shapes):
    second, scrap = [0.55, 0, 0.0], [0, 0.75, 0.0]

    def things(points):
        return shapes.ball(points, 0.35).minimum(torch.cdist(points, torch.tensor([second, scrap])).amin(1) - 0.12)

    maps = exact_maps(shapes, things, shapes.cameras(24, size=96), background=9)
    fused = fuse(Views(maps.cameras, torch.empty(0), maps.plain, False), maps, *voxel_centres(EXTENT, 48**3))
    assert solid_at(fused, second, scrap) == [True, False] and fused.dropped >= 1


def test_a_tiny_plain_companion_that_the_masks_show_stays(shapes):
    companion = [0.68, 0, 0.0]
    views = shapes.views(lambda at: shapes.ball(at).minimum(shapes.ball(at - torch.tensor(companion), 0.055)), size=240)
    fused = fuse(views, exact_maps(shapes, shapes.ball, views.cameras.shrunk(4)), *voxel_centres(EXTENT, 100**3))
    assert solid_at(fused, companion) == [True]
    assert voxel_values(fused.shown, EXTENT, torch.tensor([companion]) + 0.055 * torch.eye(3)).all()


def test_a_thin_part_survives_the_masks_that_lack_it(shapes):
    def rod(points):
        return torch.hypot(points[:, 1], points[:, 2]).sub(0.04).maximum((points[:, 0] - 0.5).abs() - 0.25)

    views = shapes.views(lambda points: shapes.ball(points, 0.4).minimum(rod(points)), count=32)
    views.rgba[[3, 8]] = shapes.views(lambda points: shapes.ball(points, 0.4), count=32).rgba[[3, 8]]
    maps = exact_maps(shapes, lambda points: shapes.ball(points, 0.4), views.cameras)
    assert solid_at(fuse(views, maps, *voxel_centres(EXTENT, 64**3)), [0.65, 0, 0], [0.65, 0.2, 0]) == [True, False]


def test_the_region_fits_a_subject_far_from_the_origin_and_of_any_size(shapes, views):
    shift = torch.tensor([300.0, -80, 40])
    region = find_region(replace(views, cameras=replace(views.cameras, eyes=views.cameras.eyes * 50 + shift)))
    vertices = shapes.mesh(shapes.cup).vertices * 50 + shift
    assert box_distance(region.to_local(vertices), region.extent).max() < 0
    assert region.scale < 1.4 * 0.6 * 50


def test_cameras_that_look_away_from_each_other_are_refused(views):
    outward = replace(views.cameras, rotations=views.cameras.rotations * torch.tensor([1, -1, -1]))
    with pytest.raises(AdeleError, match="share no view"):
        find_region(replace(views, cameras=outward))


def test_silhouettes_claim_a_carved_part_but_not_a_hollow(shapes):
    def rod(points):
        return torch.hypot(points[:, 1], points[:, 2]).sub(0.05).maximum((points[:, 0] - 0.5).abs() - 0.25)

    views = shapes.views(lambda points: shapes.ball(points, 0.4).minimum(rod(points)))
    points = voxel_centres(EXTENT, 64**3)[0].flatten(1)
    solid, carved = points[:, shapes.ball(points.T, 0.4) < 0], torch.tensor([[0.65, 0, 0], [0, 0, 0.3]]).T
    assert needed_by_silhouettes(views, solid, carved, 2).tolist() == [True, False]
