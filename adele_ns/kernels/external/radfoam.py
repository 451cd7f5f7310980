"""Delaunay tetrahedralisation by Radiant Foam, which needs points in general position. Ours takes over if it fails."""

import warnings

import radfoam
import torch
from torch import Tensor

from adele_ns.kernels.backends import own_implementation
from adele_ns.kernels.delaunay import STEPS
from adele_ns.kernels.external.verification import MOST_POINTS, verified

FEWEST_POINTS = 32
_NUDGE = 1 / 16  # the least that single precision holds at the cube's corners


def _tetrahedra(lattice: Tensor) -> Tensor:
    """[T, 4] in any orientation."""
    points = (lattice - STEPS // 2).float().contiguous()
    # Each side of the cube has two Delaunay triangulations. Moving every other corner outwards settles which.
    signs = points[:8].sign()
    points[:8] += _NUDGE * signs * (signs.prod(1, keepdim=True) > 0)
    with torch.cuda.device(lattice.device):
        torch.cuda.synchronize()  # the library works on the default stream, whichever is current
        triangulation = radfoam.Triangulation(points)
        torch.cuda.synchronize()
        # Both are views of its memory, and the tetrahedra index its own sorted copy of the points.
        tets = triangulation.permutation().long()[triangulation.tets().long()]
        return tets[(tets >= 8).any(1)]  # without the flat ones on the cube's sides


def _attempt(lattice: Tensor) -> Tensor | None:
    """The library's triangulation, if it finds one and that is exactly right."""
    try:
        return verified(lattice, _tetrahedra(lattice))
    except (radfoam.TriangulationFailedError, RuntimeError):  # the latter for lack of memory
        return None


def _regular(lattice: Tensor) -> bool:
    """Whether the points lie in few planes. Many then share a sphere, and the library would be slow to give up."""
    return len(lattice[:, 0].unique()) < min(len(lattice), STEPS // 16) // 4


def triangulate(lattice: Tensor) -> Tensor:
    if FEWEST_POINTS <= len(lattice) <= MOST_POINTS and not _regular(lattice):
        if (tets := _attempt(lattice)) is not None:
            return tets
        warnings.warn("radfoam failed, so the default back end triangulates.", stacklevel=1)
    return own_implementation("delaunay", lattice.device).triangulate(lattice.cpu())
