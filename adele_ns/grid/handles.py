"""Removing handles that are too small to be real."""

import numpy as np
import torch
from torch import Tensor


def _plugged(values: Tensor, tets: np.ndarray, radius: float) -> Tensor:
    from adele_ns.kernels.cpu.handles import find_plugs  # sequential, so it runs on the CPU whatever the device

    own = values.cpu().numpy()
    grown = np.flatnonzero((own >= 0) & (own < radius))
    plugs = find_plugs(tets, own < radius, grown[np.argsort(-own[grown], kind="stable")])
    return values.index_fill(0, torch.from_numpy(plugs).to(values.device), -radius / 8)


def without_small_handles(values: Tensor, tets: Tensor, radius: float) -> Tensor:
    """Distances [N] at grid points, changed only so as to plug tunnels and cut loops narrower than about a radius.

    Nothing is cut off: a thin part that is the only link between two others stays.
    """
    corners = tets.cpu().numpy()
    values = torch.where(values == 0, 1e-12, values)  # so that negating swaps the sides
    return -_plugged(-_plugged(values, corners, radius), corners, radius / 2)
