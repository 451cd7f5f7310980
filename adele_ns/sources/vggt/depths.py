"""VGGT's depth for photos whose poses are known."""

import torch

from adele_ns.capture.agreement import agreeing_scale
from adele_ns.capture.scene import Scene
from adele_ns.errors import AdeleError
from adele_ns.geometry.depths import Depths
from adele_ns.geometry.similarity import align
from adele_ns.sources.targets import MOST_VIEWS_ON_A_CPU, Targets
from adele_ns.sources.vggt.canvas import resampled
from adele_ns.sources.vggt.chunks import canvases_for, predictions
from adele_ns.sources.vggt.network import Network


def vggt_depths(scene: Scene, weights: str | None, device: torch.device) -> Depths:
    """The predicted cameras give each chunk its scale and expose the views it misunderstood. Ours carry the depth."""
    network = Network(weights, device)
    targets = Targets(scene) if device.type == "cuda" else Targets(scene, MOST_VIEWS_ON_A_CPU)
    canvases = canvases_for(scene.train, targets.indices)
    maps = [torch.zeros(lens.size[::-1]) for lens in targets.lenses]
    for chunk, prediction in predictions(network, scene.train, targets.indices, canvases, overlapping=False):
        alignment = align(prediction.cameras, canvases[chunk])
        for view, depth, fits in zip(range(len(maps))[chunk], prediction.depths, alignment.inliers, strict=True):
            if fits and alignment.holds:
                one = slice(view, view + 1)
                maps[view] = alignment.scale * resampled(depth[None], canvases[one], targets.cameras[one])[0]
    depths = targets.depths(maps)
    if (scale := agreeing_scale(depths)) is None:
        raise AdeleError("VGGT's prediction does not fit the capture's poses. Set the depth option to 'photos'.")
    return Depths(depths.cameras, depths.maps * scale)
