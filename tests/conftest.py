import os
from dataclasses import dataclass, fields, is_dataclass, replace

import pytest
import torch

from adele_ns.geometry.cameras import Pinholes
from adele_ns.geometry.views import Views
from adele_ns.grid.refinement import band_lattice
from adele_ns.grid.tetrahedra import Grid, marching_tetrahedra
from adele_ns.kernels.backends import BACKENDS, KERNELS, Backend, using
from adele_ns.kernels.raster import rasterise

CUDA = torch.cuda.is_available()
if not CUDA:
    os.environ["TRITON_INTERPRET"] = "1"  # read when triton and the kernels are imported


def moved(value, device):
    """With every tensor inside on the device."""
    if isinstance(value, torch.Tensor):
        return value.to(device)
    if is_dataclass(value):
        return replace(value, **{field.name: moved(getattr(value, field.name), device) for field in fields(value)})
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(moved(part, device) for part in value)
    return value


class OnCuda:
    """A kernel's module that takes and returns CPU tensors, so that one test serves every device."""

    def __init__(self, module):
        self.module = module

    def __getattr__(self, name):
        return lambda *arguments: moved(getattr(self.module, name)(*moved(arguments, "cuda")), "cpu")


@dataclass(frozen=True, eq=False)
class CudaBackend(Backend):
    def module(self, kernel):
        return OnCuda(super().module(kernel))


def conformers():
    """The back ends to test, by name. One that is installed but does not load stays in, and fails."""
    found = {name: each for name, each in BACKENDS.items() if each.installed and (CUDA or not each.external)}
    if CUDA:
        found |= {name: CudaBackend(**vars(each)) for name, each in found.items() if each.device == "cuda"}
        found["reference-cuda"] = CudaBackend("reference", "reference.{}", tuple(set(KERNELS) - {"delaunay"}), "cuda")
    return found


CONFORMERS = conformers()


def pytest_report_header():
    return f"back ends: {', '.join(CONFORMERS)}; {torch.cuda.get_device_name() if CUDA else 'Triton is interpreted'}"


def pytest_generate_tests(metafunc):
    """A test that takes `backend` runs on each back end that has the kernels in its `kernel` mark, or else marching."""
    if "backend" in metafunc.fixturenames:
        mark = metafunc.definition.get_closest_marker("kernel") or pytest.mark.kernel("marching")
        names = [name for name, each in CONFORMERS.items() if set(mark.args) <= set(each.kernels)]
        metafunc.parametrize("backend", [name for name in names if name != mark.kwargs.get("but")], indirect=True)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not CUDA:
        pytest.skip("needs a CUDA device")


@pytest.fixture
def backend(request):
    with using(CONFORMERS[request.param]):
        yield request.param


class Shapes:
    """Small solids, cameras and photos with known answers."""

    @staticmethod
    def ball(points, radius=0.5):
        return points.norm(dim=-1) - radius

    @staticmethod
    def cup(points):
        """A ball with a dent from above that no silhouette shows."""
        return (points.norm(dim=-1) - 0.6).maximum(0.4 - (points - torch.tensor([0, 0, 0.6])).norm(dim=-1))

    @staticmethod
    def grid(distance, side=0.06):
        grid = Grid()
        grid.set_points(band_lattice(distance, torch.ones(3), side, 0))
        return grid

    def mesh(self, distance, side=0.06):
        grid = self.grid(distance, side)
        return marching_tetrahedra(grid.points.detach(), distance(grid.points.detach()), grid.tets).mesh

    @staticmethod
    def cameras(count, size=64, reach=3.0):
        """On a spiral over most of a sphere, looking at the origin."""
        index = torch.arange(count) + 0.5
        z, angle = 0.97 - 1.6 * index / count, 2.39996 * index
        back = torch.stack([(1 - z**2).sqrt() * angle.cos(), (1 - z**2).sqrt() * angle.sin(), z], 1)
        right = torch.nn.functional.normalize(torch.linalg.cross(torch.tensor([[0, 0, 1.0]]), back), dim=-1)
        rotations = torch.stack([right, torch.linalg.cross(-back, right), -back], -1)
        intrinsics = torch.tensor([1.8, 1.8, 0.5, 0.5]).repeat(count, 1) * size
        return Pinholes(intrinsics, rotations, back * reach, torch.full((count, 2), size))

    def views(self, distance, count=24, size=96, masks=True):
        """Photos of a mottled solid, on grey."""
        cameras = self.cameras(count, size)
        depths = rasterise(self.mesh(distance, 0.03), cameras)[1]
        view, y, x = depths.isfinite().nonzero().T
        rays = cameras.directions(view, torch.stack([x, y], 1) + 0.5)
        points = cameras.eyes[view] + rays * depths[view, y, x, None]
        waves = torch.randn(3, 3, 12, generator=torch.Generator().manual_seed(0)) * 14
        colours = (0.5 + 0.07 * (points @ waves).sin().sum(-1).T).clamp(0, 1)
        rgba = torch.tensor([128, 128, 128, 0 if masks else 255], dtype=torch.uint8).repeat(count, size, size, 1)
        rgba[view, y, x] = torch.nn.functional.pad(colours * 255, (0, 1), value=255).round().byte()
        return Views(cameras, rgba, torch.ones_like(depths, dtype=torch.bool), masks)

    @staticmethod
    def volume(mesh):
        return float((mesh.area_normals().double() * mesh.vertices[mesh.faces[:, 0]]).sum() / 3)

    @staticmethod
    def euler(mesh):
        return len(mesh.vertices) - len(mesh.faces) // 2

    @staticmethod
    def is_closed(mesh):
        """Every directed edge occurs once, and so does its reverse."""
        start, end = mesh.faces.long().flatten(), mesh.faces.long().roll(-1, 1).flatten()
        forward, backward = start << 32 | end, end << 32 | start
        return len(forward.unique()) == len(forward) and torch.equal(forward.sort().values, backward.sort().values)


@pytest.fixture(scope="session")
def shapes():
    return Shapes()
