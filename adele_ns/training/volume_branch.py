"""The volumetric renderer's part of a step."""

from typing import Any

import torch
from torch import Generator, Tensor
from torch.nn.functional import normalize

from adele_ns.geometry.region import box_span
from adele_ns.geometry.views import Views
from adele_ns.render.volume import occupancy, render_volume
from adele_ns.training.losses import colour_errors, eikonal
from adele_ns.training.reconstruction import Reconstruction

RAYS = (256, 8192)
"""The fewest and most in a step."""
OCCUPANCY_INTERVAL = 16


def draw_rays(views: Views, count: int, generator: Generator) -> tuple[Tensor, Tensor, Tensor]:
    """Up to `count` random usable pixels: their views [N], unit directions [N, 3] and RGBA [N, 4] in 0..1."""
    draws = torch.rand(count, 3, generator=generator, device=views.rgba.device)
    view = (draws[:, 2] * len(views)).long().clamp(max=len(views) - 1)
    sizes = views.cameras.sizes[view]
    pixel = (draws[:, :2] * sizes).long().minimum(sizes - 1)
    usable = views.usable[view, pixel[:, 1], pixel[:, 0]]
    view, pixel = view[usable], pixel[usable]
    directions = normalize(views.cameras.directions(view, pixel + 0.5), dim=-1)
    return view, directions, views.rgba[view, pixel[:, 1], pixel[:, 0]] / 255


class VolumeBranch:
    """Random rays from all photos, as many as keep the number of samples steady."""

    def __init__(self, reconstruction: Reconstruction, views: Views, generator: Generator) -> None:
        self.reconstruction, self.views, self.generator = reconstruction, views, generator
        self.rays = RAYS[0]
        self.cells: Tensor | None = None

    def losses(self, step: int) -> dict[str, Tensor]:
        model, views, generator = self.reconstruction, self.views, self.generator
        settings, weights, extent = model.settings.volume, model.settings.losses, model.region.extent
        if self.cells is None or step % OCCUPANCY_INTERVAL == 0:
            self.cells = occupancy(model.field, settings.occupancy_resolution)
        view, directions, rgba = draw_rays(views, self.rays, generator)
        origins = views.cameras.eyes[view]
        near, far = box_span(origins, directions, extent)
        crossing = far > near
        if not crossing.any():
            return {}
        view, origins, directions, rgba = view[crossing], origins[crossing], directions[crossing], rgba[crossing]
        noise = torch.rand(len(view), 4, generator=generator, device=view.device)
        render = render_volume(
            model.field,
            self.cells,
            extent,
            origins,
            directions,
            settings.samples_per_ray,
            noise[:, 3],
            model.codes(view),
        )
        suitable = self.rays * settings.samples_per_step / max(len(render.gradients), 1)
        self.rays = int(min(max(0.9 * self.rays + 0.1 * suitable, RAYS[0]), RAYS[1]))

        clear, gains = 1 - render.accumulation[:, None], model.exposures(view)
        losses = {"eikonal": weights.eikonal * eikonal(render.gradients)}
        if views.has_masks:
            rendered, photo = (
                render.rgb * gains + clear * noise[:, :3],
                torch.lerp(noise[:, :3], rgba[:, :3], rgba[:, 3:]),
            )
            losses["silhouette"] = weights.silhouette * (render.accumulation - rgba[:, 3]).square().mean()
        else:
            rendered, photo = (render.rgb + clear * model.environment(origins, directions)) * gains, rgba[:, :3]
        return losses | {"colour": weights.colour * colour_errors(rendered, photo).mean()}

    def state_dict(self) -> dict[str, Any]:
        return {"rays": self.rays, "cells": self.cells}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.rays = state["rays"]
        self.cells = None if state["cells"] is None else state["cells"].to(self.views.rgba.device)
