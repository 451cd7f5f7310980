"""Marching tetrahedra, with each inside point keeping a short list of the vertices on its edges."""

import numpy as np
import torch
from numba import prange
from torch import Tensor

from adele_ns.kernels.cpu.jit import Array, array, serial, threaded
from adele_ns.kernels.marching import TRIANGLES

COUNTS = (TRIANGLES[:, :, 0, 0] >= 0).sum(1)


@threaded
def _classify(inside: Array, tets: Array, cases: Array) -> int:
    """Fill each tetrahedron's row of the table, and count the triangles."""
    total = 0
    for tet in prange(len(tets)):
        case = 0
        for corner in range(4):
            case |= inside[np.uint32(tets[tet, corner])] << corner
        cases[tet] = case
        total += COUNTS[case]
    return total


@serial
def _connect(points: int, tets: Array, cases: Array, total: int) -> tuple[Array, Array, Array]:
    faces, owners = np.empty((total, 3), np.int32), np.empty(total, np.int32)
    edges, older = np.empty((3 * total, 2), np.int32), np.empty(3 * total, np.int32)
    newest = np.full(points, -1, np.int32)
    vertices = face = 0
    for tet in range(len(tets)):
        case = cases[tet]
        for half in range(COUNTS[case]):
            for k in range(3):
                inner, outer = tets[tet, TRIANGLES[case, half, k, 0]], tets[tet, TRIANGLES[case, half, k, 1]]
                vertex = newest[inner]
                while vertex >= 0 and edges[vertex, 1] != outer:
                    vertex = older[vertex]
                if vertex < 0:
                    vertex = vertices
                    edges[vertex, 0], edges[vertex, 1], older[vertex] = inner, outer, newest[inner]
                    newest[inner] = vertex
                    vertices += 1
                faces[face, k] = vertex
            owners[face] = tet
            face += 1
    return edges[:vertices], faces, owners


def march(inside: Tensor, tets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    corners, cases = array(tets, np.int32), np.empty(len(tets), np.uint8)
    edges, faces, owners = _connect(len(inside), corners, cases, _classify(array(inside, np.uint8), corners, cases))
    return torch.from_numpy(edges), torch.from_numpy(faces), torch.from_numpy(owners)
