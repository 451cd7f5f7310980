"""A reconstruction from start to finish, one step at a time."""

from __future__ import annotations

import math
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from adele_ns.errors import AdeleError
from adele_ns.geometry.grid import FIXED
from adele_ns.geometry.region import Region
from adele_ns.geometry.views import Views
from adele_ns.priors.region import find_region
from adele_ns.priors.start import start_from_stereo
from adele_ns.training.mesh_branch import MeshBranch
from adele_ns.training.reconstruction import Reconstruction
from adele_ns.training.schedule import Schedule
from adele_ns.training.upkeep import Upkeep
from adele_ns.training.volume_branch import VolumeBranch


class Optimisation:
    """Fits a reconstruction to views. Call `start`, or load both their states, and then `step` for each index."""

    def __init__(
        self, reconstruction: Reconstruction, views: Views, steps: int, seed: int, region: Region | None = None
    ) -> None:
        self.model, self.seed, self.region = reconstruction, seed, region
        self.views = views.to(reconstruction.centre.device)
        self.schedule = Schedule(reconstruction.settings, steps)
        self.generator = torch.Generator(reconstruction.centre.device).manual_seed(seed)
        self.seconds: dict[str, float] = defaultdict(float)
        self.triangles = 0

    @contextmanager
    def _timed(self, phase: str) -> Iterator[None]:
        begun = time.perf_counter()
        yield
        self.seconds[phase] += time.perf_counter() - begun

    def _prepare(self) -> Views:
        """Set up for a placed reconstruction. Returns the views in its local frame."""
        model, settings = self.model, self.model.settings
        views = replace(self.views, cameras=model.region.local_cameras(self.views.cameras), points=None)
        self.volume = VolumeBranch(model, views, self.generator)
        self.mesh = MeshBranch(model, views, self.generator)
        self.upkeep = Upkeep(model, views, self.schedule, self.generator)
        model.log_gains.requires_grad_(settings.networks.exposure)
        model.grid.points.requires_grad_(settings.grid.rate > 0 or settings.grid.refinement == "gradient")
        return views

    def _make_optimiser(self) -> None:
        model, settings = self.model, self.model.settings
        shape = list(model.field.shape.parameters())
        special = {id(parameter) for parameter in (*shape, model.grid.points, model.log_gains)}
        groups = [
            {"params": [model.field.shape.grid.table], "peak": settings.shape_rate},
            {
                "params": [p for p in shape if p is not model.field.shape.grid.table],
                "peak": settings.shape_network_rate,
            },
            {"params": [part for part in model.parameters() if id(part) not in special], "peak": settings.colour_rate},
            {"params": [model.log_gains], "peak": settings.colour_rate / 5},
            {"params": [model.grid.points], "peak": 2 * settings.grid.rate},
        ]
        self.optimiser = torch.optim.Adam(groups, betas=(0.9, 0.99), eps=1e-15, fused=True)

    def start(self) -> None:
        """Find the region and the starting shape."""
        model, device = self.model, self.generator.device
        with self._timed("region"):
            region = self.region or find_region(self.views)
            region = Region(*(part.to(device, torch.float32) for part in vars(region).values()))
        with self._timed("start"):
            with torch.random.fork_rng([] if device.type == "cpu" else [device]):
                torch.manual_seed(self.seed)
                model.place(
                    region, self.views.cameras.pixel_width(region.centre), len(self.views), self.views.has_masks
                )
            views = self._prepare()
            if model.settings.start == "stereo":
                resolution, self.mesh.seen_through = start_from_stereo(
                    model.field, views, region.extent, self.generator
                )
                model.field.log_sharpness.data.fill_(-math.log(resolution))
            self.upkeep.start()
            self._make_optimiser()
        model.changed()

    def _losses(self, index: int) -> dict[str, Tensor]:
        share = self.schedule.volume_weight(index)
        terms: dict[str, Tensor] = {}
        if share > 0:
            with self._timed("volumetric"):
                terms |= {f"volume_{name}": share * term for name, term in self.volume.losses(index).items()}
        if share < 1:
            if self.mesh.spent:
                with self._timed("rasterisation"):
                    self.triangles = self.mesh.rasterise()
            with self._timed("shading"):
                terms |= {f"mesh_{name}": (1 - share) * term for name, term in self.mesh.losses().items()}
        return terms

    def step(self, index: int) -> dict[str, Tensor]:
        """Take one step, and return its weighted losses."""
        with self._timed("triangulation"):
            if self.upkeep.update(index, self.optimiser):
                self.mesh.batches = None
        terms = self._losses(index)
        if not terms:
            return {}
        with self._timed("backward"):
            total = torch.stack(list(terms.values())).sum()
            if not total.isfinite():
                raise AdeleError(f"The loss stopped being finite at step {index}.")
            total.backward()
        with self._timed("optimiser"):
            if (gradient := self.model.grid.points.grad) is not None:
                gradient[:FIXED] = 0
            self.upkeep.observe()
            for group in self.optimiser.param_groups:
                group["lr"] = group["peak"] * self.schedule.rate(index)
            self.optimiser.step()
            self.optimiser.zero_grad()
        self.model.changed()
        return {name: term.detach() for name, term in terms.items()}

    def statistics(self) -> dict[str, float]:
        return {
            "grid_points": len(self.model.grid.points),
            "triangles": self.triangles,
            "sharpness": float(self.model.field.sharpness.detach()),
        }

    def state_dict(self) -> dict[str, Any]:
        return {
            "optimiser": self.optimiser.state_dict(),
            "generator": self.generator.get_state(),
            "volume": self.volume.state_dict(),
            "mesh": self.mesh.state_dict(),
            "upkeep": self.upkeep.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Continue from a saved state. The reconstruction's own must be loaded first."""
        self._prepare()
        self._make_optimiser()
        self.optimiser.load_state_dict(state["optimiser"])
        self.generator.set_state(state["generator"])
        self.volume.load_state_dict(state["volume"])
        self.mesh.load_state_dict(state["mesh"])
        self.upkeep.load_state_dict(state["upkeep"])
