"""Rasterisation for meshes whose triangles are mostly smaller than a pixel. Threads take a view each."""

import numpy as np
import torch
from numba import prange
from numpy import float32 as f32
from numpy import uint32 as u32
from torch import Tensor

from adele_ns.geometry.mesh import Mesh
from adele_ns.kernels.cpu.jit import Array, array, empty, exact, inlined, serial, threaded
from adele_ns.kernels.raster import Outline

Vector = tuple[float, float, float]
BLOCK = 1024


@serial
def _project(vertices: Array, matrix: Array) -> Array:
    """[N, 3] u - 0.5, v - 0.5 and depth: pixel centres become whole numbers."""
    screen = np.empty((len(vertices), 3), f32)
    for i in range(len(vertices)):
        x, y, z = vertices[i, 0], vertices[i, 1], vertices[i, 2]
        depth = matrix[2, 0] * x + matrix[2, 1] * y + matrix[2, 2] * z + matrix[2, 3]
        depth = depth if abs(depth) > f32(1e-6) else f32(-1e-6)
        screen[i, 0] = (matrix[0, 0] * x + matrix[0, 1] * y + matrix[0, 2] * z + matrix[0, 3]) / depth - f32(0.5)
        screen[i, 1] = (matrix[1, 0] * x + matrix[1, 1] * y + matrix[1, 2] * z + matrix[1, 3]) / depth - f32(0.5)
        screen[i, 2] = depth
    return screen


@inlined
def _corner(screen: Array, faces: Array, face: int, k: int) -> Vector:
    vertex = u32(faces[face, k])
    return screen[vertex, 0], screen[vertex, 1], screen[vertex, 2]


@inlined
def _turns_to_camera(a: Vector, b: Vector, c: Vector) -> bool:
    return (b[1] - a[1]) * (c[0] - a[0]) > (b[0] - a[0]) * (c[1] - a[1])


@inlined
def _box(a: Vector, b: Vector, c: Vector) -> tuple[f32, f32, f32, f32]:
    """The first and last column and row of pixel centres in a triangle's bounding box."""
    left, right = np.ceil(min(a[0], b[0], c[0])), np.floor(max(a[0], b[0], c[0]))
    return left, right, np.ceil(min(a[1], b[1], c[1])), np.floor(max(a[1], b[1], c[1]))


@exact
def _draw(a: Vector, b: Vector, c: Vector, face: int, ids: Array, depths: Array) -> None:
    """Draw one triangle. Strict arithmetic gives both sides of an edge the same value with opposite signs."""
    height, width = ids.shape
    left, right, top, bottom = 0, width - 1, 0, height - 1
    if min(a[2], b[2], c[2]) > 0:
        box = _box(a, b, c)
        left, right = int(max(box[0], 0)), int(min(box[1], right))
        top, bottom = int(max(box[2], 0)), int(min(box[3], bottom))
    za, zb, zc = np.float64(a[2]), np.float64(b[2]), np.float64(c[2])
    for y in range(top, bottom + 1):
        ay, by, cy = np.float64(a[1]) - y, np.float64(b[1]) - y, np.float64(c[1]) - y
        for x in range(left, right + 1):
            ax, bx, cx = np.float64(a[0]) - x, np.float64(b[0]) - x, np.float64(c[0]) - x
            wa, wb, wc = (by * cx - bx * cy) * zb * zc, (cy * ax - cx * ay) * zc * za, (ay * bx - ax * by) * za * zb
            if (wa >= 0) & (wb >= 0) & (wc >= 0):
                depth = (wa * za + wb * zb + wc * zc) / (wa + wb + wc)
                if 0 < depth < depths[y, x]:
                    ids[y, x], depths[y, x] = face, depth


@serial
def _rasterise_view(screen: Array, faces: Array, ids: Array, depths: Array) -> None:
    ids[:], depths[:] = -1, np.inf
    survivors = np.empty(BLOCK, np.int64)
    for start in range(0, len(faces), BLOCK):
        count = 0
        for face in range(start, min(start + BLOCK, len(faces))):  # no branch here: none could be predicted
            a, b, c = _corner(screen, faces, face, 0), _corner(screen, faces, face, 1), _corner(screen, faces, face, 2)
            left, right, top, bottom = _box(a, b, c)
            covers = _turns_to_camera(a, b, c) & (left <= right) & (top <= bottom)
            survivors[count] = face
            count += (max(a[2], b[2], c[2]) > 0) & (covers | (min(a[2], b[2], c[2]) <= 0))
        for face in survivors[:count]:
            a, b, c = _corner(screen, faces, face, 0), _corner(screen, faces, face, 1), _corner(screen, faces, face, 2)
            _draw(a, b, c, face, ids, depths)


