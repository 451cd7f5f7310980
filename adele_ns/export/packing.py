"""Packing charts into a square, largest first, each at the lowest place where its outline fits.

xatlas's own packer tries random places, and leaves 36 to 46% of the texture empty.
"""

import cv2
import numpy as np

from adele_ns.export.texels import GUTTER, rasterise
from adele_ns.kernels.cpu.jit import exact

MOST_CELLS = 1024
"""Along a side of the grid on which outlines are compared."""
EXPECTED_FILL = 0.7
PRECISION = 0.01
"""The square's side is searched for to within this share."""
SMALL = 200
"""A chart of fewer cells does not look again below the place of the one before it."""


def pack(charts: list[tuple[np.ndarray, np.ndarray]], size: int) -> list[np.ndarray]:
    """Each chart's points [N, 2] in 0..1, for a texture of size x size, from its points and triangles at one scale."""
    cells = min(size, MOST_CELLS)
    area = sum(np.abs(np.linalg.det(np.diff(points[faces], axis=1))).sum() / 2 for points, faces in charts)
    scale, margin = cells * (EXPECTED_FILL / area) ** 0.5, 0.5**0.5 + GUTTER * cells / size
    shapes, outlines, areas = [], [], []
    for points, faces in charts:
        shape = _squared(scale * points) + margin * (1 + 1j)
        width, height = int(shape.real.max() + margin) + 1, int(shape.imag.max() + margin) + 1
        covered = rasterise(shape[faces] - (0.5 + 0.5j), height, width, margin)[0] >= 0
        shapes.append([shape, *(shape * 1j**turn + to for turn, to in _turns(width, height))])
        outlines.append([_runs(np.ascontiguousarray(np.rot90(covered, -turn))) for turn in range(4)])
        areas.append(covered.sum())
    order = np.argsort(areas)[::-1]
    runs = [outline for chart in order for outline in outlines[chart]]
    job = np.concatenate(runs), np.cumsum([0, *map(len, runs)]), np.array(areas)[order] < SMALL

    too_small, side = sum(areas) ** 0.5, int(1.15 * sum(areas) ** 0.5) + 1
    while not len(places := _place(*job, side)):
        too_small, side = side, int(1.1 * side) + 1
    while side - too_small > max(PRECISION * side, 2):
        middle = int(side + too_small) // 2
        if len(found := _place(*job, middle)):
            side, places = middle, found
        else:
            too_small = middle
    placed = (shape[turn] + complex(x, y) for shape, (turn, x, y) in zip(shapes, places[order.argsort()], strict=True))
    return [np.stack([shape.real, shape.imag], -1) / side for shape in placed]


def _squared(points: np.ndarray) -> np.ndarray:
    """Complex [N], turned and moved so that their tightest box starts at the origin and lies along the axes."""
    corners = cv2.boxPoints(cv2.minAreaRect(points.astype(np.float32))) @ [1, 1j]
    turned = points @ [1, 1j] * np.exp(-1j * np.angle(corners[1] - corners[0]))
    return turned - complex(turned.real.min(), turned.imag.min())


def _turns(width: int, height: int) -> list[tuple[int, complex]]:
    """Quarter turns, and the moves that bring a box back to the origin after them."""
    return [(1, height), (2, complex(width, height)), (3, 1j * width)]


def _runs(covered: np.ndarray) -> np.ndarray:
    """[R, 3] the row, first column and length of each run of covered cells, the longest first."""
    rows, columns = np.nonzero(np.diff(covered, prepend=False, append=False))
    runs = np.stack([rows[::2], columns[::2], columns[1::2] - columns[::2]], -1)
    return runs[np.argsort(-runs[:, 2])]


@exact
def _place(runs: np.ndarray, starts: np.ndarray, small: np.ndarray, side: int) -> np.ndarray:
    """[C, 3] each chart's turn, column and row; empty if they do not fit. `starts` divides the runs, four a chart."""
    room = np.empty((side, side), np.int32)  # the free cells from here to the right, or minus the taken ones
    for x in range(side):
        room[:, x] = side - x
    places, floor = np.empty((len(small), 3), np.int64), 0
    for chart in range(len(small)):
        lowest = np.inf
        for start in floor, 0:
            for turn in range(4):
                outline = runs[starts[4 * chart + turn] : starts[4 * chart + turn + 1]]
                centre = (outline[:, 0] * outline[:, 2]).sum() / outline[:, 2].sum()
                x, y = _lowest_place(room, outline, start, int(min(lowest - centre + 1, side)))
                if y >= 0 and y + centre < lowest:
                    lowest, places[chart, 0], places[chart, 1], places[chart, 2] = y + centre, turn, x, y
            if lowest < np.inf or floor == 0:
                break
        if lowest == np.inf:
            return places[:0]
        turn, x, y = places[chart]
        for run in range(starts[4 * chart + turn], starts[4 * chart + turn + 1]):
            _take(room[y + runs[run, 0]], x + runs[run, 1], runs[run, 2])
        floor = y if small[chart] else 0
    return places


@exact
def _lowest_place(room: np.ndarray, outline: np.ndarray, start: int, stop: int) -> tuple[int, int]:
    """The first column and row, among some rows, at which an outline's runs are all free; or -1 twice."""
    side, width, blocking = len(room), (outline[:, 1] + outline[:, 2]).max(), 0
    for y in range(start, min(stop, side - outline[:, 0].max())):
        x = passed = 0
        while x + width <= side:
            free = room[y + outline[blocking, 0], x + outline[blocking, 1]]
            if free < outline[blocking, 2]:
                x, passed = x + abs(free), 0
            else:
                passed, blocking = passed + 1, blocking + 1 if blocking + 1 < len(outline) else 0
                if passed == len(outline):
                    return x, y
    return -1, -1


@exact
def _take(room: np.ndarray, start: int, count: int) -> None:
    """Mark some cells of a row as taken."""
    end = start + count
    if end < len(room) and room[end] < 0:
        end -= room[end]
    x = start + count - 1
    while x >= start or (x >= 0 and room[x] < 0):
        room[x], x = x - end, x - 1
    end = x + 1
    while x >= 0 and room[x] > 0:
        room[x], x = end - x, x - 1
