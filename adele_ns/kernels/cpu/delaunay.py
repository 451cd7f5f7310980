"""Incremental Delaunay tetrahedralisation (Bowyer and Watson).

Each point removes the tetrahedra whose spheres hold it strictly and is joined to the walls of that cavity. With
exact predicates this yields no flat tetrahedra, even on lattices. A row of `cells` is a tetrahedron's four corners
and then its four neighbours, each given as 4 * row + the side that faces back, or -1 on the hull.
"""

from itertools import combinations, permutations

import numpy as np
import torch
from torch import Tensor

from adele_ns.kernels.cpu.jit import Array, array, exact
from adele_ns.kernels.cpu.predicates import in_sphere, orientation

# The corners of the wall opposite each corner, ordered so that the opposite corner is on the positive side.
WALLS = np.array([[1, 3, 2], [0, 2, 3], [0, 3, 1], [0, 1, 2]])
SMALL_CAVITY = 64


def _cube_cells(points: Array) -> Array:
    """The six tetrahedra around the diagonal of the first eight points."""
    cells = np.full((6, 8), -1, np.int32)
    for row, (first, second, _) in enumerate(permutations((1, 2, 4))):
        positive = np.linalg.det(points[[first, first + second, 7]] - points[0]) > 0
        cells[row, :4] = (0, first, first + second, 7) if positive else (first, 0, first + second, 7)
    for one, other in combinations(range(24), 2):
        if set(cells[one // 4, WALLS[one % 4]]) == set(cells[other // 4, WALLS[other % 4]]):
            cells[one // 4, 4 + one % 4], cells[other // 4, 4 + other % 4] = other, one
    return cells


@exact
def _curve_positions(points: Array) -> Array:
    """Positions along a Z-order curve."""
    codes = np.zeros(len(points), np.int64)
    for bit in range(10):
        for axis in range(3):
            for i in range(len(points)):
                codes[i] |= (points[i, axis] >> (10 + bit) & 1) << (3 * bit + axis)
    return codes


def _insertion_order(points: Array) -> Array:
    """Random rounds of growing size keep cavities small; a curve within each round keeps walks short."""
    rounds = np.random.default_rng(0).geometric(7 / 8, len(points))
    keys = _curve_positions(points) - (rounds << 30)
    return np.concatenate([np.arange(8), 8 + np.argsort(keys[8:], kind="stable")])


@exact
def _walk(points: Array, cells: Array, row: int, point: int) -> int:
    """The tetrahedron that holds a point, from a nearby one."""
    turn, side, entered = point, 0, -1
    while side < 4:
        wall = (side + turn) & 3
        a, b, c = cells[row, WALLS[wall, 0]], cells[row, WALLS[wall, 1]], cells[row, WALLS[wall, 2]]
        if wall != entered and orientation(points, a, b, c, point) < 0:
            link = cells[row, 4 + wall]
            row, entered, side = link >> 2, link & 3, 0
            turn = (turn * 1103515245 + 12345) >> 8 & 0xFFFFFF  # a varying first side cannot circle for ever
        else:
            side += 1
    return row


@exact
def _holds(points: Array, cells: Array, row: int, point: int) -> bool:
    return in_sphere(points, cells[row, 0], cells[row, 1], cells[row, 2], cells[row, 3], point)


@exact
def _dig(
    points: Array, cells: Array, row: int, point: int, marks: Array, cavity: Array, walls: Array
) -> tuple[int, int]:
    """List the cavity's rows, and its walls as three corners and the link to the outside. Returns both counts."""
    cavity[0], marks[row] = row, point
    dug, done, found = 1, 0, 0
    while done < dug:
        row = cavity[done]
        done += 1
        for side in range(4):
            link = cells[row, 4 + side]
            if link >= 0:
                beyond = link >> 2
                if marks[beyond] == point:
                    continue
                if marks[beyond] != -point and _holds(points, cells, beyond, point):
                    marks[beyond], cavity[dug] = point, beyond
                    dug += 1
                    continue
                marks[beyond] = -point
            for k in range(3):
                walls[found, k] = cells[row, WALLS[side, k]]
            walls[found, 3] = link
            found += 1
    return dug, found


@exact
def _stitch(cells: Array, rows: Array, names: Array, edges: Array) -> None:
    """Link the new tetrahedra to each other: two are neighbours where their walls run an edge in opposite ways."""
    count = len(rows) // 2 + 2  # the corners of a triangulated sphere
    if count > SMALL_CAVITY:
        edges = np.empty((count, count), np.int32)
    named = 0
    for row in rows:
        for k in range(3):
            if names[cells[row, k]] < 0:
                names[cells[row, k]] = named
                named += 1
        for k in range(3):
            edges[names[cells[row, (k + 1) % 3]], names[cells[row, (k + 2) % 3]]] = 4 * row + k
    for row in rows:
        for k in range(3):
            cells[row, 4 + k] = edges[names[cells[row, (k + 2) % 3]], names[cells[row, (k + 1) % 3]]]
    for row in rows:
        for k in range(3):
            names[cells[row, k]] = -1


@exact
def _insert_all(points: Array, cells: Array) -> int:
    """Insert every point after the cube's. Returns the rows in use (dead ones start with -1), or -1 if out of room."""
    marks, spare = np.zeros(len(cells), np.int32), np.empty(len(cells), np.int32)
    walls, rows = np.empty((2 * len(points), 4), np.int32), np.empty(2 * len(points), np.int32)
    names, edges = np.full(len(points), -1, np.int32), np.empty((SMALL_CAVITY, SMALL_CAVITY), np.int32)
    used, spares, row = 6, 0, 0
    for point in range(8, len(points)):
        row = _walk(points, cells, row, point)
        if not _holds(points, cells, row, point):  # it is one of the corners
            continue
        dug, found = _dig(points, cells, row, point, marks, spare[spares:], walls)
        for i in range(spares, spares + dug):
            cells[spare[i], 0] = -1
        spares += dug
        if used + found > len(cells):
            return -1
        for i in range(found):
            if spares:
                spares -= 1
                row = spare[spares]
            else:
                row = used
                used += 1
            rows[i], link = row, walls[i, 3]
            for k in range(3):
                cells[row, k] = walls[i, k]
            cells[row, 3], cells[row, 7] = point, link
            if link >= 0:
                cells[link >> 2, 4 + (link & 3)] = 4 * row + 3
        _stitch(cells, rows[:found], names, edges)
    return used


@exact
def _by_first_corner(cells: Array, order: Array) -> Array:
    """The live tetrahedra in the caller's numbering, sorted so that neighbours in memory share points."""
    starts = np.zeros(len(order) + 1, np.int64)
    for row in range(len(cells)):
        if cells[row, 0] >= 0:
            starts[order[cells[row, 0]] + 1] += 1
    starts = np.cumsum(starts)
    tets = np.empty((starts[-1], 4), np.int32)
    for row in range(len(cells)):
        if cells[row, 0] >= 0:
            first = order[cells[row, 0]]
            for k in range(4):
                tets[starts[first], k] = order[cells[row, k]]
            starts[first] += 1
    return tets


def triangulate(lattice: Tensor) -> Tensor:
    points = array(lattice, np.int64)
    order = _insertion_order(points)
    room, used = 4 * len(points), -1
    while used < 0:
        room *= 2
        cells = np.empty((room, 8), np.int32)
        cells[:6] = _cube_cells(points)
        used = _insert_all(points[order], cells)
    return torch.from_numpy(_by_first_corner(cells[:used], order))
