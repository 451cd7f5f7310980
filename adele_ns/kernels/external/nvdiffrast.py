"""Rasterisation by nvdiffrast, which snaps vertices to a sixteenth of a pixel. Outlines are traced by our kernel."""

from functools import cache

import nvdiffrast
import nvdiffrast.torch as dr
import torch
from torch import Tensor

from adele_ns.geometry.mesh import Mesh
from adele_ns.kernels.backends import own_implementation
from adele_ns.kernels.raster import Outline

if tuple(map(int, nvdiffrast.__version__.split(".")[:2])) < (0, 4):
    raise ImportError(f"nvdiffrast {nvdiffrast.__version__} is older than 0.4")

SUBPIXELS = 16
MOST_FACES = 2**23
"""Half of the library's limit, which also counts the pieces of clipped triangles."""
DEEPEST = 1000
"""The largest ratio of depths that its depth buffer is trusted with. It cannot draw right up to the camera."""


@cache
def _context(device: torch.device) -> dr.RasterizeCudaContext:
    return dr.RasterizeCudaContext(device)


def _front_faces(clip: Tensor, faces: Tensor, size: Tensor) -> Tensor:
    """The faces, with the back ones collapsed, since the library draws both sides.

    Sides are told after snapping, which turns some slivers over: leaving those out would open cracks.
    """
    snapped = (clip[:, :2] * clip[:, 3:].reciprocal() * (size * (SUBPIXELS / 2))).round().double()
    a, b, c = snapped[faces].unbind(1)
    (x1, y1), (x2, y2) = (b - a).unbind(1), (c - a).unbind(1)
    return (faces * (x1 * y2 <= y1 * x2)[:, None]).contiguous()


def _draw(scaled: Tensor, faces: Tensor, height: int, width: int) -> tuple[Tensor, Tensor]:
    """Faces and depths [H, W] for vertices [N, 3] given as depth * (u, v, 1). Its first row is at y = -1, as ours."""
    size, w = scaled.new_tensor([width, height]), scaled[:, 2:]
    clip = torch.cat([scaled[:, :2] * (2 / size) - w, w - w.min(), w], 1)  # the near plane is at half the least depth
    drawn, _ = dr.rasterize(_context(clip.device), clip[None], _front_faces(clip, faces, size), (height, width))
    first, second, _, number = drawn[0].unbind(-1)
    face = number.int() - 1
    a, b, c = w[:, 0][faces[face]].unbind(-1)
    return face, torch.where(face >= 0, c + first * (a - c) + second * (b - c), torch.inf)


def rasterise(mesh: Mesh, projections: Tensor, height: int, width: int) -> tuple[Tensor, Tensor]:
    own = own_implementation("raster", projections.device)
    if not 0 < len(mesh.faces) <= MOST_FACES:
        return own.rasterise(mesh, projections, height, width)
    faces = mesh.faces.int()
    face = faces.new_empty(len(projections), height, width)
    depth = torch.empty_like(face, dtype=torch.float32)
    for view, projection in enumerate(projections):
        scaled = (mesh.vertices.detach().double() @ projection[:, :3].T.double() + projection[:, 3]).detach().float()
        nearest, farthest = scaled[:, 2].aminmax()
        if nearest * DEEPEST > farthest.abs():
            face[view], depth[view] = _draw(scaled, faces, height, width)
        else:
            face[view], depth[view] = (part[0] for part in own.rasterise(mesh, projection[None], height, width))
    return face, depth


def trace_outline(mesh: Mesh, projections: Tensor, gaps: Tensor, depth: Tensor) -> Outline:
    return own_implementation("raster", depth.device).trace_outline(mesh, projections, gaps, depth)