@threaded
def _rasterise(vertices: Array, faces: Array, projections: Array, ids: Array, depths: Array) -> None:
    for view in prange(len(projections)):
        _rasterise_view(_project(vertices, projections[view]), faces, ids[view], depths[view])


def rasterise(mesh: Mesh, projections: Tensor, height: int, width: int) -> tuple[Tensor, Tensor]:
    depths, ids = empty(len(projections), height, width), empty(len(projections), height, width, dtype=np.int32)
    _rasterise(array(mesh.vertices), array(mesh.faces, np.int32), array(projections), ids.numpy(), depths.numpy())
    return ids, depths


@inlined
def _cross_lines(
    a: Vector, b: Vector, face: int, gap: float, depths: Array, slots: Array, found: Array, count: int
) -> int:
    """Record where the edge from a to b passes between two pixels. Returns the new number of rows in `found`."""
    height, width = depths.shape
    flat = depths.reshape(-1)
    for along in range(2):  # between pixels of a row, then of a column
        across = 1 - along
        step, line_step, length, lines = (1, width, width, height) if along == 0 else (width, 1, height, width)
        first, last = np.ceil(min(a[across], b[across])), np.ceil(max(a[across], b[across]))
        forward = (b[across] < a[across]) == (along == 0)  # whether the outside lies towards higher indices
        for line in range(int(max(first, 0)), int(min(last, lines))):
            share = (line - a[across]) / (b[across] - a[across])
            position = a[along] + share * (b[along] - a[along])
            if not 0 <= position < length - 1:
                continue
            pixel, fraction = line * line_step + int(position) * step, position - int(position)
            inner, outer, fraction = (pixel, pixel + step, fraction) if forward else (pixel + step, pixel, 1 - fraction)
            depth = 1 / ((1 - share) / a[2] + share / b[2])
            if flat[inner] < depth * gap < flat[outer]:
                row = slots[along, pixel] - 1
                if row < 0:
                    row, count = count, count + 1
                    slots[along, pixel], found[row, 2] = count, -1
                if fraction > found[row, 2]:
                    found[row, 0], found[row, 1], found[row, 2] = inner, outer, fraction
                    found[row, 3], found[row, 4] = depth, face
    return count


@serial
def _trace_view(screen: Array, faces: Array, gap: float, depths: Array, found: Array) -> int:
    front, rim = np.empty(len(faces), np.uint8), np.zeros(len(screen), np.uint8)
    for face in range(len(faces)):
        a, b, c = _corner(screen, faces, face, 0), _corner(screen, faces, face, 1), _corner(screen, faces, face, 2)
        facing = _turns_to_camera(a, b, c) & (min(a[2], b[2], c[2]) > 0)
        front[face] = facing
        for k in range(3):
            rim[u32(faces[face, k])] |= not facing
    slots, count = np.zeros((2, depths.size), np.int32), 0
    for face in range(len(faces)):
        if front[face] * (rim[u32(faces[face, 0])] + rim[u32(faces[face, 1])] + rim[u32(faces[face, 2])]) < 2:
            continue
        for k in range(3):
            if rim[faces[face, k]] & rim[faces[face, (k + 1) % 3]]:
                a, b = _corner(screen, faces, face, k), _corner(screen, faces, face, (k + 1) % 3)
                count = _cross_lines(a, b, face, gap, depths, slots, found, count)
    return count


@threaded
def _trace(vertices: Array, faces: Array, projections: Array, gaps: Array, depths: Array, found: Array) -> Array:
    counts = np.empty(len(projections), np.int64)
    for view in prange(len(projections)):
        counts[view] = _trace_view(_project(vertices, projections[view]), faces, gaps[view], depths[view], found[view])
    return counts


def trace_outline(mesh: Mesh, projections: Tensor, gaps: Tensor, depth: Tensor) -> Outline:
    views, height, width = depth.shape
    found = np.empty((views, 2 * height * width, 5))  # room for every pair of pixels; few pages are ever touched
    counts = _trace(
        array(mesh.vertices), array(mesh.faces, np.int32), array(projections), array(gaps), array(depth), found
    )
    rows = np.concatenate([found[view, :count] for view, count in enumerate(counts)])
    rows[:, :2] += np.repeat(np.arange(views) * height * width, counts)[:, None]
    inner, outer, fraction, z, face = torch.from_numpy(rows).unbind(1)
    return Outline(inner.long(), outer.long(), fraction.float(), z.float(), face.long())
