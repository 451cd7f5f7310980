import numpy as np
import pytest
import torch
import trimesh

from adele_ns.demo.studio import spiral
from adele_ns.geometry.cameras import Pinholes


@pytest.fixture
def cameras_at():
    """Square cameras with a focal length equal to their width, which look at one point."""

    def make(eyes, target=(0, 0, 0), width=100):
        eyes = np.array(eyes, float)
        forward = trimesh.unitize(target - eyes)
        right = trimesh.unitize(np.cross(forward, [0.1, 1, 0.2]))
        return Pinholes(
            torch.tensor([[width, width, width / 2, width / 2]] * len(eyes), dtype=torch.float64),
            torch.tensor(np.stack([right, np.cross(forward, right), forward], -1)),
            torch.tensor(eyes),
            torch.full((len(eyes), 2), width),
        )

    return make


@pytest.fixture
def all_round(cameras_at):
    """A pixel is 0.05 wide at the origin."""
    return cameras_at(5 * spiral(16))


@pytest.fixture
def sphere():
    def make(radius=1.0, centre=(0, 0, 0), subdivisions=4):
        return trimesh.creation.icosphere(subdivisions, radius).apply_translation(centre)

    return make


@pytest.fixture
def sheet():
    """A rectangle of two triangles that faces up."""

    def make(x, y, z):
        return trimesh.Trimesh([[a, b, z] for b in y for a in x], [[0, 1, 2], [3, 2, 1]])

    return make


@pytest.fixture
def saved(tmp_path):
    """Writes a mesh, or an array as a point cloud."""

    def save(surface, name="truth.ply"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        (trimesh.PointCloud(surface) if isinstance(surface, np.ndarray) else surface).export(path)
        return path

    return save
