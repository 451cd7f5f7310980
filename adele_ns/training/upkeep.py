"""Keeping the grid fit for the surface: triangulating, inserting and pruning on schedule."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Generator, Tensor

from adele_ns.geometry.grid import FIXED
from adele_ns.geometry.refinement import band_lattice, draw_insertions, scatter_points, with_rings
from adele_ns.geometry.views import Views
from adele_ns.kernels.raster import rasterise
from adele_ns.training.reconstruction import Reconstruction
from adele_ns.training.schedule import Schedule

GROWTH = 1.5
"""Of the number of points, at each insertion."""
# The paper's moments, in its run of 4,500 steps.
_INSERTION_INTERVAL = 200 / 4500
_PRUNE_UNFRAMED = (0.0, 2500 / 4500)
_PRUNE_UNSEEN = (2000 / 4500, 3000 / 4500, 4000 / 4500)
_POINTS_PER_CELL = 6.8
"""A band lattice has about this many points per cell face of surface area."""
_EVEN_SHARE = 0.45
"""Of the points, spread evenly over the surface. The rest go where it bends."""
_PROBES = 20_000
"""Points of the rough grid that measures the surface for the first lattice."""
_FINEST_CELL = 2.0
"""In pixels: the photos say nothing about a finer lattice."""


class Upkeep:
    """Changes the grid before a step, and carries the optimiser's state along with the points."""

    def __init__(self, model: Reconstruction, views: Views, schedule: Schedule, generator: Generator) -> None:
        self.model, self.views, self.schedule, self.generator = model, views, schedule, generator
        self.settings = model.settings.grid
        self.due, self.interval, self.last_insertion = 0, 1, -schedule.steps
        self.gradient_sizes = model.grid.points.new_zeros(0)

    def start(self) -> None:
        self.model.grid.set_points(
            scatter_points(
                _PROBES if self.settings.refinement == "lattice" else self.settings.start_points,
                self.model.region.extent,
                self.generator,
            )
        )
        self.gradient_sizes = self.model.grid.points.new_zeros(len(self.model.grid.points))

    def observe(self) -> None:
        """Accumulate the size of the points' gradients."""
        gradient = self.model.grid.points.grad
        if gradient is not None:
            self.gradient_sizes += gradient.norm(dim=-1)

    def update(self, step: int, optimiser: torch.optim.Optimizer) -> bool:
        """Returns whether the grid changed."""
        if step > self.schedule.at(self.settings.freeze) or (
            self.settings.refinement == "none" and not self.settings.rate
        ):
            self.model.grid.points.requires_grad_(False)
            return False
        longest = max(1, self.schedule.at(self.settings.longest_interval))
        due = step >= self.due or step == self.schedule.at(self.settings.freeze)
        points = self.model.grid.points.detach()
        kept, added = torch.ones_like(points[:, 0], dtype=torch.bool), points[:0]
        if self.settings.refinement == "lattice":
            if not due:
                return False
            kept[FIXED:], added, self.interval = False, self._lattice(step), longest
        elif self.settings.refinement == "gradient":
            kept = self._survivors(step)
            added = self._insertions(step, kept)
            if len(added):
                self.interval, self.last_insertion = 1, step
        if not (due or len(added) or not kept.all()):
            return False
        self.due, self.interval = step + self.interval, min(self.interval + 2, longest)
        self._replace(kept, added, optimiser)
        return True

    def _lattice(self, step: int) -> Tensor:
        settings, model = self.settings, self.model
        budget = settings.start_points * (settings.max_points / settings.start_points) ** self.schedule.refinement(step)
        area = float(model.surface().mesh.area_normals().norm(dim=-1).sum())
        side = max(
            math.sqrt(_POINTS_PER_CELL * area / (_EVEN_SHARE * budget)), _FINEST_CELL * float(model.local_pixel_width)
        )
        return band_lattice(model.solid_distance, model.region.extent, min(side, 0.1), round(budget))

    def _survivors(self, step: int) -> Tensor:
        """[N] the points that pruning leaves."""
        grid, cameras = self.model.grid, self.views.cameras
        kept = torch.ones_like(grid.points[:, 0], dtype=torch.bool)
        each_camera = (cameras[view : view + 1] for view in range(len(cameras)))
        if step in map(self.schedule.at, _PRUNE_UNSEEN):
            surface, marked = self.model.surface(), ~kept
            for camera in each_camera:
                faces = rasterise(surface.mesh, camera)[0]
                marked[grid.tets[surface.owners[faces[faces >= 0]]]] = True
            kept = with_rings(marked, grid.tets, 2)
        elif step in map(self.schedule.at, _PRUNE_UNFRAMED):
            marked = ~kept
            for camera in each_camera:
                marked |= camera.contain(*camera.project(grid.points.detach()))[0]
            kept = with_rings(marked, grid.tets, 1)
        kept[:FIXED] = True
        return kept

    def _insertions(self, step: int, kept: Tensor) -> Tensor:
        grid, (first, last) = self.model.grid, map(self.schedule.at, self.settings.refine)
        count = int(kept.sum())
        wanted = min(round(count * GROWTH), self.settings.max_points) - count
        if (
            not first <= step <= last
            or step - self.last_insertion < self.schedule.at(_INSERTION_INTERVAL)
            or wanted <= 0
        ):
            return grid.points.new_zeros(0, 3)
        added = draw_insertions(grid.points.detach(), grid.tets, self.gradient_sizes, wanted, self.generator)
        self.gradient_sizes.zero_()
        return added

    def _replace(self, kept: Tensor, added: Tensor, optimiser: torch.optim.Optimizer) -> None:
        """Keep some points [N] with all that is known of them, and add others [M, 3] of which nothing is."""

        def carried(values: Tensor) -> Tensor:
            return torch.cat([values[kept], values.new_zeros(len(added), *values.shape[1:])])

        grid, old = self.model.grid, self.model.grid.points
        grid.set_points(torch.cat([old.detach()[kept][FIXED:], added]))
        self.gradient_sizes = carried(self.gradient_sizes)
        for group in optimiser.param_groups:
            group["params"] = [grid.points if parameter is old else parameter for parameter in group["params"]]
        if state := optimiser.state.pop(old, None):
            optimiser.state[grid.points] = {
                name: carried(value) if value.dim() else value for name, value in state.items()
            }

    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("due", "interval", "last_insertion", "gradient_sizes")}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.due, self.interval, self.last_insertion = state["due"], state["interval"], state["last_insertion"]
        self.gradient_sizes = state["gradient_sizes"].to(self.gradient_sizes.device)
