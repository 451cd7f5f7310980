import numpy as np
import pytest
import trimesh

from adele_ns.errors import AdeleError
from adele_ns.evaluation.clouds import cloud_distances, lattice_points, thinned
from adele_ns.evaluation.surface import read_mesh, vertex_colours
from adele_ns.evaluation.visibility import seen
from adele_ns.geometry.quality import topology, triangle_quality
from adele_ns.geometry.tracer import Tracer


@pytest.mark.parametrize("suffix", ["ply", "obj", "stl", "glb"])
def test_split_vertices_are_joined_in_every_format(saved, suffix):
    torus = trimesh.creation.torus(1, 0.3)
    expected = topology(torus)
    torus.unmerge_vertices()
    assert topology(read_mesh(saved(torus, f"mesh.{suffix}"))) == expected
    assert (expected["watertight"], expected["bodies"], expected["euler"]) == (True, 1, 0)


def test_joining_keeps_vertex_colours(saved, sphere):
    mesh = sphere(subdivisions=1)
    mesh.unmerge_vertices()
    mesh.visual.vertex_colors = (127 + 127 * mesh.vertices).astype(np.uint8)
    mesh = read_mesh(saved(mesh))
    assert vertex_colours(mesh) == pytest.approx((mesh.vertices + 1) / 2, abs=0.01)
    assert vertex_colours(read_mesh(saved(sphere()))) is None


@pytest.mark.parametrize("fault", ["missing", "empty", "truncated", "text", "nan", "index", "points"])
def test_a_bad_mesh_file_is_named(saved, sphere, fault):
    mesh = sphere(subdivisions=1)
    if fault == "nan":
        mesh.vertices[0] = np.nan
    if fault == "index":
        mesh.faces[0, 0] = 999
    path = saved(np.array(mesh.vertices) if fault == "points" else mesh, "bad.ply")
    contents = path.read_bytes()
    path.write_bytes({"empty": b"", "truncated": contents[:-100], "text": b"hello\n"}.get(fault, contents))
    if fault == "missing":
        path.unlink()
    with pytest.raises(AdeleError, match=r"bad\.ply"):
        read_mesh(path)


def test_a_text_ply_that_ends_early_is_refused(sphere, tmp_path):
    (tmp_path / "cut.ply").write_bytes(sphere(subdivisions=1).export(file_type="ply", encoding="ascii")[:-200])
    with pytest.raises(AdeleError, match="cut short"):
        read_mesh(tmp_path / "cut.ply")


def test_an_obj_saved_on_windows(tmp_path):
    (tmp_path / "CARD.OBJ").write_text("v 0 0 0\r\nv 2 0 0\r\nv 2 1 0\r\nv 0 1 0\r\nf 1 2 3 4\r\n", "utf-8-sig")
    assert read_mesh(tmp_path / "CARD.OBJ").area == 2


def test_topology_finds_each_defect(sphere):
    ball = sphere(subdivisions=1)
    holed = topology(trimesh.Trimesh(ball.vertices, ball.faces[1:]))
    assert (holed["watertight"], holed["boundary_edges"], holed["euler"]) == (False, 3, 1)
    finned = trimesh.Trimesh([*ball.vertices, [3, 3, 3]], [*ball.faces, [*ball.faces[0, :2], len(ball.vertices)]])
    assert topology(finned)["non_manifold_edges"] == 1
    assert not topology(trimesh.Trimesh(ball.vertices, ball.faces[:, ::-1]))["watertight"]
    assert not topology(trimesh.Trimesh(ball.vertices, [ball.faces[0, ::-1], *ball.faces[1:]]))["watertight"]
    pair = topology(ball + sphere(centre=(3, 0, 0), subdivisions=1))
    assert (pair["watertight"], pair["bodies"], pair["euler"]) == (True, 2, 4)


@pytest.mark.parametrize(
    ("corner", "angle", "ratio", "slivers"),
    [((0.5, 0.75**0.5, 0), 60, 1, 0), ((0, 1, 0), 45, 2 * 2**0.5 - 2, 0), ((2, 0, 0), 0, 0, 1), ((0, 0, 0), 0, 0, 1)],
)
def test_triangle_quality(corner, angle, ratio, slivers):
    quality = triangle_quality(trimesh.Trimesh([(0, 0, 0), (1, 0, 0), corner], [[0, 1, 2]], process=False))
    assert quality == pytest.approx({"smallest_angle_deg": angle, "radius_ratio": ratio, "sliver_share": slivers})


def test_distances_keep_their_precision_far_from_the_origin(sheet):
    tracer = Tracer(sheet((5e6, 5e6 + 1), (0, 1), 4e6))
    distances, normals = tracer.nearest(np.array([[5e6 + 0.5, 0.25, 4e6 + 0.001], [5e6 + 4, 0.5, 4e6 + 4]]))
    assert distances == pytest.approx([0.001, 5], rel=1e-4)
    assert normals.tolist() == [[0, 0, 1]] * 2


def test_a_point_is_seen_only_in_frame_and_unhidden(sheet, cameras_at):
    roof = Tracer(sheet((-1, 1), (-1, 1), 1) + sheet((-9, 9), (-9, 9), 20))  # the second lies behind the cameras
    cameras = cameras_at([(-2, 0, 10), (2, 0, 10)])
    on_roof, under_roof, half_hidden, clear, out_of_frame = (0, 0, 1), (0, 0, 0), (1.1, 0, 0), (2, 0, 0), (9, 0, 0)
    points = np.array([on_roof, under_roof, half_hidden, clear, out_of_frame], float)
    assert seen(points, roof, cameras).tolist() == [True, False, False, True, False]
    assert seen(points, roof, cameras, least=1).tolist() == [True, False, True, True, False]


def test_lattice_has_the_asked_density_on_any_triangle():
    vertices = np.array([[0, 0, 0], [100, 0, 0], [70, 20, 0]], float)
    points = lattice_points(vertices, np.array([[0, 1, 2], [0, 0, 1]]), 0.2)
    assert len(points) == pytest.approx(1000 / 0.2**2, rel=0.02)
    assert points.mean(0) == pytest.approx(vertices.mean(0), abs=0.2)
    with pytest.raises(AdeleError, match="too large"):
        lattice_points(1000 * vertices, np.array([[0, 1, 2]]), 0.2)


def test_thinning_leaves_no_close_pair_and_no_gap():
    points = np.random.default_rng(0).random((3000, 3))
    kept = thinned(points, 0.1)
    assert np.sort(np.linalg.norm(kept[:, None] - kept, axis=-1), -1)[:, 1].min() > 0.1
    assert cloud_distances(points, kept).max() <= 0.1


def test_rays_find_the_first_triangle_and_miss_an_empty_mesh(sheet):
    near, far = sheet((-1, 1), (-1, 1), 1), sheet((-9, 9), (-9, 9), 20)
    origins, up = np.array([[0.1, 0.2, 0], [5, 2, 0], [50, 0, 0]]), np.array([0, 0, 2.0])
    distances, faces = Tracer(near + far).first_hits(origins, up)
    assert distances == pytest.approx([0.5, 10, np.inf])
    assert faces[0] < len(near.faces) <= faces[1]
    empty = trimesh.Trimesh(np.empty((0, 3)), np.empty((0, 3), int), process=False)
    assert np.isinf(Tracer(empty).first_hits(origins, up)[0]).all()
