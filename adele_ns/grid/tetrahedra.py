"""The Delaunay grid and the mesh that it cuts from a field."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from adele_ns.geometry.mesh import Mesh
from adele_ns.kernels.delaunay import HULL, delaunay, hull_corners
from adele_ns.kernels.marching import march

FIXED = 8
"""The first points are the hull's corners. They lie outside the region, so the surface is closed whatever is pruned."""
_END_MARGIN = 1e-3  # keeps vertices off the grid points, where they would coincide


@dataclass(frozen=True)
class Surface:
    """A mesh, and where in the grid it came from."""

    mesh: Mesh
    edges: Tensor
    """[vertices, 2] the grid points inside and outside each vertex."""
    owners: Tensor
    """[faces] each triangle's tetrahedron."""


def zero_crossings(points: Tensor, values: Tensor, edges: Tensor) -> Tensor:
    """[M, 3] the linear zero on each of the edges [M, 2], differentiable in the points [N, 3] and their values [N]."""
    inner, outer = edges.T.contiguous()
    below, above = values.index_select(0, inner), values.index_select(0, outer)
    share = (below / (below - above).clamp(max=-1e-12)).clamp(_END_MARGIN, 1 - _END_MARGIN)
    return torch.lerp(points.index_select(0, inner), points.index_select(0, outer), share[:, None])


def marching_tetrahedra(points: Tensor, values: Tensor, tets: Tensor) -> Surface:
    """The zero set of the values' linear interpolation, as in DMTet (Shen et al. 2021). Zero counts as outside.

    An edge from a to b whose values differ in sign gets the vertex a + (b - a) f(a) / (f(a) - f(b)).
    """
    edges, faces, owners = march(values < 0, tets)
    return Surface(Mesh(zero_crossings(points, values, edges), faces), edges, owners)


def tangent_planes(corners: Tensor, values: Tensor, anchors: Tensor) -> tuple[Tensor, Tensor]:
    """The triangles' planes in N tetrahedra with corners [4, N, 3] and values [4, N].

    Returns how far anchors [N, 3] lie outside the planes [N], and the planes' normals [N, 3]. Nothing is divided by
    a tetrahedron's volume, so slivers are harmless.
    """
    a, b, c = (corners[1:] - corners[0]).unbind()
    duals = torch.stack([torch.linalg.cross(b, c), torch.linalg.cross(c, a), torch.linalg.cross(a, b)])
    duals = duals.permute(2, 0, 1).contiguous()
    slope = (duals * (values[1:] - values[0])).sum(1)
    height = values[0] * (duals[:, 0] * a.T).sum(0) + (slope * (anchors - corners[0]).T).sum(0)
    scale = (slope.square().sum(0) + 1e-24).rsqrt()
    return height * scale, (slope * scale).T


class Grid(nn.Module):
    """Points of the region's local frame, which may be optimised, and their tetrahedra."""

    tets: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.points = nn.Parameter(torch.empty(0, 3))
        self.register_buffer("tets", torch.empty(0, 4, dtype=torch.int32))

    def set_points(self, points: Tensor, tets: Tensor | None = None) -> None:
        """Replace all points but the hull's corners by [N, 3], as a new Parameter. By default, triangulate them."""
        self.tets = triangulate(points) if tets is None else tets
        self.points = nn.Parameter(_enclosed(points), requires_grad=self.points.requires_grad)


def _enclosed(points: Tensor) -> Tensor:
    return torch.cat([hull_corners(points.device), points.detach().clamp(-0.99 * HULL, 0.99 * HULL)])


def triangulate(points: Tensor) -> Tensor:
    """The tetrahedra of a grid that is given these points [N, 3]."""
    return delaunay(_enclosed(points))
