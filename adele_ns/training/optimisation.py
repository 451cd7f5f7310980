"""A reconstruction from start to finish, one step at a time."""

from __future__ import annotations

import math
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from adele_ns.errors import AdeleError
from adele_ns.geometry.depths import Depths
from adele_ns.geometry.region import Region
from adele_ns.geometry.views import Views
from adele_ns.grid.tetrahedra import FIXED
from adele_ns.priors.region import find_region
from adele_ns.priors.start import start_shape
from adele_ns.training.densification import Densification
from adele_ns.training.mesh_branch import MeshBranch
from adele_ns.training.pose_refinement import pose_adjustments
from adele_ns.training.reconstruction import Reconstruction
from adele_ns.training.schedule import Schedule
from adele_ns.training.volume_branch import VolumeBranch
from adele_ns.utils import distributed

_POSE_CHECKS = (0.15, 0.4)  # when poses that needed correcting at the start are refined again


class Optimisation:
    """Fits a reconstruction to views. Call `start`, or load both their states, and then `step` for each index.

    In a process group, every rank makes the same calls and ends each step with the same reconstruction.
    """

    def __init__(
        self, reconstruction: Reconstruction, views: Views, steps: int, seed: int, region: Region | None = None
    ) -> None:
        self.model, self.seed, self.region = reconstruction, seed, region
        self.views = views.to(reconstruction.centre.device)
        self.schedule = Schedule(reconstruction.settings, steps)
        self.generator = torch.Generator(reconstruction.centre.device)
        self.seconds: dict[str, float] = defaultdict(float)
        self.triangles = 0
        self._loss_sum = reconstruction.centre.new_zeros(())

    @contextmanager
    def _timed(self, phase: str) -> Iterator[None]:
        begun = time.perf_counter()
        yield
        self.seconds[phase] += time.perf_counter() - begun

    def _reseed(self, step: int) -> None:
        """Each step and rank has its own seed, so there is no random state to carry to another device."""
        entropy = [self.seed % 2**64, step + 1, distributed.rank()]
        self.generator.manual_seed(int(np.random.SeedSequence(entropy).generate_state(1)[0]))

    def _prepare(self) -> Views:
        """Set up for a placed reconstruction. Returns the views in its local frame, with their poses refined."""
        model, settings = self.model, self.model.settings
        cameras, points = model.region.local_cameras(model.poses.refined(self.views.cameras)), self.views.points
        views = replace(self.views, cameras=cameras, points=None if points is None else model.region.to_local(points))
        self.volume = VolumeBranch(model, views, self.generator)
        self.mesh = MeshBranch(model, views, self.generator)
        self.densification = Densification(model, views, self.schedule, self.generator)
        model.log_gains.requires_grad_(settings.networks.exposure)
        model.grid.points.requires_grad_(settings.grid.rate > 0 or settings.grid.refinement == "gradient")
        return views

    def _make_optimiser(self) -> None:
        model, settings = self.model, self.model.settings
        table = model.field.shape.grid.table
        peaks = (
            ([table], settings.shape_rate),
            ([part for part in model.field.shape.parameters() if part is not table], settings.shape_network_rate),
            ([model.log_gains, model.embeddings], settings.colour_rate / 5),
            ([model.grid.points], 2 * settings.grid.rate),
        )
        taken = {id(model.poses.pose_adjustment)} | {id(part) for parts, _ in peaks for part in parts}
        rest = [part for part in model.parameters() if id(part) not in taken]
        groups = [{"params": parts, "peak": peak} for parts, peak in (*peaks, (rest, settings.colour_rate))]
        self.optimiser = torch.optim.Adam(groups, betas=(0.9, 0.99), eps=1e-15, fused=True)

    def start(self, depths: Depths | None = None) -> None:
        """Find the region and the starting shape, from the given depths in the world's frame or else by stereo."""
        own, state = distributed.from_leader(lambda: self._start(depths), self.generator.device)
        if distributed.rank():
            self.model.load_state_dict(own)
            self.load_state_dict(state)
        self.model.changed()

    def _start(self, depths: Depths | None) -> tuple[dict[str, Tensor], dict[str, Any]]:
        model, device = self.model, self.generator.device
        depths = depths and Depths(depths.cameras.to(device), depths.maps.to(device))
        self._reseed(-1)
        with self._timed("region"):
            region = self.region or find_region(self.views, depths, model.settings.region == "scene")
            region = Region(*(part.to(device, torch.float32) for part in vars(region).values()))
        self._shape(region, depths)
        if model.settings.refine_poses and (adjustments := self._pose_adjustments()).any():
            self._shape(region, depths, adjustments)
        self._make_optimiser()
        return model.state_dict(), self.state_dict()

    def _shape(self, region: Region, depths: Depths | None, pose_adjustments: Tensor | None = None) -> None:
        model, device = self.model, self.generator.device
        with self._timed("start"):
            with torch.random.fork_rng([] if device.type == "cpu" else [device]):
                torch.manual_seed(self.seed)
                pixel_width = self.views.cameras.pixel_width(region.centre)
                model.place(region, pixel_width, len(self.views), self.views.has_masks)
            if pose_adjustments is not None:
                model.poses.pose_adjustment.data.copy_(pose_adjustments)
            views = self._prepare()
            if model.settings.start == "stereo":
                depths = depths and Depths(region.local_cameras(depths.cameras), depths.maps / region.scale)
                voxel, self.mesh.seen_through = start_shape(model.field, views, depths, region.extent, self.generator)
                model.field.log_sharpness.data.fill_(-math.log(voxel))
            self.densification.start()
            self.mesh.survey()

    def _pose_adjustments(self) -> Tensor:
        assert self.mesh.ncc
        with self._timed("poses"):
            return pose_adjustments(self.model, self.views.cameras, self.mesh.ncc, self.generator)

    def _refine_poses(self) -> None:
        state = self.state_dict()
        self.model.poses.pose_adjustment.data.copy_(
            distributed.from_leader(self._pose_adjustments, self.generator.device)
        )
        self.load_state_dict(state)
        self.mesh.survey()

    def _losses(self, index: int) -> dict[str, Tensor]:
        share, passes = self.schedule.volume_weight(index), self.model.settings.passes
        terms: dict[str, Tensor] = {}
        if share > 0:
            with self._timed("volumetric"):
                terms |= {f"volume_{name}": share / passes * term for name, term in self.volume.losses(index).items()}
        if share < 1:
            if self.mesh.spent:
                with self._timed("rasterisation"):
                    self.triangles = self.mesh.rasterise()
            with self._timed("shading"):
                terms |= {f"mesh_{name}": (1 - share) / passes * term for name, term in self.mesh.losses().items()}
        return terms

    def step(self, index: int) -> dict[str, Tensor]:
        """Take one step, and return its weighted losses."""
        self._reseed(index)
        if index in map(self.schedule.at, _POSE_CHECKS) and self.model.poses.pose_adjustment.any():
            self._refine_poses()
        with self._timed("triangulation"):
            if self.densification.update(index, self.optimiser):
                self.mesh.batches = None
        losses: dict[str, Tensor] = {}
        for _ in range(self.model.settings.passes):
            if terms := self._losses(index):
                with self._timed("backward"):
                    total = torch.stack(list(terms.values())).sum()
                    total.backward()
                self._loss_sum += total.detach()
                losses |= {
                    name: losses[name] + t.detach() if name in losses else t.detach() for name, t in terms.items()
                }
        with self._timed("optimiser"):
            self._descend(index)
        # Reading a GPU's result makes the CPU wait for it, so look only where the run could be saved.
        if (self.mesh.spent or index + 1 == self.schedule.steps) and distributed.anyone(not self._loss_sum.isfinite()):
            raise AdeleError(f"The loss stopped being finite by step {index}.")
        return losses

    def _descend(self, index: int) -> None:
        distributed.average_gradients(part for group in self.optimiser.param_groups for part in group["params"])
        if (gradient := self.model.grid.points.grad) is not None:
            gradient[:FIXED] = 0
        self.densification.observe()
        for group in self.optimiser.param_groups:
            group["lr"] = group["peak"] * self.schedule.rate(index)
        self.optimiser.step()
        self.optimiser.zero_grad()
        self.model.changed()

    def statistics(self) -> dict[str, float]:
        return {
            "grid_points": len(self.model.grid.points),
            "triangles": self.triangles,
            "sharpness": float(self.model.field.sharpness.detach()),
        }

    def state_dict(self) -> dict[str, Any]:
        return {
            "optimiser": self.optimiser.state_dict(),
            "volume": self.volume.state_dict(),
            "mesh": self.mesh.state_dict(),
            "upkeep": self.densification.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Continue from a saved state. The reconstruction's own must be loaded first."""
        self._prepare()
        self._make_optimiser()
        self.optimiser.load_state_dict(state["optimiser"])
        self.volume.load_state_dict(state["volume"])
        self.mesh.load_state_dict(state["mesh"])
        self.densification.load_state_dict(state["upkeep"])
