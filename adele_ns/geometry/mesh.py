"""Triangle meshes."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize


@dataclass(frozen=True)
class Mesh:
    """Triangles that wind anticlockwise seen from outside."""

    vertices: Tensor
    """[N, 3] float."""
    faces: Tensor
    """[F, 3] integer."""

    def area_normals(self) -> Tensor:
        """[F, 3] outward normals, as long as their triangles' areas."""
        a, b, c = (self.vertices.index_select(0, corner) for corner in self.faces.unbind(-1))
        return torch.linalg.cross(b - a, c - a) / 2

    def normals(self, faces: Tensor) -> Tensor:
        """[N, 3] unit normals of some faces [N]."""
        return normalize(Mesh(self.vertices, self.faces.index_select(0, faces)).area_normals(), dim=-1, eps=1e-30)

    def vertex_normals(self) -> Tensor:
        """[N, 3] unit normals, weighted by area."""
        shares = self.area_normals().repeat_interleave(3, 0)
        return normalize(torch.zeros_like(self.vertices).index_add(0, self.faces.flatten(), shares), dim=-1, eps=1e-30)
