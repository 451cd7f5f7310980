"""The Model and the Field, loaded by nerfstudio's own loader."""

from dataclasses import replace

import pytest
import torch
from nerfstudio.cameras.cameras import CameraType
from nerfstudio.cameras.rays import Frustums, RaySamples
from nerfstudio.data.scene_box import OrientedBox
from nerfstudio.field_components.field_heads import FieldHeadNames
from nerfstudio.model_components.renderers import background_color_override_context
from nerfstudio.utils.eval_utils import eval_setup

from adele_ns.viewing.frame import OUTPUTS


@pytest.fixture(scope="module")
def pipeline(trained):
    return eval_setup(trained / "config.yml")[1]


@pytest.fixture
def camera(pipeline):
    return pipeline.datamanager.eval_dataset.cameras[:1]


def agreement(a, b):
    return float((a & b).sum() / (a | b).sum())


def test_outputs_are_pictures_and_match_the_cores_render(pipeline, camera):
    outputs = pipeline.model.get_outputs_for_camera(camera)
    assert tuple(outputs) == OUTPUTS
    for name, image in outputs.items():
        assert image.shape == (96, 128, 1 if name in ("depth", "accumulation") else 3)
        assert image.min() >= 0 and image.std() > 0.01 and (name == "depth" or image.max() <= 1)
    core = pipeline.model.reconstruction.render(pipeline.datamanager.eval_views().cameras[:1], samples=2)
    assert (outputs["rgb"] - core).abs().mean() < 1e-3
    assert (outputs["rgb"] - outputs["volumetric"]).abs().mean() < 0.05
    assert (outputs["wireframe"] <= outputs["clay"]).all() and outputs["wireframe"].mean() < outputs["clay"].mean()


def test_batches_of_rays_match_the_photos(pipeline):
    assert 0 < pipeline.get_eval_loss_dict(step=0)[1]["colour"] < 0.03


def test_ray_casting_agrees_with_rasterising(pipeline, camera):
    snapshot = pipeline.model.snapshot()
    drawn, cast = snapshot.look(camera), snapshot.cast(camera.generate_rays(0, keep_shape=True))
    assert agreement(drawn.faces >= 0, cast.faces >= 0) > 0.999
    assert (drawn.faces == cast.faces).float().mean() > 0.999
    assert (drawn.distances - cast.distances).abs().nanmedian() < 1e-5


@pytest.mark.parametrize("lens", ["distorted", "fisheye", "equirectangular"])
def test_other_lenses_show_the_surface_where_their_rays_meet_it(pipeline, camera, lens):
    changes = {
        "distorted": {"distortion_params": torch.tensor([[2.0, 0, 0, 0, 0.1, 0]])},
        "fisheye": {"camera_type": CameraType.FISHEYE, "fx": 50.0, "fy": 50.0, "cx": 20.0},
        "equirectangular": {"camera_type": CameraType.EQUIRECTANGULAR, "fx": 64.0, "fy": 96.0},
    }
    camera = replace(camera, **changes[lens])
    outputs, rays = pipeline.model.get_outputs_for_camera(camera), camera.generate_rays(0, keep_shape=True)
    volume = pipeline.model.reconstruction.render_rays(rays.origins.flatten(0, 1), rays.directions.flatten(0, 1))
    assert agreement(outputs["accumulation"].flatten() > 0.4, volume["accumulation"].flatten() > 0.5) > 0.8
    covered = outputs["accumulation"][..., 0] == 1
    points = (rays.origins + outputs["depth"] * rays.directions)[covered]
    distances = ask_field(pipeline, points, rays.directions[covered])[FieldHeadNames.SDF]
    assert distances.abs().median() < 0.2 * pipeline.model.reconstruction.pixel_width


def test_a_crop_keeps_only_what_is_inside(pipeline, camera):
    region = pipeline.model.reconstruction.region
    box = OrientedBox(region.axes, region.centre + region.axes[:, 0] * region.half_sides[0], 2 * region.half_sides)
    with background_color_override_context(torch.tensor([1.0, 0, 0])):
        outputs = pipeline.model.get_outputs_for_camera(camera, box)
    rays, covered = camera.generate_rays(0, keep_shape=True), outputs["accumulation"][..., 0] == 1
    assert covered.any() and outputs["rgb"][0, 0].tolist() == [1, 0, 0]
    assert region.to_local((rays.origins + outputs["depth"] * rays.directions)[covered])[:, 0].min() > -1e-4


def ask_field(pipeline, points, directions):
    zeros = torch.zeros(len(points), 1)
    return pipeline.model.field(RaySamples(Frustums(points, directions, zeros, zeros, zeros)))


def test_the_field_speaks_in_the_model_frame(pipeline):
    reconstruction = pipeline.model.reconstruction
    points, normals = reconstruction.mesh().vertices[::20], reconstruction.mesh().vertex_normals()[::20]
    step = 2 * reconstruction.pixel_width
    inside, on, outside = (ask_field(pipeline, points + side * step * normals, -normals) for side in (-1, 0, 1))
    assert outside[FieldHeadNames.SDF].median().item() == pytest.approx(step, rel=0.5)
    assert inside[FieldHeadNames.DENSITY].median() > 3 * outside[FieldHeadNames.DENSITY].median()
    assert (on[FieldHeadNames.NORMALS] * normals).sum(-1).median() > 0.9
    colours = reconstruction.shade(points, on[FieldHeadNames.NORMALS], -normals)
    assert torch.allclose(on[FieldHeadNames.RGB], colours, atol=1e-3)
