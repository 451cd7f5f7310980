"""An exact check of another library's Delaunay tetrahedralisation."""

import numpy as np
import torch
from torch import Tensor

from adele_ns.kernels.cpu.jit import Array, array, exact
from adele_ns.kernels.cpu.predicates import in_sphere, orientation
from adele_ns.kernels.delaunay import STEPS

MOST_POINTS = 2**21
"""Three indices must fit one integer."""


@exact
def _volumes(points: Array, tets: Array) -> Array:
    """[T] six times the signed volumes."""
    volumes = np.empty(len(tets), np.int64)
    for tet in range(len(tets)):
        volumes[tet] = orientation(points, tets[tet, 0], tets[tet, 1], tets[tet, 2], tets[tet, 3])
    return volumes


@exact
def _on_a_wall(points: Array, tet: Array, apex: int) -> bool:
    for axis in range(3):
        total = (
            points[tet[(apex + 1) % 4], axis] + points[tet[(apex + 2) % 4], axis] + points[tet[(apex + 3) % 4], axis]
        )
        if total == 0 or total == 3 * STEPS:
            return True
    return False


@exact
def _faces_agree(points: Array, tets: Array, volumes: Array, keys: Array, slots: Array) -> bool:
    """Whether every face is on a wall, or lies between two tetrahedra that are outside each other's spheres.

    The faces come sorted by key, each with its slot: 4 * tetrahedron + the corner opposite.
    """
    index = 0
    while index < len(keys):
        tet, apex = divmod(slots[index], 4)
        index += 1
        if _on_a_wall(points, tets[tet], apex):
            continue
        if index == len(keys) or keys[index] != keys[index - 1]:
            return False
        other, far = divmod(slots[index], 4)
        index += 1
        if ((volumes[tet] > 0) == (volumes[other] > 0)) == (apex % 2 == far % 2):  # both on one side
            return False
        a, b = (0, 1) if volumes[tet] > 0 else (1, 0)
        if in_sphere(points, tets[tet, a], tets[tet, b], tets[tet, 2], tets[tet, 3], tets[other, far]):
            return False
    return True


def verified(lattice: Tensor, tets: Tensor) -> Tensor | None:
    """Tetrahedra [T, 4] (int64) oriented and as int32 on the CPU; None unless they are Delaunay and use every point.

    Where faces pair up, every place is covered equally often; where the volumes add up too, that is once.
    """
    if not torch.bincount(tets.flatten(), minlength=len(lattice)).all():
        return None
    tets = tets.sort(1).values
    a, b, c, d = tets.unbind(1)
    faces = torch.stack([x << 42 | y << 21 | z for x, y, z in ((b, c, d), (a, c, d), (a, b, d), (a, b, c))], 1)
    keys, slots = (array(part.cpu(), np.int64) for part in faces.flatten().sort())
    points, corners = array(lattice.cpu(), np.int64), array(tets.int().cpu(), np.int32)
    volumes = _volumes(points, corners)
    filled = volumes.all() and np.abs(volumes).sum() == 6 * STEPS**3
    if not filled or not _faces_agree(points, corners, volumes, keys, slots):
        return None
    return torch.from_numpy(np.where(volumes[:, None] > 0, corners, corners[:, [1, 0, 2, 3]])).contiguous()
