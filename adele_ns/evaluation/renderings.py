"""Scores the model's own rendering, and the mesh with its vertex colours, against the photos."""

from collections import defaultdict
from statistics import fmean

import numpy as np
import torch
import trimesh
from torch import Tensor
from torch.nn.functional import normalize

from adele_ns.evaluation.surface import vertex_colours
from adele_ns.geometry.cameras import Pinholes, averaged
from adele_ns.geometry.tracer import Tracer, interpolate
from adele_ns.geometry.views import Views
from adele_ns.training.reconstruction import Reconstruction
from adele_ns.utils.image_metrics import psnr, ssim

SAMPLES = 2
"""Per pixel side, in both renderings."""


@torch.no_grad()
def rendering_scores(
    reconstruction: Reconstruction, mesh: trimesh.Trimesh, views: Views, stride: int = 1
) -> dict[str, float]:
    """Means over every `stride`-th view, with masked photos on white. All are on the CPU and in the model frame."""
    tracer, colours, scores = Tracer(mesh), vertex_colours(mesh), defaultdict(list)
    for view in range(0, len(views), stride):
        camera = views.cameras[view : view + 1]
        width, height = camera.sizes[0].tolist()
        rgba, usable = views.rgba[view, :height, :width] / 255, views.usable[view, :height, :width]
        photo = 1 + rgba[..., 3:] * (rgba[..., :3] - 1)
        pictures = {"native": reconstruction.render(camera, SAMPLES)}
        if colours is not None:
            pictures["diffuse"] = _render_diffuse(reconstruction, camera, tracer, colours)
        for kind, picture in pictures.items():
            scores[f"{kind}_psnr"].append(psnr(picture, photo, usable))
            scores[f"{kind}_ssim"].append(ssim(picture, photo, usable))
    return {name: fmean(values) for name, values in scores.items()}


def _render_diffuse(reconstruction: Reconstruction, camera: Pinholes, tracer: Tracer, colours: np.ndarray) -> Tensor:
    """[H, W, 3] the vertex colours, unlit, over the model's background."""
    rays = camera.enlarged(SAMPLES).rays()
    samples = reconstruction.background(camera.eyes, normalize(rays, dim=-1).flatten(0, 1)).view_as(rays)
    hit, faces, weights = tracer.cast(camera.eyes.numpy(), rays.numpy())
    samples.numpy()[hit] = interpolate(colours, tracer.mesh.faces[faces], weights)
    return averaged(samples, SAMPLES)
