"""Edge collapses that keep a closed manifold's topology, volume and orientation. Lengths are within [-1, 1]."""

from typing import NamedTuple

import numpy as np

from adele_ns.export import quadrics
from adele_ns.export.halfedges import following, preceding
from adele_ns.export.vectors import Vector, add, cross, dot, length, row, scaled, set_row, sub
from adele_ns.kernels.cpu.jit import exact

MAX_FAN = 64
EVENNESS = 1e-5
"""The price of an edge's squared length beside its squared error: in flat parts, short edges go first."""
VOLUME_WEIGHT = 30.0
"""How strongly, against the original planes, a new vertex is held where the enclosed volume stays the same."""
UNDERESTIMATE = 2.0
"""A collapse that proves this much dearer than the sweep allows waits for its turn."""
NEEDLE_HEIGHT = 1e-6
"""Triangles thinner than this owe their normals to rounding."""
NEAR_MOVED, MOVED = 1, 2


class HalfEdgeMesh(NamedTuple):
    """A mesh in the middle of being simplified."""

    points: np.ndarray
    """[N, 3]"""
    quadrics: np.ndarray
    """[N + 1, 10]"""
    corners: np.ndarray
    """[3F] the vertex that each half-edge leaves; -1 in removed faces."""
    twins: np.ndarray
    """[3F]"""
    shapes: np.ndarray
    """[F, 4] unit normal and quality, as `triangle_shape` gives them."""
    costs: np.ndarray
    """[3F] the cost of each edge, on the earlier of its halves. Infinite on the other, and where it was refused."""
    changes: np.ndarray
    """[N] MOVED, NEAR_MOVED or 0, since the edges were last priced."""


class Limits(NamedTuple):
    """What a collapse may do."""

    cost: float
    squared_error: float
    """The mean squared distance from the new vertex to the original planes that it stands for."""
    ugliness: float
    """The factor on the cost of a collapse that leaves sound but poor triangles."""


@exact
def triangle_shape(a: Vector, b: Vector, c: Vector) -> tuple[Vector, float]:
    """The unit normal, and a quality that is 1 if equilateral. Both are zero for a needle."""
    u, v, w = sub(b, a), sub(c, a), sub(c, b)
    normal = cross(u, v)
    size, squares = length(normal), dot(u, u) + dot(v, v) + dot(w, w)
    if size * size <= NEEDLE_HEIGHT**2 * squares:
        return (0.0, 0.0, 0.0), 0.0
    return scaled(normal, 1 / size), np.sqrt(12) * size / squares


@exact
def triangle_shapes(points: np.ndarray, faces: np.ndarray) -> np.ndarray:
    shapes = np.empty((len(faces), 4), np.float32)
    for f in range(len(faces)):
        normal, quality = triangle_shape(row(points, faces[f, 0]), row(points, faces[f, 1]), row(points, faces[f, 2]))
        set_row(shapes, f, normal)
        shapes[f, 3] = quality
    return shapes


@exact
def _cost(table: np.ndarray, point: Vector, span: Vector, squared_error: float) -> float:
    """The cost of a vertex at `point` for the table's spare quadric and an edge along `span`."""
    error, area = quadrics.error(table, -1, point), quadrics.area(table, -1)
    return error + EVENNESS * area * dot(span, span) + 1e-30 if error <= squared_error * area else np.inf


@exact
def price_edges(surface: HalfEdgeMesh, squared_error: float) -> None:
    """Estimate the costs that changes have outdated, and give refused edges near a change another chance."""
    points, table, corners, twins, _, costs, changes = surface
    for edge in range(len(corners)):
        a = corners[edge]
        if a < 0 or twins[edge] < edge:
            costs[edge] = np.inf
            continue
        b = corners[following(edge)]
        change = max(changes[a], changes[b])
        if change == MOVED or (change == NEAR_MOVED and costs[edge] == np.inf):
            quadrics.set_sum(table, -1, a, b)
            p, q = row(points, a), row(points, b)
            best = quadrics.minimum(table, -1, scaled(add(p, q), 0.5), quadrics.area(table, -1))
            costs[edge] = _cost(table, best, sub(p, q), squared_error)
    changes[:] = 0


@exact
def _gather_fan(corners: np.ndarray, twins: np.ndarray, edge: int, fan: np.ndarray, ring: np.ndarray) -> int:
    """List in order the half-edges that will leave the merged vertex, and their ends. 0 if the topology forbids it."""
    count = 0
    for half in (edge, np.int64(twins[edge])):
        spoke, last = twins[preceding(half)], following(twins[half])
        while spoke != last:
            end = corners[following(spoke)]
            if count == MAX_FAN:
                return 0
            for i in range(count):
                if ring[i] == end:
                    return 0
            fan[count], ring[count] = spoke, end
            count += 1
            spoke = twins[preceding(spoke)]
    ring[count] = ring[0]
    return count if count >= 3 else 0


