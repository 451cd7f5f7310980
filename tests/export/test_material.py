"""Materials from photos of shapes whose paint, gloss and light are known."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
import trimesh
from PIL import Image
from torch.nn.functional import normalize

from adele_ns.demo.albedo import albedo_error
from adele_ns.demo.scene import write_scene
from adele_ns.export import preview
from adele_ns.export.asset import ExportOptions, export_asset
from adele_ns.export.detail import Detail
from adele_ns.export.material import material
from adele_ns.export.paint import Painter
from adele_ns.export.photos import Photos
from adele_ns.export.vectors import spiral
from adele_ns.geometry.cameras import Pinholes
from adele_ns.geometry.views import Views
from adele_ns.utils.srgb import decoded, encoded

LAMPS = torch.from_numpy(spiral(8)).float()
KEY = normalize(torch.tensor([0.6, -0.5, -0.6]), dim=0)
GOLD, CLAY, GREY = torch.tensor([[0.9, 0.6, 0.2], [0.6, 0.25, 0.1], [0.7, 0.7, 0.7]])


def room(mirrored, sharpness):
    """Lamps of one power however blurred, before walls that are brighter on one side."""
    lamps = torch.exp(sharpness * (mirrored @ LAMPS.T - 1)).sum(-1, keepdim=True) * sharpness / 40
    return 0.2 + 0.12 * torch.sin(5 * mirrored[..., :1]) + lamps


def metal(colour, sharpness=60):
    return lambda points, normals, mirrored, cosines: colour * room(mirrored, sharpness)


def matte(colour):
    return lambda points, normals, mirrored, cosines: colour * (0.2 + (normals @ KEY).clamp(min=0)[..., None])


def glazed(colour, sharpness=60, exposure=1.0):
    def look(points, normals, mirrored, cosines):
        return exposure * (0.5 * colour + (0.04 + 0.96 * (1 - cosines) ** 5) * 2 * room(mirrored, sharpness))

    return look


def lit(look, points, directions, axes=None):
    """sRGB of a ball about the origin, with the light fixed in some axes."""
    normals = normalize(points, dim=-1)
    cosines = -(normals * directions).sum(-1, keepdim=True)
    ways = [way if axes is None else way @ axes for way in (normals, directions + 2 * cosines * normals)]
    return torch.from_numpy(encoded(look(points, *ways, cosines.clamp(0, 1)).clamp(0, 1).numpy()))


@pytest.fixture(scope="module")
def found(shapes):
    """Points of a ball; and their linear base colour, roughness and metalness."""
    mesh = shapes.joined(shapes.ball(subdivisions=4))
    cameras, surface = shapes.photograph(mesh, 24, (-0.3, 0.8)).cameras, Detail(mesh)
    points, normals = surface.sample(2000)
    right = cameras.rotations[..., 0]
    up = torch.tensor([0.0, 0, 1]).expand_as(right)
    turntable = torch.stack([right, -up, torch.linalg.cross(up, right)], -1)

    def estimate(look, light="fixed"):
        run, photos = shapes.StandIn(mesh), None
        run.shade = lambda points, normals, directions: lit(look, points, directions)
        if light != "no photos":
            axes = {"fixed": None, "flash": cameras.rotations[:, None], "turntable": turntable[:, None]}[light]
            eyes = cameras.eyes[:, None, None]
            views = shapes.photograph(mesh, 24, (-0.3, 0.8), lambda p: lit(look, p, normalize(p - eyes, dim=-1), axes))
            photos = Photos(views, mesh, run.pixel_width)
        painter = Painter(run, photos)
        base, finish = material(surface, painter, points, normals, *painter.colours(points, normals))
        return points, decoded(base / 255), finish[:, 1] / 255, finish[:, 2] / 255

    return estimate


@pytest.mark.parametrize("light", ["fixed", "flash", "turntable", "no photos"])
def test_gold_is_a_bright_polished_metal_and_clay_is_matte_wherever_the_light_is(found, light):
    _, base, roughness, metalness = found(metal(GOLD), light)
    assert metalness.mean() > 0.95 and roughness.mean() < 0.4
    assert np.median(base, 0) == pytest.approx(0.7 / 0.9 * GOLD.numpy(), abs=0.06)
    _, _, roughness, metalness = found(matte(CLAY), light)
    assert metalness.max() == 0 and roughness.mean() > 0.8


@pytest.mark.parametrize(
    ("look", "expected"),
    [
        (metal(1.35 * GREY), 1),
        (glazed(GREY), 0),
        (glazed(CLAY), 0),
        (glazed(0.03 * GREY), 0),
        (glazed(0.01 * GREY, exposure=4), 0),
        (glazed(0.01 * GREY, exposure=2 * GOLD), 0),
    ],
    ids=["silver", "porcelain", "red paint", "black plastic", "the same exposed longer", "the same in warm light"],
)
def test_only_metal_is_metallic(found, look, expected):
    assert found(look)[3].mean() == pytest.approx(expected, abs=0.05)


def test_roughness_follows_the_width_of_the_highlights(found):
    sharp, blurred = (found(metal(GOLD, sharpness))[2].mean() for sharpness in (60, 15))
    assert (sharp, blurred) == pytest.approx((0.34, 0.49), abs=0.08) and blurred > sharp + 0.08  # as wide in GGX


def test_a_gold_half_and_a_painted_half_are_told_apart(found):
    paint = matte(torch.tensor([0.1, 0.2, 0.6]))
    points, _, _, metalness = found(
        lambda p, *ways: torch.where(p[..., :1] > 0, metal(GOLD)(p, *ways), paint(p, *ways))
    )
    assert metalness[points[:, 0] > 0.1].mean() > 0.9 and metalness[points[:, 0] < -0.1].mean() < 0.1


def test_shading_goes_and_paint_stays(found):
    """Dark paint on the lit half could be taken for the lack of a lamp."""
    points, base, _, _ = found(lambda p, *ways: matte(GREY * torch.where(p[..., :1] > 0, 0.3, 1))(p, *ways))
    x, seen = points[:, 0], points[:, 2] > -0.3
    dark, pale = base[seen & (x > 0.1), 0], base[seen & (x < -0.1), 0]
    assert np.median(dark) / np.median(pale) == pytest.approx(0.3, abs=0.08)
    assert dark.std() < 0.15 * dark.mean() and pale.std() < 0.15 * pale.mean()


def test_a_black_subject_and_a_glimpsed_one_get_a_plain_material(found, shapes):
    _, base, roughness, metalness = found(matte(0 * GREY))
    assert base.max() == metalness.max() == 0 and roughness.min() > 0.9

    mesh = shapes.joined(shapes.ball())
    views, surface = shapes.photograph(mesh, 1, colour=lambda p: torch.full_like(p, 0.6)), Detail(mesh)
    usable = torch.zeros_like(views.usable)
    usable[:, 40:56, 40:56] = True
    painter = Painter(shapes.StandIn(mesh), Photos(replace(views, usable=usable), mesh, 0.02))
    places = surface.sample(2000)
    base, finish = material(surface, painter, *places, *painter.colours(*places))
    assert np.abs(base - 153.0).max() < 5 and finish[:, 2].max() == 0


def test_the_demos_base_colour_has_half_the_error_of_its_photographed_one(tmp_path, shapes, monkeypatch):
    scene = write_scene(tmp_path / "scene", 20, (160, 120), 0)
    meta = json.loads((scene / "transforms.json").read_text())
    poses = torch.tensor([frame["transform_matrix"] for frame in meta["frames"]])
    rgba = torch.from_numpy(np.stack([Image.open(scene / frame["file_path"]) for frame in meta["frames"]]))
    lens, size = ([[meta[key] for key in keys]] * 20 for keys in (("fl_x", "fl_y", "cx", "cy"), "wh"))
    rotations = poses[:, :3, :3] * torch.tensor([1, -1, -1])
    cameras = Pinholes(torch.tensor(lens), rotations, poses[:, :3, 3].contiguous(), torch.tensor(size))
    views = Views(cameras, rgba, torch.ones(rgba.shape[:3], dtype=torch.bool), True)
    run = shapes.StandIn(shapes.joined(trimesh.load_mesh(scene / "truth/mesh.ply")), pixel_width=8.5 / meta["fl_x"])
    monkeypatch.setattr(preview, "TILE", 32)
    errors = {}
    for name in "pbr", "photographed":
        options = ExportOptions(("glb",), 3000, 512, material=name, frame="input")
        export_asset(run, np.eye(4), tmp_path / name, options, views)
        errors[name] = albedo_error(tmp_path / name / "mesh.glb")["mean"]
    assert errors["pbr"] < errors["photographed"] / 2
