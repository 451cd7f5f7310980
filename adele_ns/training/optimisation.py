"""A reconstruction from start to finish, one step at a time."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from adele_ns.errors import AdeleError
from adele_ns.geometry.depths import Depths
from adele_ns.geometry.pose_adjustment import adjusted
from adele_ns.geometry.region import Region
from adele_ns.geometry.views import ViewBatch, Views
from adele_ns.grid.tetrahedra import FIXED
from adele_ns.priors.placement import place_region
from adele_ns.priors.screening import Flaw, screen
from adele_ns.priors.start import start_shape
from adele_ns.training.agreement import Agreement, measure_agreement, outvoted
from adele_ns.training.densification import Densification
from adele_ns.training.mesh_branch import MeshBranch
from adele_ns.training.optimiser import ParamGroups, make_optimiser, param_groups
from adele_ns.training.pose_refinement import pose_adjustments
from adele_ns.training.reconstruction import Reconstruction
from adele_ns.training.schedule import Schedule
from adele_ns.training.view_sampler import ViewSampler
from adele_ns.training.volume_branch import VolumeBranch
from adele_ns.utils import distributed
from adele_ns.utils.nested import moved
from adele_ns.utils.stopwatch import Stopwatch

_POSE_CHECKS = (0.15, 0.4)  # when poses that needed correcting at the start are refined again
_AGREEMENT_CHECK = 0.25  # when the photos are judged again
_FINITE_INTERVAL = 16
_PARTS = ("volume", "mesh", "densification")


class Optimisation:
    """Fits a reconstruction to views. Call `start`, or load both their states, and then `step` for each index.

    `step` is made of the public methods below it, which nerfstudio's Model calls one by one instead.
    In a process group, every rank makes the same calls and ends each step with the same reconstruction.
    """

    def __init__(
        self,
        reconstruction: Reconstruction,
        views: Views,
        steps: int,
        seed: int,
        region: Region | None = None,
        groups: Callable[[], ParamGroups] | None = None,
    ) -> None:
        """`groups` names the parameters to train, once they exist. By default they are the reconstruction's."""
        self.model, self.seed, self.region = reconstruction, seed, region
        self.groups = groups or partial(param_groups, reconstruction)
        self.views = views.to(reconstruction.centre.device)
        self.sampler = ViewSampler(self.views, reconstruction.settings, seed)
        self.schedule = Schedule(reconstruction.settings, steps)
        self.generator = torch.Generator(reconstruction.centre.device)
        self.seconds = Stopwatch()
        self._loss_sum = reconstruction.centre.new_zeros(())

    def _prepare(self) -> Views:
        """Set up for a placed reconstruction. Returns the views in its local frame, with their poses refined."""
        model, settings = self.model, self.model.settings
        cameras, points = model.region.local_cameras(model.poses.refined(self.views.cameras)), self.views.points
        views = replace(self.views, cameras=cameras, points=None if points is None else model.region.to_local(points))
        if model.flaws.any():
            views = replace(views, usable=views.usable & (model.flaws == 0)[:, None, None])
        self.sampler.restrict((model.flaws == 0).nonzero()[:, 0].tolist())
        self.volume = VolumeBranch(model, views, self.generator)
        self.mesh = MeshBranch(model, views, self.generator)
        self.densification = Densification(model, views, self.schedule, self.generator)
        model.log_gains.requires_grad_(settings.networks.exposure)
        model.grid.points.requires_grad_(settings.grid.rate > 0 or settings.grid.refinement == "gradient")
        return views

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
        self.begin_step(-1)
        with self.seconds("screening"):
            flaws = screen(self.views)
        adjustments = self.views.cameras.eyes.new_zeros(len(flaws), 6)
        self._shape(flaws, adjustments, depths)
        if model.settings.refine_poses:
            adjustments = self._pose_adjustments()
        if adjustments.any():  # photos may have been set aside for poses that have now been put right
            flaws = screen(replace(self.views, cameras=adjusted(self.views.cameras, adjustments)))
            self._shape(flaws, adjustments, depths)
        judged = self._flaws() if model.settings.start == "stereo" else flaws
        # A photo whose silhouette fits has done the start no harm, even if its patches do not match.
        if ((judged != flaws) & ((judged != Flaw.MISMATCH) | (not self.views.has_masks))).any():
            self._shape(judged, adjustments, depths)
        self.optimiser = make_optimiser(self.groups(), model.settings)
        self._set_aside(judged)
        return model.state_dict(), self.state_dict()

    def _place(self, views: Views, depths: Depths | None) -> tuple[Region, bool]:
        if self.region:
            return Region(*(part.to(self.model.centre) for part in vars(self.region).values())), False
        with self.seconds("region"):
            return place_region(views, depths, self.model.settings)

    def _shape(self, flaws: Tensor, adjustments: Tensor, depths: Depths | None) -> None:
        model, device = self.model, self.generator.device
        posed = replace(self.views, cameras=adjusted(self.views.cameras, adjustments))
        region, supported = self._place(posed[flaws == 0], depths)
        with self.seconds("start"):
            with torch.random.fork_rng([] if device.type == "cpu" else [device]):
                torch.manual_seed(self.seed)
                model.place(region, self.views.cameras.pixel_width(region.centre), flaws, self.views.has_masks)
            model.has_support.fill_(supported)
            model.poses.pose_adjustment.data.copy_(adjustments)
            views = self._prepare()[flaws == 0]
            if model.settings.start == "stereo":
                depths = depths and Depths(region.local_cameras(depths.cameras), depths.maps / region.scale)
                voxel, fused = start_shape(model.field, views, depths, region.extent, self.generator)
                self.mesh.seen_through, self.mesh.glossy, model.shown = fused.seen_through, fused.glossy, fused.shown
                model.dropped_pieces.fill_(fused.dropped)
                model.field.log_sharpness.data.fill_(-math.log(voxel))
            self.densification.start()
            self.mesh.survey()

    def _flaws(self) -> Tensor:
        return outvoted(self.agreement(), self.model.flaws, self.model.settings.region == "subject")

    def _pose_adjustments(self) -> Tensor:
        with self.seconds("poses"):
            return pose_adjustments(self.model, self.views.cameras, self.mesh.ncc, self.generator)

    def step(self, index: int) -> dict[str, Tensor]:
        """Take one step, and return its weighted losses."""
        self.begin_step(index)
        self.refine_poses(index)
        self.screen_photos(index)
        self.refine_grid(index)
        return self.descend(lambda: self.losses(self.render(self.sampler.batch(index))))

    def begin_step(self, step: int) -> None:
        """Each step and rank has its own seed, so there is no random state to carry to another device."""
        self.index = step
        entropy = [self.seed % 2**64, step + 1, distributed.rank()]
        self.generator.manual_seed(int(np.random.SeedSequence(entropy).generate_state(1)[0]))

    def refine_poses(self, step: int) -> None:
        adjustments = self.model.poses.pose_adjustment
        if step in map(self.schedule.at, _POSE_CHECKS) and adjustments.any():
            adjustments.data.copy_(distributed.from_leader(self._pose_adjustments, self.generator.device))
            self.load_state_dict(self.state_dict())
            self.mesh.survey()

    def screen_photos(self, step: int) -> None:
        if step == self.schedule.at(_AGREEMENT_CHECK):
            self._set_aside(distributed.from_leader(self._flaws, self.generator.device))

    def _set_aside(self, flaws: Tensor) -> None:
        if not flaws.equal(self.model.flaws):
            self.model.flaws = flaws
            self.load_state_dict(self.state_dict())

    def agreement(self) -> Agreement:
        with self.seconds("screening"):
            return measure_agreement(self.model, self.mesh.ncc, self.generator)

    def refine_grid(self, step: int) -> None:
        with self.seconds("triangulation"):
            if self.densification.update(step, self.optimiser):
                self.mesh.forget()

    def render(self, batch: ViewBatch) -> dict[str, Any]:
        """The outputs of the renderers that count at this step, in the region's local frame."""
        share, outputs = self.schedule.volume_weight(self.index), dict[str, Any]()
        if share > 0:
            with self.seconds("volumetric"):
                outputs |= self.volume.render(batch, self.index)
        if share < 1:
            if self.mesh.needs_raster(batch):
                with self.seconds("rasterisation"):
                    self.mesh.rasterise(batch, self.schedule.patch_scale(self.index))
            with self.seconds("shading"):
                outputs |= self.mesh.render(batch)
        return outputs

    def losses(self, outputs: dict[str, Any]) -> dict[str, Tensor]:
        share = self.schedule.volume_weight(self.index)
        with self.seconds("shading"):
            terms = {f"volume_{name}": share * term for name, term in self.volume.losses(outputs).items()}
            return terms | {f"mesh_{name}": (1 - share) * term for name, term in self.mesh.losses(outputs).items()}

    def descend(self, losses_of_pass: Callable[[], dict[str, Tensor]]) -> dict[str, Tensor]:
        """Gather the gradients of the step's passes, and update the parameters. Returns the mean losses."""
        passes, means = self.model.settings.passes, dict[str, Tensor]()
        for _ in range(passes):
            if terms := losses_of_pass():
                with self.seconds("backward"):
                    shares = torch.stack([term.reshape(()) for term in terms.values()]) / passes
                    shares.sum().backward()
                self._loss_sum += shares.detach().sum()
                means |= {name: means.get(name, 0) + part for name, part in zip(terms, shares.detach(), strict=True)}
        with self.seconds("optimiser"):
            distributed.average_gradients(part for group in self.optimiser.param_groups for part in group["params"])
            if (gradient := self.model.grid.points.grad) is not None:
                gradient[:FIXED] = 0
            self.densification.observe()
            for group in self.optimiser.param_groups:
                group["lr"] = group["peak"] * self.schedule.rate(self.index)
            self.optimiser.step()
            self.optimiser.zero_grad()
            self.model.changed()
        # Reading a GPU's result makes the CPU wait for it, so look only now and then.
        done = self.index + 1
        due = done % _FINITE_INTERVAL == 0 or done == self.schedule.steps
        if due and distributed.anyone(not self._loss_sum.isfinite()):
            raise AdeleError(f"The loss stopped being finite by step {self.index}.")
        return means

    def statistics(self) -> dict[str, Any]:
        return {
            "grid_points": len(self.model.grid.points),
            "triangles": len(self.mesh.draws.surface.owners) if self.mesh.draws else 0,
            "sharpness": self.model.field.sharpness.detach(),
        }

    def state_dict(self) -> dict[str, Any]:
        """It is complete after any step."""
        return {name: getattr(self, name).state_dict() for name in ("optimiser", *_PARTS)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Continue from a saved state. The reconstruction's own must be loaded first."""
        self._prepare()
        self.optimiser = make_optimiser(self.groups(), self.model.settings)
        self.optimiser.load_state_dict(state["optimiser"])
        for name in _PARTS:
            getattr(self, name).load_state_dict(moved(state[name], self.generator.device))
