"""Connectivity of triangle meshes. Half-edge 3 f + k leaves corner k of face f for the next corner."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from adele_ns.kernels.cpu.jit import exact


@exact
def following(edge: int) -> int:
    return edge - 2 if edge % 3 == 2 else edge + 1


@exact
def preceding(edge: int) -> int:
    return edge + 2 if edge % 3 == 0 else edge - 1


@exact
def find_twins(corners: np.ndarray, vertex_count: int) -> np.ndarray:
    """For flattened faces [3F], the half-edge that runs against each one; -1 unless there is exactly one."""
    starts = np.zeros(vertex_count + 2, np.int32)
    for vertex in corners:
        starts[vertex + 2] += 1
    for vertex in range(vertex_count):
        starts[vertex + 2] += starts[vertex + 1]
    leaving = np.empty((len(corners), 2), np.int32)
    for edge in range(len(corners)):
        slot = starts[corners[edge] + 1]
        leaving[slot, 0], leaving[slot, 1] = edge, corners[following(edge)]
        starts[corners[edge] + 1] += 1
    twins = np.empty(len(corners), np.int32)
    for edge in range(len(corners)):
        end, found = corners[following(edge)], 0
        for slot in range(starts[end], starts[end + 1]):
            if leaving[slot, 1] == corners[edge]:
                twins[edge] = leaving[slot, 0]
                found += 1
        if found != 1:
            twins[edge] = -1
    return twins


def label_bodies(faces: np.ndarray, vertex_count: int) -> np.ndarray:
    """[F] the number, from 0, of the connected piece that each face belongs to."""
    links = (faces[:, :2].ravel(), faces[:, 1:].ravel())
    graph = coo_array((np.ones(len(links[0]), bool), links), shape=(vertex_count, vertex_count))
    labels = connected_components(graph, directed=False)[1][faces[:, 0]]
    return (np.cumsum(np.bincount(labels) > 0) - 1)[labels]
