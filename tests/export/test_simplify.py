import subprocess
import sys

import numpy as np
import pytest
import torch
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st

from adele_ns.errors import AdeleError
from adele_ns.export.clean import finished_mesh
from adele_ns.export.simplify import simplify
from adele_ns.geometry.mesh import Mesh


@settings(max_examples=15, deadline=None, derandomize=True, database=None)
@given(seed=st.integers(0, 1000), budget=st.integers(4, 3000))
def test_any_surface_stays_a_closed_manifold_of_the_same_topology(shapes, seed, budget):
    waves = 5 * torch.randn(3, 4, generator=torch.Generator().manual_seed(seed))
    raw = shapes.marched(lambda p: torch.maximum((p @ waves).sin().mean(-1) / 5, p.norm(dim=-1) - 0.7))
    before, after = shapes.solid(raw), shapes.solid(simplify(raw, budget))
    assert after.is_watertight and after.is_winding_consistent
    assert (after.euler_number, after.body_count) == (before.euler_number, before.body_count)
    assert len(after.faces) < len(before.faces)


def test_meets_the_budget_with_good_unfolded_triangles_and_the_same_volume(shapes, ring):
    result = shapes.solid(simplify(ring, 500))
    assert len(result.faces) == 500
    assert result.volume == pytest.approx(shapes.solid(ring).volume, rel=2e-3)
    assert np.degrees(result.face_angles.min()) > 8
    assert np.degrees(result.face_adjacency_angles.max()) < 60
    assert shapes.ring_distance(torch.tensor(result.triangles_center)).abs().max() < 0.02


def test_tolerance_empties_flat_sides_and_keeps_their_edges(shapes):
    box = trimesh.creation.box([1, 2, 3]).subdivide_to_size(0.1)
    result = shapes.solid(simplify(shapes.joined(box), 10**6, tolerance=1e-3))
    assert len(result.faces) < len(box.faces) / 50
    assert np.abs(result.face_normals).max(-1).min() > 0.9999
    assert result.area == pytest.approx(22, rel=1e-3)


def test_tolerance_spares_curved_surfaces_in_any_units(shapes):
    ball = shapes.joined(shapes.ball(subdivisions=5))
    fine, coarse = (len(simplify(ball, 10**6, tolerance).faces) for tolerance in (1e-5, 2e-3))
    assert fine == len(ball.faces) > 3 * coarse
    assert len(simplify(Mesh(ball.vertices * 1024, ball.faces), 10**6, 2e-3 * 1024).faces) == coarse


def test_open_meshes_are_refused(ring):
    with pytest.raises(ValueError, match="closed"):
        simplify(Mesh(ring.vertices, ring.faces[1:]), 100)


def test_finishing_drops_cavities_their_contents_and_specks_but_not_a_second_object(shapes):
    cavity = shapes.ball(0.5)
    cavity.invert()
    parts = shapes.ball(), cavity, shapes.ball(0.3), shapes.ball(0.03, (0, 1, 0)), shapes.ball(0.16, (1, 0, 0))
    bodies = shapes.solid(finished_mesh(shapes.StandIn(shapes.joined(*parts))).mesh).split()
    assert sorted(body.extents.max() / 2 for body in bodies) == pytest.approx([0.16, 0.7], abs=0.005)


def test_a_body_that_is_tiny_beside_the_subject_stays_only_if_the_photos_show_it(shapes):
    run = shapes.StandIn(shapes.joined(shapes.ball(), shapes.ball(0.06, (0, 1, 0))))
    run.pixel_width = 0.001
    assert shapes.solid(finished_mesh(run).mesh).body_count == 1
    assert finished_mesh(run).removed == pytest.approx([(0.06 / 0.7) ** 2], rel=0.01)
    run.shown[:] = True
    assert shapes.solid(finished_mesh(run).mesh).body_count == 2


def test_finishing_follows_the_settings(shapes, ring):
    run = shapes.StandIn(ring)
    run.settings.max_faces = 300
    assert len(finished_mesh(run).mesh.faces) == 300
    run.settings.max_faces = None
    assert torch.equal(finished_mesh(run).mesh.vertices, ring.vertices)


def test_finishing_needs_no_more_libraries_than_the_core():
    absent = ["nerfstudio", "trimesh", "open3d", "cv2", "PIL", "rich", "tyro", "xatlas", "manifold3d", "skimage"]
    code = f"import sys; sys.modules.update(dict.fromkeys({absent})); import adele_ns.export.clean"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_an_empty_reconstruction_is_an_error(shapes):
    with pytest.raises(AdeleError, match="no surface"):
        finished_mesh(shapes.StandIn(shapes.marched(lambda p: p.norm(dim=-1) + 1)))
