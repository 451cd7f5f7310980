import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from adele_ns.geometry.cameras import Pinholes
from adele_ns.geometry.mesh import Mesh
from adele_ns.kernels.backends import using
from adele_ns.kernels.raster import Outline, rasterise, trace_outline

pytestmark = pytest.mark.kernel("raster")

CAMERA = Pinholes(torch.tensor([[8.0, 8, 4, 3]]), torch.eye(3)[None], torch.zeros(1, 3), torch.tensor([[8, 6]]))


def quad(left, right, top, bottom, depth=1.0):
    """Facing CAMERA, with its sides in pixels."""
    corners = torch.tensor([[left, top], [left, bottom], [right, bottom], [right, top]], dtype=torch.float32)
    vertices = torch.nn.functional.pad((corners - torch.tensor([4, 3])) / 8, (0, 1), value=1) * depth
    return Mesh(vertices, torch.tensor([[0, 1, 2], [0, 2, 3]]))


def joined(first, second):
    return Mesh(
        torch.cat([first.vertices, second.vertices]), torch.cat([first.faces, second.faces + len(first.vertices)])
    )


def two_sided(mesh):
    return Mesh(mesh.vertices, torch.cat([mesh.faces, mesh.faces.flip(1)]))


def test_centres_on_a_shared_edge_leave_no_crack(backend):
    face, depth = rasterise(quad(1, 5, 1, 5, depth=2), CAMERA)
    expected = torch.full((1, 6, 8), torch.inf)
    expected[0, 1:5, 1:5] = 2
    torch.testing.assert_close(depth, expected)
    assert torch.equal(face >= 0, expected.isfinite())


def test_the_nearest_wins_in_either_order(backend):
    near, far = quad(0, 4, 0, 6, 1), quad(-1e4, 1e4, -1e4, 1e4, 3)
    for mesh in joined(near, far), joined(far, near):
        assert rasterise(mesh, CAMERA)[1][0, 2].tolist() == pytest.approx([1] * 4 + [3] * 4)


@pytest.mark.parametrize(
    "mesh",
    [
        Mesh(quad(1, 5, 1, 5).vertices, quad(1, 5, 1, 5).faces.flip(1)),
        two_sided(quad(1, 5, 1, 5, depth=-1)),
        quad(20, 30, -9, -2),
        quad(1.6, 2.4, 1.6, 2.4),
        quad(2.5, 2.5, 1, 5),
        Mesh(torch.empty(0, 3), torch.empty(0, 3, dtype=torch.long)),
    ],
    ids=["back face", "behind", "off screen", "between centres", "no area", "empty"],
)
def test_nothing_is_drawn(backend, mesh):
    face, depth = rasterise(mesh, CAMERA)
    assert (face == -1).all()
    assert not len(trace_outline(mesh, CAMERA, depth).inner)


def test_a_floor_that_reaches_behind_the_camera(backend):
    floor = Mesh(torch.tensor([[-900.0, 1, -50], [900, 1, -50], [0, 1, 900]]), torch.tensor([[0, 1, 2]]))
    depth = rasterise(floor, CAMERA)[1][0, :, 4]
    assert depth.tolist() == pytest.approx([math.inf] * 3 + [8 / 0.5, 8 / 1.5, 8 / 2.5], rel=1e-3)


def test_outlines_lie_at_their_fractions_also_where_the_mesh_hides_itself(backend):
    hidden = two_sided(quad(2.7, 3.2, -5, 15, 2))
    mesh = joined(joined(two_sided(quad(1.2, 4.9, -5, 15)), quad(3, 20, -5, 15, 4)), hidden)
    outline = trace_outline(mesh, CAMERA, rasterise(mesh, CAMERA)[1])
    found = {(int(a), int(b), round(float(f), 3)) for a, b, f in zip(*outline[:3], strict=True)}
    assert found == {(8 * row + a, 8 * row + b, f) for row in range(6) for a, b, f in [(1, 0, 0.3), (4, 5, 0.4)]}
    assert outline.depth.tolist() == pytest.approx([1] * 12)


