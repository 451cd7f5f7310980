"""Visibility: which triangle each pixel sees, and where outlines pass between pixels. No gradients."""

from typing import NamedTuple

from torch import Tensor

from adele_ns.geometry.cameras import Pinholes
from adele_ns.geometry.mesh import Mesh
from adele_ns.kernels.backends import implementation

OUTLINE_GAP = 3.0
"""The least jump in depth that counts as an outline, in pixel widths."""


class Outline(NamedTuple):
    """N places where the mesh ends, or hides itself, between two pixels of a row or a column."""

    inner: Tensor
    """[N] the pixel that sees the nearer surface, as an index into the flattened [V, H, W]."""
    outer: Tensor
    """[N] its neighbour, which sees past that surface."""
    fraction: Tensor
    """[N] how far the outline lies from the inner pixel's centre towards the outer's, in 0..1."""
    depth: Tensor
    """[N] the outline's depth."""
    face: Tensor
    """[N] the front-facing triangle whose edge it is."""


def rasterise(mesh: Mesh, cameras: Pinholes) -> tuple[Tensor, Tensor]:
    """The nearest front-facing triangle at each pixel centre (int32, -1 for none) and its depth (inf for none).

    Both are [V, H, W], at the largest of the cameras' sizes. A centre on a shared edge belongs to both triangles, so
    a closed mesh shows no cracks. Triangles may reach behind the camera.
    """
    width, height = cameras.sizes.amax(0).tolist()
    return implementation("raster", mesh.vertices.device).rasterise(mesh, cameras.projections(), height, width)


def trace_outline(mesh: Mesh, cameras: Pinholes, depth: Tensor) -> Outline:
    """The visible outlines of a closed mesh, given `rasterise`'s depth.

    Triangles are often smaller than pixels, so the one under a pixel seldom owns the outline beside it. Every edge
    between vertices of back-facing triangles is a candidate, and the outermost between two pixels wins.
    """
    gaps = 1 + OUTLINE_GAP / cameras.intrinsics[:, 0]
    return implementation("raster", depth.device).trace_outline(mesh, cameras.projections(), gaps, depth)
