import numpy as np
import pytest
import trimesh
from scipy.ndimage import gaussian_filter

from adele_ns.export.atlas import Atlas
from adele_ns.export.glb import write_glb
from adele_ns.export.painted import Painted
from adele_ns.export.textures import Textures


def written(path, vertices, colour, material):
    """With 50,000 triangles, and a vertex of the atlas for each of the mesh's."""
    random = np.random.default_rng(0)
    faces, up = random.integers(vertices, size=(50_000, 3)), np.tile([0.0, 0, 1], (vertices, 1))
    atlas = Atlas(np.arange(vertices), faces, random.random((vertices, 2)))
    looks = Textures(atlas, np.tile([1.0, 0, 0, 1], (vertices, 1)), colour, colour, material)
    write_glb(Painted(random.random((vertices, 3)), faces, up, looks), path)
    mesh = trimesh.load_mesh(path, process=False)
    assert np.array_equal(mesh.faces, faces) and np.abs(mesh.visual.uv - atlas.uvs).max() < 1e-6
    return mesh.visual.material


def test_a_default_glb_with_busy_textures_is_under_3_mb(tmp_path):
    noise = gaussian_filter(np.random.default_rng(0).normal(128, 100, (2048, 2048, 1)), 3, axes=(0, 1))
    colour = noise.astype(np.uint8).repeat(3, -1)
    material = written(tmp_path / "mesh.glb", 31_000, colour, (colour, np.full_like(colour, (255, 77, 200))))
    assert (tmp_path / "mesh.glb").stat().st_size < 3e6
    assert np.abs(np.asarray(material.baseColorTexture, float) - colour).mean() < 1.5
    assert material.metallicRoughnessTexture.getpixel((9, 9)) == pytest.approx((255, 77, 200), abs=2)
    assert material.metallicFactor == 1 and material.occlusionTexture is not None


def test_photographed_colours_are_matte_and_large_meshes_get_wide_indices(tmp_path):
    material = written(tmp_path / "mesh.glb", 70_000, np.full((64, 64, 3), 90, np.uint8), None)
    assert (material.metallicFactor, material.metallicRoughnessTexture) == (0, None)
    assert material.baseColorTexture.getpixel((9, 9)) == (90, 90, 90)
