"""Densification: triangulating, inserting and pruning grid points on schedule.

`gradient` is ADELE's (arXiv 2609.06723): a tetrahedron gets new points in proportion to the mean accumulated
|dL / dx| of its corners. `lattice` lays ever finer lattices around the surface instead.
"""

import math
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import torch
from torch import Generator, Tensor
from torch.nn.functional import max_pool3d

from adele_ns.geometry.depths import Depths
from adele_ns.geometry.mesh import Mesh
from adele_ns.geometry.region import box_distance, voxel_indices, voxel_values
from adele_ns.geometry.views import Views
from adele_ns.grid.refinement import COARSENING, band_lattice, draw_insertions, scatter_points, with_rings
from adele_ns.grid.tetrahedra import FIXED, triangulate
from adele_ns.kernels.raster import rasterise
from adele_ns.priors.stereo import farthest_views
from adele_ns.training.reconstruction import Reconstruction
from adele_ns.training.schedule import Schedule
from adele_ns.utils import distributed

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
_SURVEYED_VIEWS = 24
_VOXELS = 64  # along the region's longest side


class Densification:
    """Changes the grid before a step, and carries the optimiser's state along with the points.

    A change is planned by rank 0, triangulated in another thread, and made at a step that no timing affects.
    """

    def __init__(self, model: Reconstruction, views: Views, schedule: Schedule, generator: Generator) -> None:
        self.model, self.views, self.schedule, self.generator = model, views, schedule, generator
        self.settings = model.settings.grid
        self.longest = max(1, schedule.at(self.settings.longest_interval))
        self.due, self.interval, self.last_insertion = 0, 1, -schedule.steps
        self.gradient_sizes = model.grid.points.new_zeros(0)
        self.plan: dict[str, Tensor] = {}
        """The points [N] that are kept, those [M, 3] that are added, and where they all were when it was made."""
        self._tets: Future[Tensor] = Future()

    def start(self) -> None:
        grid, lattice = self.model.grid, self.settings.refinement == "lattice"
        count = _PROBES if lattice else self.settings.start_points
        grid.set_points(scatter_points(count, self.model.region.extent, self.generator))
        if lattice:
            grid.set_points(self._lattice(0))
            self.due = self.interval = self.longest
        self.gradient_sizes = grid.points.new_zeros(len(grid.points))

    def observe(self) -> None:
        """Accumulate the size of the points' gradients."""
        gradient = self.model.grid.points.grad
        if gradient is not None:
            self.gradient_sizes += gradient.norm(dim=-1)

    def update(self, step: int, optimiser: torch.optim.Optimizer) -> bool:
        """Returns whether the grid changed."""
        settings, last = self.settings, self.schedule.at(self.settings.freeze)
        if step > last or (settings.refinement == "none" and not settings.rate):
            self.model.grid.points.requires_grad_(False)
            return False
        if step < min(self.due, last) and not (self._prunes(step) or self._inserts(step)):
            return False
        changed = self._carry_out(optimiser)
        if changed and step == last and not settings.rate:  # only points that have moved are worth waiting for
            return True
        inserts = self._inserts(step)
        self._begin(distributed.from_leader(lambda: self._make_plan(step), self.generator.device))
        if inserts:
            self.interval, self.last_insertion = 1, step
            self.gradient_sizes.zero_()
        self.due, self.interval = step + self.interval, min(self.interval + 2, self.longest)
        return changed if settings.overlap and step < last else self._carry_out(optimiser)

    def _prunes(self, step: int) -> bool:
        moments = map(self.schedule.at, _PRUNE_UNFRAMED + _PRUNE_UNSEEN)
        return self.settings.refinement == "gradient" and step in moments

    def _inserts(self, step: int) -> bool:
        first, last = map(self.schedule.at, self.settings.refine)
        return (
            self.settings.refinement == "gradient"
            and first <= step <= last
            and step - self.last_insertion >= self.schedule.at(_INSERTION_INTERVAL)
            and (len(self.model.grid.points) < self.settings.max_points or self._prunes(step))
        )

    def _make_plan(self, step: int) -> dict[str, Tensor]:
        grid = self.model.grid
        points = grid.points.detach()
        kept, added = torch.ones_like(points[:, 0], dtype=torch.bool), points[:0]
        if self.settings.refinement == "lattice":
            kept[FIXED:], added = False, self._lattice(step)
        if self._prunes(step):
            kept = self._survivors(step)
        if self._inserts(step):
            count = int(kept.sum())
            wanted = max(min(round(count * GROWTH), self.settings.max_points) - count, 0)
            added = draw_insertions(points, grid.tets, self.gradient_sizes, wanted, self.generator)
        return {"kept": kept, "added": added, "points": torch.cat([points[kept][FIXED:], added])}

    def _begin(self, plan: dict[str, Tensor]) -> None:
        self.plan = plan
        if plan:
            worker = ThreadPoolExecutor(1)
            self._tets = worker.submit(triangulate, plan["points"])
            worker.shutdown(wait=False)

    def _lattice(self, step: int) -> Tensor:
        settings, model = self.settings, self.model
        budget = settings.start_points * (settings.max_points / settings.start_points) ** self.schedule.refinement(step)
        mesh, extent = model.surface().mesh, model.region.extent
        areas, detailed = mesh.area_normals().norm(dim=-1), None
        if not self.views.has_masks:  # much of the surface then lies behind a wall or under a table
            detailed = self._detailed_voxels(mesh)
            areas[~voxel_values(detailed, extent, mesh.vertices[mesh.faces[:, 0]])] /= COARSENING**2
        side = math.sqrt(_POINTS_PER_CELL * float(areas.sum()) / (_EVEN_SHARE * budget))
        side = min(max(side, _FINEST_CELL * float(model.local_pixel_width)), 0.1)
        return band_lattice(model.solid_distance, extent, side, round(budget), detailed)

    def _detailed_voxels(self, mesh: Mesh) -> Tensor:
        """[X, Y, Z] the voxels of the region near which some view sees the mesh, or a wall cuts an edge into it.

        A coarse lattice would bevel such an edge, and perforate it where it is a thin wedge.
        """
        cameras = self.views.cameras[farthest_views(self.views.cameras, _SURVEYED_VIEWS)]
        cameras = cameras.shrunk(max(1, int(cameras.sizes.min()) // (2 * _VOXELS)))
        _, seen = Depths(cameras, rasterise(mesh, cameras)[1].nan_to_num(posinf=0)).points()
        extent = self.model.region.extent
        at_walls = mesh.vertices[box_distance(mesh.vertices, extent) > -1 / _VOXELS]
        bounds = torch.cat([at_walls.abs() - extent, self.model.field.sweep(at_walls)[:, None]], 1)
        rim = at_walls[(bounds > -2 / _VOXELS).sum(1) > 1]
        marks = seen.new_zeros((extent * _VOXELS).ceil().long().tolist())
        marks[voxel_indices(marks.shape, extent, torch.cat([seen, rim]))] = 1
        return max_pool3d(marks[None], 3, 1, 1)[0] > 0

    def _survivors(self, step: int) -> Tensor:
        """[N] the points that pruning leaves."""
        grid, cameras = self.model.grid, self.views.cameras
        marked = torch.zeros_like(grid.points[:, 0], dtype=torch.bool)
        each_camera = (cameras[view : view + 1] for view in range(len(cameras)))
        if step in map(self.schedule.at, _PRUNE_UNSEEN):
            surface = self.model.surface()
            for camera in each_camera:
                faces = rasterise(surface.mesh, camera)[0]
                marked[grid.tets[surface.owners[faces[faces >= 0]]]] = True
            kept = with_rings(marked, grid.tets, 2)
        else:
            for camera in each_camera:
                marked |= camera.contain(*camera.project(grid.points.detach()))[0]
            kept = with_rings(marked, grid.tets, 1)
        kept[:FIXED] = True
        return kept

    def _carry_out(self, optimiser: torch.optim.Optimizer) -> bool:
        """Keep the planned points with all that is known of them, and add the others. False if there is no plan."""
        if not self.plan:
            return False
        kept, added, self.plan = self.plan["kept"], self.plan["added"], {}

        def carried(values: Tensor) -> Tensor:
            return torch.cat([values[kept], values.new_zeros(len(added), *values.shape[1:])])

        grid, old = self.model.grid, self.model.grid.points
        grid.set_points(torch.cat([old.detach()[kept][FIXED:], added]), self._tets.result())
        self.gradient_sizes = carried(self.gradient_sizes)
        for group in optimiser.param_groups:
            group["params"] = [grid.points if parameter is old else parameter for parameter in group["params"]]
        if state := optimiser.state.pop(old, None):
            optimiser.state[grid.points] = {
                name: carried(value) if value.dim() else value for name, value in state.items()
            }
        return True

    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("due", "interval", "last_insertion", "gradient_sizes", "plan")}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.due, self.interval, self.last_insertion = state["due"], state["interval"], state["last_insertion"]
        self.gradient_sizes = state["gradient_sizes"].clone()
        self._begin(state["plan"])
