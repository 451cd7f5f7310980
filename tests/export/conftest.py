"""Analytic stand-ins for a trained run and its photos."""

from dataclasses import dataclass, field
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import trimesh
from torch.nn.functional import normalize

from adele_ns.geometry.cameras import Pinholes
from adele_ns.geometry.mesh import Mesh
from adele_ns.geometry.region import Region
from adele_ns.geometry.views import Views
from adele_ns.grid.tetrahedra import marching_tetrahedra
from adele_ns.kernels.delaunay import delaunay, hull_corners
from adele_ns.kernels.raster import rasterise

SIZE, FOCAL, DISTANCE = 96, 150.0, 3.0


def pattern(points):
    """The true colour: finer than a simplified mesh's triangles."""
    return 0.5 + 0.3 * torch.sin(15 * points + 6 * points.roll(1, -1))


@dataclass
class StandIn:
    """What export needs of a Reconstruction."""

    surface: Mesh
    colour: object = pattern
    pixel_width: float = DISTANCE / FOCAL
    settings: object = field(default_factory=lambda: SimpleNamespace(max_faces=250_000))
    shown: torch.Tensor = field(default_factory=lambda: torch.zeros(1, 1, 1, dtype=torch.bool))
    has_masks: bool = True
    has_support: bool = False
    region = Region(torch.zeros(3), torch.eye(3), torch.ones(3))

    def mesh(self):
        return self.surface

    def shade(self, points, normals, directions):
        assert ((normals * directions).sum(-1) < 0).all()
        return self.colour(points)


class Shapes:
    StandIn, pattern = StandIn, staticmethod(pattern)

    def __init__(self):
        inner = torch.rand(60_000, 3, generator=torch.Generator().manual_seed(0)) * 2 - 1
        self._points = torch.cat([hull_corners(inner.device), inner])
        self._tets = delaunay(self._points)

    def marched(self, distance):
        """Raw marching tetrahedra, with slivers, and tiny edges where the field is exactly zero."""
        values = distance(self._points)
        return marching_tetrahedra(self._points, values * (values.abs() > 1e-3), self._tets).mesh

    @staticmethod
    def ring_distance(points):
        return torch.hypot(points[:, :2].norm(dim=-1) - 0.55, points[:, 2]) - 0.25

    @staticmethod
    def joined(*parts):
        whole = trimesh.util.concatenate(parts)
        return Mesh(torch.tensor(whole.vertices).float(), torch.tensor(whole.faces))

    @staticmethod
    def ball(radius=0.7, centre=(0, 0, 0), subdivisions=3):
        return trimesh.creation.icosphere(subdivisions, radius).apply_translation(centre)

    @staticmethod
    def solid(mesh):
        return trimesh.Trimesh(mesh.vertices.numpy(), mesh.faces.numpy(), process=False)

    @staticmethod
    def photograph(mesh, count, heights=(-0.9, 0.9), colour=pattern):
        """Views from a spiral between two heights on the unit sphere, with green where the masks are empty."""
        z, turn = torch.linspace(*heights, count), 2.4 * torch.arange(count)
        forward = -torch.stack([(1 - z**2).sqrt() * turn.cos(), (1 - z**2).sqrt() * turn.sin(), z], -1)
        right = normalize(torch.linalg.cross(forward, torch.tensor([[0.0, 0, 1]])), dim=-1)
        rotations = torch.stack([right, torch.linalg.cross(forward, right), forward], -1)
        intrinsics = torch.tensor([FOCAL, FOCAL, SIZE / 2, SIZE / 2]).repeat(count, 1)
        cameras = Pinholes(intrinsics, rotations, -DISTANCE * forward, torch.full((count, 2), SIZE))
        depth = rasterise(mesh, cameras)[1][..., None]
        rays = torch.stack([cameras[view : view + 1].rays() for view in range(count)])
        rgb = colour(cameras.eyes[:, None, None] + rays * depth.clamp(max=9))
        rgba = torch.where(depth.isfinite(), torch.cat([rgb, torch.ones_like(depth)], -1), torch.tensor([0, 1, 0, 0]))
        return Views(cameras, (255 * rgba).round().byte(), torch.ones(count, SIZE, SIZE, dtype=torch.bool), True)


@pytest.fixture(scope="session")
def shapes():
    return Shapes()


@pytest.fixture(scope="session")
def ring(shapes):
    return shapes.marched(shapes.ring_distance)


@pytest.fixture(scope="session")
def ring_views(shapes, ring):
    return shapes.photograph(ring, 20)


@pytest.fixture(scope="session")
def model_to_input():
    matrix = trimesh.transformations.rotation_matrix(1.1, [1, 2, 3]) @ np.diag([7.0, 7, 7, 1])
    matrix[:3, 3] = [30, -20, 10]
    return matrix
