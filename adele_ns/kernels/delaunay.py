"""Delaunay tetrahedralisation."""

import torch
from torch import Tensor

from adele_ns.kernels.backends import in_use

HULL = 2.0
"""Half the side of the cube whose corners enclose every triangulation."""
STEPS = 2**20
"""Points are rounded to this many steps across the cube, which makes the predicates exact."""


def hull_corners(device: torch.device) -> Tensor:
    """[8, 3] the corners of the enclosing cube."""
    sides = torch.tensor([-HULL, HULL], device=device)
    return torch.cartesian_prod(sides, sides, sides)


def delaunay(points: Tensor) -> Tensor:
    """Positively oriented tetrahedra [T, 4] (int32) that fill the enclosing cube.

    The points [N, 3] are `hull_corners` and then any strictly inside them. Of points that coincide after rounding,
    one is used.
    """
    lattice = ((points.detach().double() / HULL + 1) * (STEPS / 2)).round().long()
    lattice[8:].clamp_(1, STEPS - 1)
    backend = in_use("delaunay", points.device)
    lattice = lattice if backend.device == lattice.device.type else lattice.cpu()
    return backend.module("delaunay").triangulate(lattice).to(points.device)
