import io
import json
import struct
from dataclasses import replace

import numpy as np
import pytest
import torch
import trimesh
from PIL import Image
from scipy.ndimage import map_coordinates
from trimesh import transform_points, unitize
from trimesh.transformations import translation_matrix

from adele_ns.errors import AdeleError
from adele_ns.export import formats, preview
from adele_ns.export.asset import ExportOptions, export_asset, write_mesh
from adele_ns.export.painted import Painted

FORMATS = ("ply", "glb", "obj", "stl")


def read(path):
    """As a tool does that merges vertices by position."""
    mesh = trimesh.load_mesh(path, process=False)
    return trimesh.Trimesh(mesh.vertices, mesh.faces)


def read_glb(path):
    """The first primitive's attributes, triangles and images, straight from the specification."""
    content = path.read_bytes()
    (length,) = struct.unpack_from("<I", content, 12)
    tree, binary = json.loads(content[20 : 20 + length]), content[28 + length :]

    def stored(holder):
        view = tree["bufferViews"][holder["bufferView"]]
        return binary[view["byteOffset"] :][: view["byteLength"]]

    primitive, material, parts = tree["meshes"][0]["primitives"][0], tree["materials"][0], {}
    for name, index in primitive["attributes"].items():
        accessor = tree["accessors"][index]
        parts[name] = np.frombuffer(stored(accessor), "<f4").reshape(accessor["count"], -1)
    indices = tree["accessors"][primitive["indices"]]
    parts["faces"] = np.frombuffer(stored(indices), {5123: "<u2", 5125: "<u4"}[indices["componentType"]]).reshape(-1, 3)
    for name, use in (
        ("colour", material["pbrMetallicRoughness"]["baseColorTexture"]),
        ("bumps", material["normalTexture"]),
    ):
        image = tree["images"][tree["textures"][use["index"]]["source"]]
        parts[name] = np.asarray(Image.open(io.BytesIO(stored(image))), float)
    return parts


def sample_glb(path, weights):
    """Positions, colours, and normals with and without the map, at the same barycentric weights in every triangle."""
    parts = read_glb(path)
    point, normal, tangent, uv = (
        np.einsum("k,fkc->fc", weights, parts[name][parts["faces"]])
        for name in ("POSITION", "NORMAL", "TANGENT", "TEXCOORD_0")
    )
    colour, bump = (
        np.stack([map_coordinates(c, uv.T[::-1] * len(c) - 0.5, order=1) for c in parts[name].transpose(2, 0, 1)], -1)
        for name in ("colour", "bumps")
    )
    axes = tangent[:, :3], np.cross(normal, tangent[:, :3]) * tangent[:, 3:], normal
    mapped = sum(unitize(axis) * (bump[:, k : k + 1] / 127.5 - 1) for k, axis in enumerate(axes))
    return point, colour, unitize(mapped), unitize(normal)


@pytest.fixture(scope="module")
def exported(tmp_path_factory, shapes, ring, ring_views, model_to_input):
    folder, options = tmp_path_factory.mktemp("asset"), ExportOptions(FORMATS, 600, 512, material="photographed")
    run, held_out = shapes.StandIn(ring, torch.zeros_like), shapes.photograph(ring, 3, (-0.5, 0.6))
    return folder, export_asset(run, model_to_input, folder, options, ring_views, held_out)


@pytest.fixture
def small_preview(monkeypatch):
    monkeypatch.setattr(preview, "TILE", 32)


@pytest.fixture
def export(tmp_path, shapes, ring, model_to_input, small_preview):
    def run(mesh=ring, matrix=model_to_input, views=None, **options):
        options = ExportOptions(**{"formats": ("ply",), "texture_size": 128, **options})
        return export_asset(shapes.StandIn(mesh), matrix, tmp_path, options, views)["files"]

    return run


@pytest.mark.parametrize("name", FORMATS)
def test_every_file_is_the_watertight_mesh_in_the_input_frame_that_the_report_describes(
    exported, shapes, model_to_input, name
):
    folder, report = exported
    mesh, facts = read(folder / f"mesh.{name}"), report["files"][f"mesh.{name}"]
    assert mesh.is_volume and mesh.euler_number == 0 and len(mesh.faces) == 600
    points = transform_points(mesh.vertices, np.linalg.inv(model_to_input))
    assert shapes.ring_distance(torch.tensor(points)).abs().max() < 0.02
    assert [facts[key] for key in ("triangles", "watertight", "bodies", "genus")] == [600, True, 1, 1]
    assert (facts["area"], facts["volume"]) == pytest.approx((mesh.area, mesh.volume), rel=1e-4)


