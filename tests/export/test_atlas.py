import numpy as np
import pytest
import trimesh

from adele_ns.export.atlas import unwrap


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
    atlas = unwrap(vertices, faces, 256)
    assert np.array_equal(atlas.sources[atlas.faces], faces) and 0 <= atlas.uvs.min() < atlas.uvs.max() <= 1
    drawn, true = np.diff(atlas.uvs[atlas.faces], axis=1), np.diff(vertices[faces], axis=1)
    assert np.abs(np.linalg.det(drawn)).sum() / 2 > 0.45
    assert (np.linalg.norm(drawn, axis=-1) < np.linalg.norm(true, axis=-1) + 0.02).all()
