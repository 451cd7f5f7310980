"""Marching tetrahedra by table look-up and sorting."""

import torch
from torch import Tensor

from adele_ns.kernels.marching import TRIANGLES


def march(inside: Tensor, tets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    table = torch.as_tensor(TRIANGLES, device=tets.device)
    cases = (inside[tets] * tets.new_tensor([1, 2, 4, 8])).sum(1)
    owners, halves = (table[:, :, 0, 0] >= 0)[cases].nonzero().unbind(1)
    ends = tets[owners[:, None, None], table[cases[owners], halves]].long()
    keys, faces = torch.unique(ends[..., 0] * len(inside) + ends[..., 1], return_inverse=True)
    return torch.stack([keys // len(inside), keys % len(inside)], 1).int(), faces.int(), owners.int()
