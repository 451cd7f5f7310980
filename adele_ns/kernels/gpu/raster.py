"""Rasterisation by atomic minima of depth and face. A thread draws a small triangle, and many share a large one."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from adele_ns.geometry.mesh import Mesh
from adele_ns.kernels.gpu.blocks import BLOCK, blocks
from adele_ns.kernels.raster import Outline
from adele_ns.kernels.reference.raster import NOTHING, outline_of_edges, unpack

SMALL = 64
"""The most pixels in the bounding box of a triangle that one thread draws."""
SHARERS = 8
"""Programs that share a larger one."""
_SIZES = ["face_count", "vertex_count", "height", "width"]


@triton.jit
def _corner(screen: tl.tensor, vertex: tl.tensor) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    return tl.load(screen + 3 * vertex), tl.load(screen + 3 * vertex + 1), tl.load(screen + 3 * vertex + 2)


@triton.jit
def _span(a: tl.tensor, b: tl.tensor, c: tl.tensor, ahead: tl.tensor, size: int) -> tuple[tl.tensor, tl.tensor]:
    """The first pixel centre that three coordinates enclose, and how many. Anything, if the triangle is not ahead."""
    first = tl.minimum(tl.maximum(tl.ceil(tl.minimum(tl.minimum(a, b), c)), 0.0), size)
    end = tl.minimum(tl.maximum(tl.floor(tl.maximum(tl.maximum(a, b), c)) + 1, 0.0), size)
    return tl.where(ahead, first.to(tl.int32), 0), tl.where(ahead, (end - first).to(tl.int32), size)


@triton.jit(do_not_specialize=_SIZES)
def draw_kernel(
    screen: tl.tensor,
    faces: tl.tensor,
    large: tl.tensor,
    nearest: tl.tensor,
    face_count: int,
    vertex_count: int,
    height: int,
    width: int,
    SMALL: tl.constexpr,
    SHARED: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """Draws the small triangles and flags the others in `large` [V, F]; or, shared, draws those it lists [N, 2]."""
    lane = tl.arange(0, BLOCK)
    if SHARED:
        view, face = tl.load(large + 2 * tl.program_id(0)), tl.load(large + 2 * tl.program_id(0) + 1) + 0 * lane
        rank, stride = tl.program_id(1) * BLOCK + lane, tl.num_programs(1) * BLOCK
    else:
        view, face = tl.program_id(1).to(tl.int64), tl.minimum(tl.program_id(0) * BLOCK + lane, face_count - 1)
        rank, stride = 0 * lane, 1
    screen += 3 * view * vertex_count
    xa, ya, za = _corner(screen, tl.load(faces + 3 * face))
    xb, yb, zb = _corner(screen, tl.load(faces + 3 * face + 1))
    xc, yc, zc = _corner(screen, tl.load(faces + 3 * face + 2))
    ahead = (za > 0) & (zb > 0) & (zc > 0)
    left, columns = _span(xa, xb, xc, ahead, width)
    top, rows = _span(ya, yb, yc, ahead, height)
    front = ((yb - ya) * (xc - xa) > (xb - xa) * (yc - ya)) == (za * zb * zc > 0)
    area = tl.where(front & ((za > 0) | (zb > 0) | (zc > 0)), columns * rows, 0)
    if not SHARED:
        tl.store(large + view * face_count + face, area > SMALL)
        area = tl.where(area > SMALL, 0, area)
    columns = tl.maximum(columns, 1)
    while tl.max(area - rank) > 0:
        x, y = left + rank % columns, top + rank // columns
        # Without fused multiply-adds, both sides of an edge get the same value with opposite signs.
        wa = ((yb - y) * (xc - x) - (xb - x) * (yc - y)) * zb * zc
        wb = ((yc - y) * (xa - x) - (xc - x) * (ya - y)) * zc * za
        wc = ((ya - y) * (xb - x) - (xa - x) * (yb - y)) * za * zb
        depth = (wa * za + wb * zb + wc * zc) / tl.maximum(wa + wb + wc, 1e-30)
        covered = (rank < area) & (wa >= 0) & (wb >= 0) & (wc >= 0) & (depth > 0)
        key = depth.to(tl.int32, bitcast=True).to(tl.int64) << 32 | face
        tl.atomic_min(nearest + (view * height + y) * width + x, key, covered, sem="relaxed")
        rank += stride


@triton.jit(do_not_specialize=_SIZES[:2])
def rim_kernel(
    screen: tl.tensor,
    faces: tl.tensor,
    rim: tl.tensor,
    edges: tl.tensor,
    face_count: int,
    vertex_count: int,
    EDGES: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """Flags in `rim` [V, N] the vertices of back faces; or in `edges` [V, F, 3] the front edges between such."""
    view = tl.program_id(1).to(tl.int64)
    face = tl.minimum(tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), face_count - 1)
    first = view * vertex_count
    a, b = first + tl.load(faces + 3 * face), first + tl.load(faces + 3 * face + 1)
    c = first + tl.load(faces + 3 * face + 2)
    xa, ya, za = _corner(screen, a)
    xb, yb, zb = _corner(screen, b)
    xc, yc, zc = _corner(screen, c)
    front = ((yb - ya) * (xc - xa) > (xb - xa) * (yc - ya)) & (za > 0) & (zb > 0) & (zc > 0)
    if EDGES:
        rim_a, rim_b, rim_c = tl.load(rim + a, front, 0), tl.load(rim + b, front, 0), tl.load(rim + c, front, 0)
        edges += 3 * (view * face_count + face)
        tl.store(edges, rim_a & rim_b)
        tl.store(edges + 1, rim_b & rim_c)
        tl.store(edges + 2, rim_c & rim_a)
    else:
        tl.store(rim + a, 1, ~front)
        tl.store(rim + b, 1, ~front)
        tl.store(rim + c, 1, ~front)


def _project(mesh: Mesh, projections: Tensor) -> Tensor:
    """[V, N, 3] u - 0.5, v - 0.5 and depth: pixel centres become whole numbers."""
    screen = projections[:, None, :, 3].addcmul(projections[:, None, :, 0], mesh.vertices.detach()[:, :1]).contiguous()
    for axis in 1, 2:
        screen.addcmul_(projections[:, None, :, axis], mesh.vertices.detach()[:, axis, None])
    depth = screen[..., 2:]
    screen[..., :2].div_(depth.masked_fill_(depth.abs() < 1e-6, -1e-6)).sub_(0.5)
    return screen


def rasterise(mesh: Mesh, projections: Tensor, height: int, width: int) -> tuple[Tensor, Tensor]:
    screen, faces = _project(mesh, projections), mesh.faces.int().contiguous()
    nearest = faces.new_full((len(screen), height, width), NOTHING, dtype=torch.long)

    def draw(grid: tuple[int, int], large: Tensor, shared: bool) -> None:
        sizes = len(faces), len(mesh.vertices), height, width
        draw_kernel[grid](screen, faces, large, nearest, *sizes, SMALL, shared, BLOCK, enable_fp_fusion=False)

    large = faces.new_empty(len(screen), len(faces), dtype=torch.int8)
    draw((blocks(len(faces)), len(screen)), large, shared=False)
    listed = large.nonzero().contiguous()
    draw((len(listed), SHARERS), listed, shared=True)
    return unpack(nearest)


def trace_outline(mesh: Mesh, projections: Tensor, gaps: Tensor, depth: Tensor) -> Outline:
    screen, faces = _project(mesh, projections), mesh.faces.int().contiguous()
    rim = faces.new_zeros(screen.shape[:2], dtype=torch.int8)
    edges = rim.new_empty(len(screen), *faces.shape)
    for second in False, True:
        rim_kernel[blocks(len(faces)), len(screen)](
            screen, faces, rim, edges, len(faces), len(mesh.vertices), second, BLOCK, enable_fp_fusion=False
        )
    view, face, k = edges.nonzero().unbind(1)
    ends = screen[view, torch.stack([faces[face, k], faces[face, (k + 1) % 3]])]
    ends[..., 2].reciprocal_()
    return outline_of_edges(view, face, ends, gaps, depth)
