from functools import partial

import numpy as np
import pytest
import torch
from nerfstudio.data.dataparsers.blender_dataparser import BlenderDataParserConfig
from nerfstudio.data.dataparsers.colmap_dataparser import ColmapDataParserConfig
from nerfstudio.data.dataparsers.instant_ngp_dataparser import InstantNGPDataParserConfig
from nerfstudio.data.dataparsers.nerfstudio_dataparser import NerfstudioDataParserConfig
from nerfstudio.data.dataparsers.sdfstudio_dataparser import SDFStudioDataParserConfig

from adele_ns.data.datamanager import AdeleDataManagerConfig
from adele_ns.data.dataparser import AdeleDataParserConfig
from adele_ns.errors import AdeleError

from . import captures
from .captures import UNIT, Rig, centroids, pixel_error, write_colmap, write_nerfstudio

DISTORTED = Rig(intrinsics=(130.0, 136.0, 64.5, 41.0), distortion=(-0.6, 0.3, 0.02, -0.03))
FISHEYE = Rig(distortion=(-0.3, 0.2, 0.1, 0.1), fisheye=True)
write_processed_colmap = partial(write_colmap, model="colmap/sparse/0")


def manager_for(folder, parser=None, **options):
    return AdeleDataManagerConfig(data=folder, dataparser=parser or AdeleDataParserConfig(), **options).setup()


def dot_in_model(model_to_input, rig):
    return torch.from_numpy(np.linalg.solve(model_to_input, [*rig.dot, 1])[:3]).float()


def angle_to_dot(camera, image, dot):
    """Between the dot and the host's ray through its image."""
    ray = camera.generate_rays(0, coords=centroids(image[None, ..., 0]).flip(-1).float())
    towards = torch.nn.functional.normalize(dot - ray.origins, dim=-1)
    return float((towards - ray.directions).norm())


@pytest.mark.parametrize(
    ("write", "rig", "parser"),
    [
        (captures.write_processed, DISTORTED, NerfstudioDataParserConfig(scale_factor=0.7, load_3D_points=True)),
        (captures.write_legacy, FISHEYE, NerfstudioDataParserConfig(load_3D_points=True)),
        (captures.write_instant_ngp, Rig(), InstantNGPDataParserConfig(train_split_fraction=0.7)),
        (captures.write_blender, Rig(), BlenderDataParserConfig(scale_factor=0.1)),
        (write_processed_colmap, Rig(), ColmapDataParserConfig(downscale_factor=2)),
        (captures.write_sdfstudio, Rig(), SDFStudioDataParserConfig()),
        (captures.write_sdfstudio, Rig(), SDFStudioDataParserConfig(auto_orient=False)),
    ],
)
def test_stock_dataparsers_lead_back_to_the_inputs_frame_without_a_prompt(tmp_path, write, rig, parser):
    write(tmp_path, rig)
    before = sorted(tmp_path.rglob("*"))
    manager = manager_for(tmp_path, parser)
    for views in (manager.train_views(), manager.eval_views()):
        assert pixel_error(views, manager.model_to_input, rig) < 0.1
    assert sorted(tmp_path.rglob("*")) == before


def test_a_stock_dataparser_keeps_its_split_points_and_downscaling(tmp_path):
    write_processed_colmap(tmp_path, rig := Rig())
    manager = manager_for(tmp_path, ColmapDataParserConfig(downscale_factor=2))
    assert manager.train_views().usable.shape == (7, 45, 60)
    assert manager.train_views().points[0] == pytest.approx(dot_in_model(manager.model_to_input, rig), abs=1e-4)


def test_a_stock_dataparser_on_the_wrong_layout(tmp_path):
    write_nerfstudio(tmp_path, Rig())
    with pytest.raises(AdeleError, match="Colmap dataparser cannot read"):
        manager_for(tmp_path, ColmapDataParserConfig())


@pytest.mark.parametrize("rig", [DISTORTED, FISHEYE])
def test_the_hosts_rays_meet_the_images_that_come_with_them(tmp_path, rig):
    write_nerfstudio(tmp_path, rig)
    manager = manager_for(tmp_path, AdeleDataParserConfig(eval_interval=4), max_megapixels=0.008)
    dot = dot_in_model(manager.model_to_input, rig)
    errors = [angle_to_dot(camera, batch["image"], dot) for camera, batch in manager.fixed_indices_eval_dataloader]
    assert len(errors) == 2
    assert max(errors) < 0.1 / 130

    manager.train_pixel_sampler.num_rays_per_batch = 20000
    rays, batch = manager.eval().next_train(0)
    bright = rays[batch["image"][:, 0] > 0.5]
    towards = torch.nn.functional.normalize(dot - bright.origins, dim=-1)
    assert len(rays) == 20000 and len(bright) > 10
    assert (towards - bright.directions).norm(dim=-1).max() < 3 / 130


@pytest.mark.parametrize("rig", [DISTORTED, FISHEYE])
def test_other_methods_get_the_original_photos_and_a_transform_back_to_the_input(tmp_path, rig):
    captures.write_processed(tmp_path, rig)
    parser = AdeleDataParserConfig(data=tmp_path).setup()
    outputs = parser.get_dataparser_outputs("train")
    poses = outputs.transform_poses_to_original_space(outputs.cameras.camera_to_worlds)
    assert poses[3].numpy() == pytest.approx(rig.pose(3)[:3], abs=1e-3)
    dot = dot_in_model(parser.capture.model_to_input, rig)
    assert angle_to_dot(outputs.cameras[3:4], torch.tensor(np.array(rig.photo(3))), dot) < 0.1 / 130


def test_photos_are_decoded_only_when_wanted_and_only_once(tmp_path, monkeypatch, capsys):
    write_nerfstudio(tmp_path, Rig())
    decoded, load = [], captures.Image.Image.convert
    monkeypatch.setattr(captures.Image.Image, "convert", lambda image, mode: decoded.append(1) or load(image, mode))
    manager = manager_for(tmp_path)
    assert not decoded
    assert manager.train_dataset[2]["image"].shape == (90, 120, 3)
    assert manager.eval_views() is manager.train_views()
    assert len(decoded) == 8
    assert not manager.has_held_out_views
    assert capsys.readouterr().out.count("none held out") == 1


def test_the_users_box_is_in_the_frame_of_the_poses(tmp_path):
    write_nerfstudio(tmp_path, rig := Rig())
    low, high = rig.dot - UNIT * np.array([1, 0.5, 0.2]), rig.dot + 0.3 * UNIT
    manager = manager_for(tmp_path, region=(*low, *high))
    corners = manager.region.corners().double() @ manager.model_to_input[:3, :3].T + manager.model_to_input[:3, 3]
    assert corners[[0, 7]].numpy() == pytest.approx(np.stack([low, high]), abs=1e-3)


def test_views_know_their_place_among_the_photos(tmp_path):
    write_colmap(tmp_path, rig := Rig())
    rig.save(tmp_path / "masks", rig.silhouette)
    (tmp_path / "masks/002.png").unlink()
    manager = manager_for(tmp_path)
    assert manager.train_indices().tolist() == [0, 1, 3, 4, 5, 6, 7]
    assert manager.fixed_indices_eval_dataloader.get_camera(5)[0].metadata["train_index"].item() == 5
    assert not manager_for(tmp_path, AdeleDataParserConfig(eval_interval=4)).eval_dataset.cameras.metadata
