"""Quadric edge-collapse simplification of closed manifolds."""

import numpy as np
import torch

from adele_ns.export.collapse import MOVED, HalfEdgeMesh, Limits, collapse_edges, price_edges, triangle_shapes
from adele_ns.export.halfedges import find_twins
from adele_ns.export.quadrics import vertex_quadrics
from adele_ns.geometry.mesh import Mesh

SWEEP_SHARE = 0.2
"""The cheapest share of the edges is tried in each sweep. Sweeps in memory order are much faster than a heap."""
UGLINESS = 30.0
"""To meet the budget, a collapse may leave poor triangles if the others cost this many times more."""


def simplify(mesh: Mesh, max_faces: int, tolerance: float = 0.0) -> Mesh:
    """Reduce a closed oriented manifold to `max_faces`, and further while the error stays under `tolerance`.

    The error of a vertex is its root mean square distance to the original triangles' planes that it stands for.
    Topology, volume and sharp edges are kept and no triangle is folded over. Where that forbids reaching
    `max_faces`, the result has more.
    """
    if len(mesh.faces) == 0 or (len(mesh.faces) <= max_faces and tolerance == 0):
        return mesh
    points = mesh.vertices.detach().cpu().numpy().astype(np.float64)
    low, high = points.min(0), points.max(0)
    centre, scale = (low + high) / 2, (high - low).max() / 2
    surface = _surface((points - centre) / scale, mesh.faces.cpu().numpy())

    count = _reduce(surface, len(mesh.faces), max_faces, np.inf, UGLINESS)
    if tolerance > 0:
        _reduce(surface, count, 0, (tolerance / scale) ** 2, np.inf)

    corners = surface.corners[surface.corners >= 0]
    used = np.bincount(corners, minlength=len(points)) > 0
    faces = (np.cumsum(used) - 1)[corners].reshape(-1, 3)
    vertices = surface.points[used] * scale + centre
    return Mesh(torch.from_numpy(vertices).to(mesh.vertices), torch.from_numpy(faces).to(mesh.faces))


def _surface(points: np.ndarray, faces: np.ndarray) -> HalfEdgeMesh:
    """The working state, ordered so that neighbours in space are near in memory."""
    cells = ((points + 1) * 15.99).astype(np.uint16) @ np.array([1024, 32, 1], np.uint16)
    order = np.argsort(cells, kind="stable")
    rank = np.empty(len(points), np.int32)
    rank[order] = np.arange(len(points))
    points, faces = points[order], rank[faces[np.argsort(cells[faces[:, 0]], kind="stable")]]
    twins = find_twins(faces.ravel(), len(points))
    if twins.min() < 0:
        raise ValueError("Only closed, oriented manifolds can be simplified.")
    quadrics, shapes = vertex_quadrics(points, faces), triangle_shapes(points, faces)
    costs, changes = np.empty(faces.size, np.float32), np.empty(len(points), np.uint8)
    return HalfEdgeMesh(points, quadrics, faces.ravel(), twins, shapes, costs, changes)


def _reduce(surface: HalfEdgeMesh, count: int, target: int, squared_error: float, ugliness: float) -> int:
    """Sweep until `count` faces have become `target` or no edge can go. Returns how many faces remain."""
    surface.changes[:] = MOVED
    negligible = 0 if squared_error == np.inf else count // 500
    while count > target:
        price_edges(surface, squared_error)
        costs = surface.costs[surface.costs < np.inf]
        if len(costs) <= negligible:
            break
        wanted = (count - target + 1) // 2
        # Near the target, try few more than are wanted: a sweep that stops early favours one side of the mesh.
        tried = min(SWEEP_SHARE * 1.5 * count, 1.5 * wanted + count / 500)
        sample = costs[:: 1 + len(costs) // 20_000]
        threshold = float(np.quantile(sample, min(tried / len(costs), 1.0), method="higher"))
        count -= 2 * collapse_edges(surface, Limits(threshold, squared_error, ugliness), wanted)
    return count
