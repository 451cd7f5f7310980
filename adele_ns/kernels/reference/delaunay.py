"""Delaunay tetrahedralisation by Qhull. On cospherical points it may return flat tetrahedra of either orientation."""

import torch
from scipy.spatial import Delaunay
from torch import Tensor


def triangulate(lattice: Tensor) -> Tensor:
    points = lattice.double()
    tets = torch.from_numpy(Delaunay(points.numpy()).simplices).int()
    inverted = torch.linalg.det(points[tets[:, 1:]] - points[tets[:, :1]]) < 0
    tets[inverted] = tets[inverted][:, [1, 0, 2, 3]]
    return tets