def assert_matches_the_reference(backend, mesh, cameras, least_outline):
    with using("reference"):
        true_face, true_depth = rasterise(mesh, cameras)
        true_outline = trace_outline(mesh, cameras, true_depth)
    (face, depth), outline = rasterise(mesh, cameras), trace_outline(mesh, cameras, true_depth)
    assert (face.dtype, depth.dtype) == (torch.int32, torch.float32)
    assert torch.equal(face >= 0, depth.isfinite())
    if backend == "nvdiffrast":  # which moves edges by up to 1/32 pixel
        assert (face != true_face).float().mean() < 0.05
        assert depth.isclose(true_depth, rtol=1e-3, atol=0).float().mean() > 0.99
    else:
        assert (face != true_face).float().mean() < 1e-3
        # On a GPU, the projection's rounding can move one centre in a million across an outline.
        assert (~depth.isclose(true_depth, rtol=1e-4, atol=0)).float().mean() < 1e-5
    assert len(outline.inner) > least_outline
    keys, true_keys = (each.inner * face.numel() + each.outer for each in (outline, true_outline))
    assert len(keys.unique()) == len(keys)
    _, mine, others = np.intersect1d(keys, true_keys, return_indices=True)
    assert len(mine) > 0.999 * max(len(keys), len(true_keys))
    ours, theirs = Outline(*(part[mine] for part in outline)), Outline(*(part[others] for part in true_outline))
    rounding = max(2e-3, 1e-5 * face.shape[2])
    assert ours.fraction.isclose(theirs.fraction, rtol=0, atol=rounding).float().mean() > 0.999
    torch.testing.assert_close(ours.depth, theirs.depth, rtol=5e-4, atol=0)
    assert (ours.face != theirs.face).float().mean() < 0.02


def octahedron(radius):
    faces = torch.tensor([[0, 1, 2], [1, 3, 2], [3, 4, 2], [4, 0, 2], [1, 0, 5], [3, 1, 5], [4, 3, 5], [0, 4, 5]])
    return Mesh(torch.cat([torch.eye(3), -torch.eye(3)]) * radius, faces)


@pytest.fixture(scope="module")
def cup(shapes):
    return shapes.mesh(shapes.cup)


@pytest.mark.kernel("raster", but="reference")
class TestAgainstTheReference:
    def test_triangles_smaller_than_pixels(self, backend, shapes, cup):
        assert_matches_the_reference(backend, cup, shapes.cameras(3, size=48), 300)

    @pytest.mark.parametrize("size", [71, pytest.param(901, marks=pytest.mark.gpu)])
    def test_triangles_that_fill_the_image_behind_small_ones(self, backend, shapes, size):
        room = Mesh(octahedron(7.3).vertices, octahedron(7.3).faces.flip(1))  # around the camera
        mesh = joined(room, shapes.mesh(shapes.ball, 0.2))
        cameras = replace(shapes.cameras(1, size), sizes=torch.tensor([[size, size * 2 // 3]]))
        assert (rasterise(mesh, cameras)[0] >= 0).all()
        assert_matches_the_reference(backend, mesh, cameras, size)

    @pytest.mark.parametrize("count", [12, pytest.param(300, marks=pytest.mark.gpu)])
    def test_many_views(self, backend, shapes, count):
        assert_matches_the_reference(backend, octahedron(0.7), shapes.cameras(count, size=13), 20 * count)

    @pytest.mark.parametrize("scale", [1e-4, 1e4])
    def test_any_unit_of_length(self, backend, shapes, scale):
        mesh = joined(octahedron(0.7 * scale), octahedron(0.69 * scale))
        assert_matches_the_reference(backend, mesh, shapes.cameras(2, size=13, reach=3 * scale), 40)

    @pytest.mark.gpu
    def test_an_image_of_several_megapixels(self, backend, shapes):
        cameras = replace(shapes.cameras(1, size=2500), sizes=torch.tensor([[2501, 2203]]))
        assert_matches_the_reference(backend, octahedron(0.7), cameras, 5000)
