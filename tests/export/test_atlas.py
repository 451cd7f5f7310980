import numpy as np
import pytest
import trimesh

from adele_ns.export.atlas import unwrap
from adele_ns.export.packing import pack
from adele_ns.export.texels import GUTTER, rasterise


def cut_ball(seed):
    """A ball with a flat side, as at a region's wall, where some triangles are split into slivers."""
    random, ball = np.random.default_rng(seed), trimesh.creation.icosphere(2)
    vertices, faces = np.maximum(ball.vertices, [-9, -0.2, -9]), np.array(ball.faces)
    split = random.choice(np.flatnonzero((vertices[faces, 1] == -0.2).all(1)), 20, replace=False)
    (a, b, c), new = faces[split].T, len(vertices) + np.arange(20)
    on_edges = vertices[a] + (vertices[b] - vertices[a]) * 10 ** random.uniform(-4, 0, (20, 1))
    faces = np.vstack([np.delete(faces, split, 0), np.c_[a, b, new], np.c_[b, c, new], np.c_[c, a, new]])
    return np.vstack([vertices, on_edges]).astype(np.float32), faces


@pytest.mark.parametrize("seed", [0, 7, 34, 73, 165, 230])  # xatlas alone fills 21 to 35% for all but the first
def test_slivers_neither_empty_the_atlas_nor_stretch_across_it(seed):
    vertices, faces = cut_ball(seed)
    atlas = unwrap(vertices, faces, 256, np.ones(len(faces), bool))
    assert np.array_equal(atlas.sources[atlas.faces], faces) and 0 <= atlas.uvs.min() < atlas.uvs.max() <= 1
    drawn, true = np.diff(atlas.uvs[atlas.faces], axis=1), np.diff(vertices[faces], axis=1)
    assert np.abs(np.linalg.det(drawn)).sum() / 2 > 0.45
    assert (np.linalg.norm(drawn, axis=-1) < np.linalg.norm(true, axis=-1) + 0.02).all()


def test_the_texture_is_spent_on_what_was_seen():
    ball = trimesh.creation.icosphere(3)
    seen = ball.triangles_center[:, 2] > -0.2
    seen[np.flatnonzero(seen)[0]] = False  # too small for a chart of its own
    atlas = unwrap(ball.vertices, ball.faces, 1024, seen)
    areas = np.abs(np.linalg.det(np.diff(atlas.uvs[atlas.faces], axis=1))) / 2
    density, below = areas / ball.area_faces, ball.triangles_center[:, 2] <= -0.2
    assert np.median(density[below]) / np.median(density[~below]) == pytest.approx(1 / 16, rel=0.2)
    assert density[~below].min() > np.median(density[~below]) / 3 and areas[seen].sum() > 0.5


def test_packed_charts_keep_their_shapes_and_their_distance_and_fill_the_square():
    random, triangle = np.random.default_rng(0), np.array([[0, 1, 2]])
    shapes = random.normal(size=(150, 3, 2)) * random.uniform(0.1, 1, (150, 1, 1))
    packed = np.stack(pack([(shape, triangle) for shape in shapes], 512))
    before, after = (np.linalg.det(np.diff(part, axis=1)) / 2 for part in (shapes, packed))
    assert after / before == pytest.approx(np.median(after / before), rel=1e-4) and np.abs(after).sum() > 0.6
    assert 0 < packed.min() < packed.max() < 1
    claims = sum(rasterise((512 * shape @ [1, 1j])[None], 512, 512, 0.95 * GUTTER)[0] >= 0 for shape in packed)
    assert claims.max() == 1


def test_more_charts_than_texels_still_pack():
    packed = np.stack(pack([(np.array([[0.0, 0], [1, 0], [0, 1]]), np.array([[0, 1, 2]]))] * 400, 16))
    assert 0 < packed.min() < packed.max() < 1 and len(np.unique(packed.mean(1), axis=0)) == 400
