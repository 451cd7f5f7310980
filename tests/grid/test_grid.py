import math

import pytest
import torch
import trimesh
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from adele_ns.grid.tetrahedra import FIXED, Grid, marching_tetrahedra, tangent_planes, zero_crossings
from adele_ns.kernels.backends import using


@settings(max_examples=25, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(seed=st.integers(0, 2**31), count=st.integers(1, 300), on_lattice=st.booleans(), zeros=st.booleans())
def test_any_field_on_any_grid_gives_a_closed_outward_manifold(backend, shapes, seed, count, on_lattice, zeros):
    generator = torch.Generator().manual_seed(seed)
    points, grid = torch.rand(count, 3, generator=generator) * 2 - 1, Grid()
    with using("numba"):
        grid.set_points((points * 2).round() / 2 if on_lattice else points)
    values = torch.randn(FIXED + count, generator=generator)
    values = values.round() if zeros else values
    values[:FIXED], values[grid.tets.max()] = 1, -1
    mesh = marching_tetrahedra(grid.points.detach(), values, grid.tets).mesh
    assert shapes.is_closed(mesh)
    assert shapes.volume(mesh) > 0
    assert len(mesh.vertices.unique(dim=0)) == len(mesh.vertices)
    # Manifold at the vertices too: pieces joined by edges are as many as those joined by vertices.
    surface = trimesh.Trimesh(mesh.vertices, mesh.faces, process=False)
    assert len(trimesh.graph.connected_components(surface.face_adjacency)) == surface.body_count


def test_a_ball_has_its_volume(shapes):
    mesh = shapes.mesh(shapes.ball)
    assert shapes.volume(mesh) == pytest.approx(4 / 3 * math.pi * 0.5**3, rel=0.01)
    assert shapes.euler(mesh) == 2


def test_a_vertex_passes_gradients_to_values_and_points():
    points, values = (
        torch.tensor([[0.0, 0, 0], [2, 0, 0]], requires_grad=True),
        torch.tensor([-1.0, 3], requires_grad=True),
    )
    vertex = zero_crossings(points, values, torch.tensor([[0, 1]]))
    vertex[0, 0].backward()
    assert vertex.tolist() == [[0.5, 0, 0]]
    assert values.grad.tolist() == [-0.375, -0.125]
    assert points.grad[:, 0].tolist() == [0.75, 0.25]


def test_tangent_planes_are_those_of_the_triangles(shapes):
    grid = shapes.grid(shapes.cup, 0.2)
    points = grid.points.detach()
    surface = marching_tetrahedra(points, shapes.cup(points), grid.tets)
    areas = surface.mesh.area_normals()
    large = areas.norm(dim=1) > 1e-3
    normals, corners = torch.nn.functional.normalize(areas[large], dim=1), grid.tets[surface.owners[large]].T
    anchors = surface.mesh.vertices[surface.mesh.faces[large]].mean(1) + 0.25 * normals
    heights, found = tangent_planes(points[corners], shapes.cup(points)[corners], anchors)
    torch.testing.assert_close(found, normals, atol=0.01, rtol=0)
    torch.testing.assert_close(heights, torch.full_like(heights, 0.25), atol=1e-3, rtol=0)
