"""The volumetric renderer's part of a step."""

from typing import Any

import torch
from torch import Generator, Tensor
from torch.nn.functional import normalize

from adele_ns.geometry.cameras import Pinholes
from adele_ns.geometry.region import box_span
from adele_ns.geometry.views import ViewBatch, Views
from adele_ns.render.volume import occupancy, render_volume
from adele_ns.training.losses import colour_errors, eikonal
from adele_ns.training.reconstruction import Reconstruction

RAYS = (256, 8192)
"""The fewest and most in a step."""
OCCUPANCY_INTERVAL = 16


def draw_rays(batch: ViewBatch, cameras: Pinholes, count: int, generator: Generator) -> tuple[Tensor, Tensor, Tensor]:
    """Up to `count` random usable pixels: their views [N], unit directions [N, 3] and RGBA [N, 4] in 0..1."""
    places = torch.randint(batch.usable.numel(), (count,), generator=generator, device=generator.device)
    slots, pixels, rgba = batch.pixels(places[batch.usable.flatten()[places]])
    view = batch.indices[slots]
    return view, normalize(cameras.directions(view, pixels), dim=-1), rgba


class VolumeBranch:
    """Random rays of the batch, as many as keep the number of samples steady."""

    def __init__(self, reconstruction: Reconstruction, views: Views, generator: Generator) -> None:
        self.model, self.views, self.generator = reconstruction, views, generator
        self.rays = RAYS[0]
        self.cells: Tensor | None = None

    def render(self, batch: ViewBatch, step: int) -> dict[str, Tensor]:
        """With masks, the render and the photo are put before the same random colours."""
        model, cameras, generator = self.model, self.views.cameras, self.generator
        settings, extent = model.settings.volume, model.region.extent
        if self.cells is None or step % OCCUPANCY_INTERVAL == 0:
            self.cells = occupancy(model.field, settings.occupancy_resolution)
        view, directions, rgba = draw_rays(batch, cameras, self.rays, generator)
        near, far = box_span(cameras.eyes[view], directions, extent)
        view, directions, rgba = (part[far > near] for part in (view, directions, rgba))
        if not len(view):
            return {}
        origins, noise = cameras.eyes[view], torch.rand(len(view), 4, generator=generator, device=view.device)
        samples, codes = settings.samples_per_ray, model.codes(view)
        render = render_volume(model.field, self.cells, extent, origins, directions, samples, noise[:, 3], codes)
        suitable = self.rays * settings.samples_per_step / max(len(render.gradients), 1)
        self.rays = int(min(max(0.9 * self.rays + 0.1 * suitable, RAYS[0]), RAYS[1]))
        gains = model.exposures(view)
        behind = noise[:, :3] if self.views.has_masks else model.environment(origins, directions) * gains
        return {
            "volume_rgb": render.rgb * gains + (1 - render.accumulation[:, None]) * behind,
            "volume_accumulation": render.accumulation,
            "volume_gradients": render.gradients,
            "volume_photo": torch.cat([torch.lerp(noise[:, :3], rgba[:, :3], rgba[:, 3:]), rgba[:, 3:]], 1),
        }

    def losses(self, outputs: dict[str, Any]) -> dict[str, Tensor]:
        if "volume_rgb" not in outputs:
            return {}
        weights, photo = self.model.settings.losses, outputs["volume_photo"]
        terms = {
            "colour": weights.colour * colour_errors(outputs["volume_rgb"], photo[:, :3]).mean(),
            "eikonal": weights.eikonal * eikonal(outputs["volume_gradients"]),
        }
        if self.views.has_masks:
            terms["silhouette"] = weights.silhouette * (outputs["volume_accumulation"] - photo[:, 3]).square().mean()
        return terms

    def state_dict(self) -> dict[str, Any]:
        return {"rays": self.rays, "cells": self.cells}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.rays, self.cells = state["rays"], state["cells"]
