"""A seeded job for each kernel, to check and time back ends with."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import interpolate, normalize

from adele_ns.geometry.cameras import Pinholes
from adele_ns.geometry.mesh import Mesh
from adele_ns.geometry.patches import cut, square_offsets, take, transfers, weighted_template
from adele_ns.grid.tetrahedra import marching_tetrahedra
from adele_ns.kernels.backends import using
from adele_ns.kernels.delaunay import delaunay, hull_corners
from adele_ns.kernels.hash_encoding import FEATURES, HashLayout, encode, encode_with_jacobian
from adele_ns.kernels.marching import march
from adele_ns.kernels.patches import Patches, correlate
from adele_ns.kernels.raster import Outline, rasterise, trace_outline

LEVELS, COARSEST, FINEST = 16, 32, 2048
"""The paper's hash grid."""
_VIEWS, _REACH, _RADIUS = 4, 3.0, 0.6


@dataclass(frozen=True)
class Sizes:
    samples: int
    log2_table: int
    grid_points: int
    width: int
    height: int
    patches: int


SMALL = Sizes(1000, 14, 1500, 120, 90, 300)
REALISTIC = Sizes(2**18, 19, 100_000, 800, 600, 2**15)


@dataclass(frozen=True)
class Workload:
    kernel: str
    name: str
    run: Callable[[], Any]
    comparable: Callable[[Any], Sequence[Tensor]] = tuple
    """The result in a form that all back ends agree on."""
    tolerance: float = 0.02
    """As a share of the typical value."""


def uniform(*shape: int, device: torch.device) -> Tensor:
    """Uniform in 0..1, and the same on every device."""
    return torch.rand(shape, generator=torch.Generator().manual_seed(sum(shape))).to(device)


def hash_encodings(samples: int, log2_table: int, device: torch.device) -> Iterator[Workload]:
    """Forward, and backward to the table: first without the Jacobian, then with it."""
    layout = HashLayout.geometric(LEVELS, log2_table, COARSEST, FINEST)
    points, table = uniform(samples, 3, device=device), uniform(layout.entries, FEATURES, device=device)
    cotangents = uniform(layout.width, samples, device=device), uniform(3, layout.width, samples, device=device)
    table.requires_grad_()

    def with_gradient(*outputs: Tensor) -> tuple[Tensor, ...]:
        return *outputs, *torch.autograd.grad(outputs, table, cotangents[: len(outputs)])

    yield Workload(
        "hash_encoding", f"hash encoding, {samples:,} points", lambda: with_gradient(encode(points, table, layout))
    )
    yield Workload(
        "hash_encoding",
        f"hash encoding with Jacobian, {samples:,} points",
        lambda: with_gradient(*encode_with_jacobian(points, table, layout)),
    )


def _cameras(sizes: Sizes) -> Pinholes:
    """On a short arc around the origin."""
    turns = (torch.arange(_VIEWS) + 1)[:, None, None] * torch.tensor([[0, -0.02, 0.15], [0.02, 0, 0], [-0.15, 0, 0]])
    rotations, width, height = torch.linalg.matrix_exp(turns), sizes.width, sizes.height
    intrinsics = torch.tensor([[2.0 * height, 2.0 * height, width / 2, height / 2]] * _VIEWS)
    return Pinholes(intrinsics, rotations, -_REACH * rotations[..., 2], torch.tensor([[width, height]] * _VIEWS))


def _rasterisations(mesh: Mesh, cameras: Pinholes, size: str) -> Iterator[Workload]:
    def inverse_depths(result: tuple[Tensor, Tensor]) -> list[Tensor]:
        return [1 / result[1], result[0] >= 0]

    def by_pixel(outline: Outline) -> list[Tensor]:
        return [torch.zeros_like(depth).flatten().index_add_(0, outline.inner, 1 + outline.fraction)]

    corners = torch.tensor([[-4, -4, 0], [-4, 5, 0.5], [5, -4, 0.3], [5, 5, 0.9]], device=mesh.vertices.device)
    wall = Mesh(corners, mesh.faces.new_tensor([[0, 1, 2], [2, 1, 3]]))
    for each in mesh, wall:
        name = f"raster, {len(each.faces):,} triangles, {size}"
        yield Workload("raster", name, partial(rasterise, each, cameras), inverse_depths, 1e-3)
    with using("reference"):
        depth = rasterise(mesh, cameras)[1]
    yield Workload("raster", f"outlines, {size}", partial(trace_outline, mesh, cameras, depth), by_pixel)


def _correlation(cameras: Pinholes, sizes: Sizes) -> Workload:
    device, count = cameras.eyes.device, sizes.patches
    coarse = uniform(1, _VIEWS, sizes.height // 4, sizes.width // 4, device=device)
    images = (255 * interpolate(coarse, (sizes.height, sizes.width), mode="bilinear")[0]).byte()
    views, offsets = torch.arange(count, device=device) % _VIEWS, square_offsets(5, device)
    centres = ((0.2 + 0.6 * uniform(count, 2, device=device)) * cameras.sizes[0]).floor() + 0.5
    values = take(images, cut(images, views, centres, offsets)).float()
    weights, template = weighted_template(values, torch.ones_like(values))
    sources = (views[:, None] + torch.arange(1, _VIEWS, device=device)) % _VIEWS
    patches = Patches(images, transfers(cameras), offsets, views, centres, weights, template, 0 * weights, sources)
    planes = centres.new_tensor([1 / _REACH, 0, 0]).repeat(count, 1).requires_grad_()

    def run() -> tuple[Tensor, ...]:
        scores = correlate(patches, planes)
        return scores, *torch.autograd.grad(scores.sum(), planes)

    return Workload("patches", f"correlation, {count:,} patches", run, tolerance=0.1)


def workloads(sizes: Sizes, device: torch.device) -> Iterator[Workload]:
    """Built one at a time, around a ball."""
    yield from hash_encodings(sizes.samples, sizes.log2_table, device)

    count, cameras = sizes.grid_points, _cameras(sizes).to(device)
    radii = _RADIUS + (uniform(count, 1, device=device) - 0.5) * 8 / count**0.5
    points = torch.cat([hull_corners(device), normalize(uniform(count, 3, device=device) - 0.5) * radii])
    values = points.norm(dim=1) - _RADIUS
    with using("reference"):
        with using("numba"):
            tets = delaunay(points)
        mesh = marching_tetrahedra(points, values, tets).mesh

    yield from _rasterisations(mesh, cameras, f"{_VIEWS} x {sizes.width}x{sizes.height}")
    yield _correlation(cameras, sizes)
    name = f"marching, {len(tets):,} tetrahedra"
    yield Workload("marching", name, partial(march, values < 0, tets), lambda found: [found[0][found[1]]], 0)
    name = f"Delaunay, {count:,} points"
    yield Workload("delaunay", name, partial(delaunay, points), lambda found: [found.flatten().bincount()[8:]], 0)