def test_the_folder_holds_the_files_and_nothing_else(exported):
    folder, report = exported
    extras = {"mesh.mtl", "mesh_colour.png", "mesh_normal.png", "preview.png", "report.json"}
    assert {path.name for path in folder.iterdir()} == {*report["files"], *extras}
    assert json.loads((folder / "report.json").read_text()) == report


def test_the_preview_lines_up_photo_and_render(exported):
    photos, renders, normals = np.split(np.asarray(Image.open(exported[0] / "preview.png"), float), 3)
    assert np.abs(photos - renders).mean() < 5 < 20 < np.abs(photos - normals).mean()


def test_textures_beat_vertex_colours_on_held_out_views(exported):
    files = exported[1]["files"]
    assert files["mesh.glb"]["held_out_psnr"] > max(30, files["mesh.ply"]["held_out_psnr"] + 3)


@pytest.mark.parametrize("weights", [(0.3, 0.3, 0.4), (0.5, 0.5, 0)], ids=["inside", "on edges and seams"])
def test_the_glb_shows_the_true_colours(exported, shapes, model_to_input, weights):
    points, colours, _, _ = sample_glb(exported[0] / "mesh.glb", weights)
    truth = 255 * shapes.pattern(torch.tensor(transform_points(points, np.linalg.inv(model_to_input)))).numpy()
    assert np.abs(colours - truth).mean() < 5 and np.abs(colours - truth).max() < 35


def test_the_obj_shows_the_true_colours(exported, shapes, model_to_input):
    mesh = trimesh.load_mesh(exported[0] / "mesh.obj")
    truth = shapes.pattern(torch.tensor(transform_points(mesh.vertices, np.linalg.inv(model_to_input)))).numpy()
    assert np.abs(mesh.visual.to_color().vertex_colors[:, :3] - 255 * truth).mean() < 10


def test_the_normal_map_restores_detail_by_gltfs_conventions(tmp_path, shapes, export, model_to_input):
    ball = shapes.ball(subdivisions=6)
    ball.vertices *= 1 + 0.02 * np.sin(30 * ball.vertices).sum(-1, keepdims=True) / 3
    export(shapes.joined(ball), formats=("glb",), target_num_faces=300, texture_size=512)
    points, _, mapped, plain = sample_glb(tmp_path / "mesh.glb", (0.3, 0.3, 0.4))
    ball.apply_transform(model_to_input)
    truth = ball.vertex_normals[ball.kdtree.query(points)[1]]
    with_map, without = (np.degrees(np.arccos((n * truth).sum(-1).clip(-1, 1))).mean() for n in (mapped, plain))
    assert with_map < 2 < 6 < without

    parts = read_glb(tmp_path / "mesh.glb")
    edges, steps = (np.diff(parts[name][parts["faces"]], axis=1) for name in ("POSITION", "TEXCOORD_0"))
    right, down = np.linalg.solve(steps, edges).transpose(1, 0, 2)
    normal, tangent = (parts[name][parts["faces"][:, 0]] for name in ("NORMAL", "TANGENT"))
    assert np.linalg.norm(tangent[:, :3], axis=-1) == pytest.approx(1, abs=1e-4)
    assert (unitize(right) * tangent[:, :3]).sum(-1).mean() > 0.9
    assert (unitize(down) * np.cross(normal, tangent[:, :3]) * tangent[:, 3:]).sum(-1).mean() < -0.9


@pytest.mark.parametrize(("offset", "names"), [(0, FORMATS), (3e3, FORMATS), (6e6, ("ply", "glb", "obj"))])
@pytest.mark.usefixtures("small_preview")
def test_coincident_vertices_and_far_frames_stay_watertight(tmp_path, shapes, ring, model_to_input, offset, names):
    pinched = replace(ring, vertices=ring.vertices.clone())
    pinched.vertices[ring.faces[::100]] = ring.vertices[ring.faces[::100, :1]]
    run, matrix = shapes.StandIn(pinched), model_to_input.copy()
    run.settings.max_faces, matrix[0, 3] = None, offset
    export_asset(run, matrix, tmp_path, ExportOptions(names, texture_size=256))
    for name in names:
        mesh = read(tmp_path / f"mesh.{name}")
        assert mesh.is_watertight and len(mesh.vertices) == len(ring.vertices)
        assert np.abs(mesh.bounds - shapes.solid(pinched).apply_transform(matrix).bounds).max() < 0.01
    tangents = read_glb(tmp_path / "mesh.glb")["TANGENT"]
    assert np.linalg.norm(tangents[:, :3], axis=-1) == pytest.approx(1, abs=1e-4)


