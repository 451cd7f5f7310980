import math

import pytest
import torch

from adele_ns.geometry.cameras import Pinholes
from adele_ns.geometry.mesh import Mesh
from adele_ns.kernels.backends import using
from adele_ns.kernels.raster import rasterise, trace_outline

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


@pytest.mark.parametrize("backend", ["cpu"], indirect=True)
def test_matches_the_reference_on_triangles_smaller_than_pixels(backend, shapes):
    mesh, cameras = shapes.mesh(shapes.cup), shapes.cameras(3, size=48)
    face, depth = rasterise(mesh, cameras)
    outline = trace_outline(mesh, cameras, depth)
    with using("reference"):
        true_face, true_depth = rasterise(mesh, cameras)
        true_outline = trace_outline(mesh, cameras, depth)
    assert (face != true_face).float().mean() < 1e-3
    torch.testing.assert_close(depth, true_depth, rtol=1e-4, atol=0)
    assert len(outline.inner) > 300
    orders = [(each.inner * face.numel() + each.outer).argsort() for each in (outline, true_outline)]
    for ours, theirs in zip(outline[:4], true_outline[:4], strict=True):
        torch.testing.assert_close(ours[orders[0]], theirs[orders[1]], rtol=0, atol=2e-3)
