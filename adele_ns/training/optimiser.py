"""Adam over named groups of parameters, each with its own peak rate."""

import torch
from torch import nn

from adele_ns.settings import Settings
from adele_ns.training.reconstruction import Reconstruction

ParamGroups = dict[str, list[nn.Parameter]]


def param_groups(model: Reconstruction) -> ParamGroups:
    """Every parameter but the poses', which bundle adjustment sets. Checkpoints depend on the order."""
    table = model.field.shape.grid.table
    groups = {
        "shape_grid": [table],
        "shape_network": [part for part in model.field.shape.parameters() if part is not table],
        "photos": [model.log_gains, model.embeddings],
        "grid_points": [model.grid.points],
    }
    taken = {id(model.poses.pose_adjustment)} | {id(part) for parts in groups.values() for part in parts}
    return groups | {"appearance": [part for part in model.parameters() if id(part) not in taken]}


def make_optimiser(groups: ParamGroups, settings: Settings) -> torch.optim.Adam:
    """A group of any other name has the appearance's rate."""
    peaks = {
        "shape_grid": settings.shape_rate,
        "shape_network": settings.shape_network_rate,
        "photos": settings.colour_rate / 5,
        "grid_points": 2 * settings.grid.rate,
    }
    rated = [{"params": parts, "peak": peaks.get(name, settings.colour_rate)} for name, parts in groups.items()]
    return torch.optim.Adam(rated, betas=(0.9, 0.99), eps=1e-15, fused=True)