def test_a_far_frame_moves_fine_detail_no_more_than_a_near_one(shapes):
    small = shapes.ball(0.002, subdivisions=4)
    mesh = shapes.joined(small, shapes.ball(0.2, (1, 0, 0)))
    far = Painted.of(mesh, np.zeros((len(mesh.vertices), 3), np.uint8)).placed(translation_matrix([6e6, 0, 0]))
    assert np.abs(far.vertices - [6e6, 0, 0] - mesh.vertices.numpy()).max() < 1e-8


def test_the_plain_mesh_has_colours_and_normals(tmp_path, shapes, ring, model_to_input):
    write_mesh(shapes.StandIn(ring), torch.tensor(model_to_input), tmp_path / "mesh.ply")
    mesh = trimesh.load_mesh(tmp_path / "mesh.ply", process=False)
    truth = shapes.pattern(torch.tensor(transform_points(mesh.vertices, np.linalg.inv(model_to_input)))).numpy()
    assert np.abs(mesh.visual.vertex_colors[:, :3] - 255 * truth).max() <= 1
    assert (mesh.vertex_normals * read(tmp_path / "mesh.ply").vertex_normals).sum(-1).mean() > 0.99


class OnDevice(torch.Tensor):
    """Like a CUDA tensor, it meets neither NumPy nor a plain tensor until it is moved to the CPU."""

    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        name, kwargs = func.__name__, kwargs or {}
        if name == "cpu" or (name == "to" and str(args[1]) == "cpu") or (name == "numpy" and kwargs.get("force")):
            with torch._C.DisableTorchFunctionSubclass():
                return func(args[0].as_subclass(torch.Tensor), *args[1:], **kwargs)
        assert name not in ("numpy", "__array__")
        assert name == "to" or not any(type(part) is torch.Tensor and part.dim() for part in args)
        return super().__torch_function__(func, types, args, kwargs)


def test_a_run_on_another_device_gives_the_same_plain_mesh(tmp_path, shapes, ring, model_to_input):
    views = shapes.photograph(ring, 2)
    for name, kind in ("here.ply", torch.Tensor), ("there.ply", OnDevice):

        def moved(holder, kind=kind):
            return replace(holder, **{k: v.as_subclass(kind) for k, v in vars(holder).items() if torch.is_tensor(v)})

        run = shapes.StandIn(moved(ring), lambda points, kind=kind: shapes.pattern(points).as_subclass(kind))
        run.region, run.shown = moved(run.region), run.shown.as_subclass(kind)
        matrix = torch.tensor(model_to_input).as_subclass(kind)
        write_mesh(run, matrix, tmp_path / name, replace(moved(views), cameras=moved(views.cameras)))
    assert (tmp_path / "here.ply").read_bytes() == (tmp_path / "there.ply").read_bytes()


def test_upright_is_centred_squared_up_and_follows_each_formats_up_axis(tmp_path, shapes, export, model_to_input):
    box = trimesh.creation.box([0.2, 0.4, 1], trimesh.transformations.rotation_matrix(0.5, [0, 0, 1], [1, 0, 0]))
    files = export(shapes.joined(box), formats=("ply", "glb"), frame="upright")
    for name, sides in ("mesh.ply", [2.8, 1.4, 7]), ("mesh.glb", [2.8, 7, 1.4]):
        bounds = np.outer([-0.5, 0.5], sides)
        assert read(tmp_path / name).bounds == pytest.approx(bounds, abs=1e-3)
        moved = box.copy().apply_transform(files[name]["input_to_file"] @ model_to_input)
        assert moved.bounds == pytest.approx(bounds, abs=1e-3)
    assert (files["mesh.glb"]["input_to_file"] @ model_to_input)[1, 2] == pytest.approx(7)


def test_crop_closes_the_cut_and_largest_body_picks_among_the_pieces(tmp_path, export):
    box = (-np.inf, -0.1, -1, 0.7, 0.1, 1)
    files = export(formats=("ply", "glb"), frame="model", crop=box)
    assert all(facts["watertight"] and facts["bodies"] == 2 for facts in files.values())
    export(frame="model", crop=box, largest_body=True)
    mesh = read(tmp_path / "mesh.ply")
    assert mesh.is_volume and mesh.bounds[:, 1] == pytest.approx([-0.1, 0.1], abs=1e-4) and mesh.bounds[1, 0] < 0