@exact
def _place(
    points: np.ndarray, table: np.ndarray, corners: np.ndarray, fan: np.ndarray, ring: np.ndarray, count: int
) -> Vector:
    """The best point for the table's spare quadric (which is spoiled) among those that keep the volume."""
    middle = scaled(add(row(points, corners[fan[0]]), row(points, corners[fan[count - 1]])), 0.5)
    centre = gradient = (0.0, 0.0, 0.0)
    volume, size = 0.0, 1e-30
    for i in range(count):
        rim = row(points, ring[i])
        base = cross(sub(rim, middle), sub(row(points, ring[i + 1]), middle))
        volume += dot(base, sub(row(points, corners[fan[i]]), middle))
        centre, gradient, size = add(centre, rim), add(gradient, base), size + length(base)
    area = quadrics.area(table, -1)
    offset = (volume + dot(gradient, middle)) / size
    quadrics.add_plane(table, -1, scaled(gradient, 1 / size), offset, VOLUME_WEIGHT * area)
    return quadrics.minimum(table, -1, scaled(centre, 1 / count), area)


@exact
def _reshape_fan(
    points: np.ndarray,
    twins: np.ndarray,
    shapes: np.ndarray,
    fan: np.ndarray,
    ring: np.ndarray,
    count: int,
    edge: int,
    point: Vector,
    ugliness: float,
    new: np.ndarray,
) -> float:
    """Put in `new` the shapes of the fan around `point`. Returns 1, `ugliness`, or infinity if it would fold.

    Turns and creases are cosines: between a triangle's old and new normals, and between neighbours' normals.
    """
    old_quality, new_quality = min(1.0, shapes[edge // 3, 3], shapes[twins[edge] // 3, 3]), 1.0
    old_crease = new_crease = turn = 1.0
    for i in range(count):
        face = fan[i] // 3
        normal, quality = triangle_shape(point, row(points, ring[i]), row(points, ring[i + 1]))
        before, outer = row(shapes, face), row(shapes, twins[following(fan[i])] // 3)
        if shapes[face, 3] > 0:
            turn = min(turn, dot(normal, before))
        set_row(new, i, normal)
        new[i, 3] = quality
        old_quality, new_quality = min(old_quality, shapes[face, 3]), min(new_quality, quality)
        old_crease = min(old_crease, dot(before, outer), dot(before, row(shapes, twins[fan[i]] // 3)))
        new_crease = min(new_crease, dot(normal, outer))
    for i in range(count):
        new_crease = min(new_crease, dot(row(new, i), row(new, i - 1 if i else count - 1)))
    if turn > 0.5 and new_quality >= min(0.3, old_quality) and new_crease >= min(-0.35, old_crease - 1e-3):
        return 1.0
    if turn > 0.1 and new_quality >= min(0.05, old_quality) and new_crease >= min(-0.7, old_crease - 0.02):
        return ugliness
    return np.inf


@exact
def collapse_edges(surface: HalfEdgeMesh, limits: Limits, most: int) -> int:
    """Sweep once over the edges and collapse at most `most`, no two at one vertex. Returns how many."""
    points, table, corners, twins, shapes, costs, changes = surface
    fan, ring, new = np.empty(MAX_FAN, np.int32), np.empty(MAX_FAN + 1, np.int32), np.empty((MAX_FAN, 4))
    done = 0
    for edge in range(len(corners)):
        if costs[edge] > limits.cost or corners[edge] < 0:
            continue
        a, b = corners[edge], corners[following(edge)]
        if changes[a] == MOVED or changes[b] == MOVED:
            continue
        costs[edge] = np.inf
        count = _gather_fan(corners, twins, edge, fan, ring)
        if count == 0:
            continue
        quadrics.set_sum(table, -1, a, b)
        point = _place(points, table, corners, fan, ring, count)
        quadrics.set_sum(table, -1, a, b)
        p, q = row(points, a), row(points, b)
        cheapest = np.inf
        for candidate in (point, scaled(add(p, q), 0.5)):
            point, cost = candidate, _cost(table, candidate, sub(p, q), limits.squared_error)
            if cost <= UNDERESTIMATE * limits.cost:
                cost *= _reshape_fan(points, twins, shapes, fan, ring, count, edge, point, limits.ugliness, new)
            cheapest = min(cheapest, cost)
            if cheapest <= UNDERESTIMATE * limits.cost:
                break
        else:
            costs[edge] = cheapest
            continue

        set_row(points, a, point)
        quadrics.set_sum(table, a, a, b)
        changes[a] = MOVED
        for i in range(count):
            corners[fan[i]] = a
            changes[ring[i]] = max(changes[ring[i]], NEAR_MOVED)
            for k in range(4):
                shapes[fan[i] // 3, k] = new[i, k]
        for half in (edge, np.int64(twins[edge])):
            left, right = twins[preceding(half)], twins[following(half)]
            twins[left], twins[right] = right, left
            corners[half] = corners[following(half)] = corners[preceding(half)] = -1
        done += 1
        if done == most:
            break
    return done