def test_crop_is_in_the_input_frame_by_default(tmp_path, export):
    whole = export()["mesh.ply"]["volume"]
    assert export(crop=(30, -99, -99, 99, 99, 99))["mesh.ply"]["volume"] == pytest.approx(whole / 2, rel=0.02)
    assert read(tmp_path / "mesh.ply").bounds[0, 0] == pytest.approx(30, abs=1e-3)


def test_views_that_show_nothing_are_scored_and_previewed(shapes, ring, export):
    views = shapes.photograph(ring, 4)
    views.usable[0] = False
    views.cameras.eyes[1] *= -1
    views.cameras.eyes[2] = torch.tensor([0.55, 0, 0])
    assert 0 < export(views=views)["mesh.ply"]["psnr"] < 99


def test_known_length(shapes, export):
    box = shapes.joined(trimesh.creation.box([0.1, 0.2, 0.4]))
    assert export(box, known_length=4)["mesh.ply"]["volume"] == pytest.approx(8, rel=1e-3)
    facts = export(box, known_length=10, known_between=(0, 0, 0, 0, 7, 0))["mesh.ply"]
    assert facts["volume"] == pytest.approx(8, rel=1e-3)


@pytest.mark.parametrize("budget", [None, 200])
def test_seen_share_and_filter_match_the_cap_that_a_camera_sees(tmp_path, shapes, export, budget):
    ball = shapes.joined(shapes.ball(subdivisions=4))
    views, cap = shapes.photograph(ball, 1, (0.9, 0.9)), (1 - 0.7 / 3) / 2
    whole = export(ball, views=views, target_num_faces=budget)["mesh.ply"]
    assert whole["seen_share"] == pytest.approx(cap, abs=0.04)
    seen = export(ball, views=views, target_num_faces=budget, min_views=1, formats=("glb",))["mesh.glb"]
    assert seen["area"] == pytest.approx(whole["area"] * whole["seen_share"], rel=1e-3)
    assert (seen["watertight"], seen["volume"], seen["genus"]) == (False, None, None)
    with pytest.raises(AdeleError, match="leaves nothing"):
        export(ball, views=views, min_views=2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"formats": ()}, "--formats"),
        ({"formats": ("fbx",)}, "--formats"),
        ({"frame": "world"}, "--frame"),
        ({"target_num_faces": 0}, "at least 4"),
        ({"target_num_faces": 6}, "Raise --target-num-faces"),
        ({"texture_size": 10**5}, "--texture-size"),
        ({"material": "shiny"}, "--material"),
        ({"crop": (0, 0, 0, 1, 1, np.nan)}, "least x"),
        ({"crop": (0, 0, 0, 1, 1, 1)}, "the mesh spans"),
        ({"crop": (-0.1, -0.1, -0.1, 0.1, 0.1, 0.1), "frame": "model"}, "Nothing lies"),
        ({"obb_rotation": (0, 0, 1)}, "needs both"),
        ({"obb_center": (0, 0, 0), "obb_scale": (1, 0, 1)}, "above zero"),
        ({"obb_center": (5, 0, 0), "obb_scale": (1, 1, 1)}, "Nothing lies in the oriented"),
        ({"min_views": 2}, "needs the training photos"),
        ({"known_length": -1}, "positive"),
        ({"known_between": (0, 0, 0, 1, 1, 1)}, "needs --known-length"),
        ({"known_between": (1,) * 6, "known_length": 1}, "different points"),
        ({"formats": ("stl",), "matrix": translation_matrix([6e6, 0, 0])}, "--frame upright"),
    ],
)
def test_impossible_requests_are_named_and_write_nothing(tmp_path, export, options, message):
    with pytest.raises(AdeleError, match=message):
        export(**options)
    assert not list(tmp_path.iterdir())


def test_a_full_disk_leaves_the_earlier_export_whole(tmp_path, export, monkeypatch):
    def fail(mesh, path):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    export(frame="model")
    earlier = {path: path.read_bytes() for path in tmp_path.iterdir()}
    monkeypatch.setitem(formats.WRITERS, "stl", fail)
    with pytest.raises(AdeleError, match="No space left"):
        export(formats=("ply", "stl"))
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == earlier
