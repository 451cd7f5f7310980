"""Choosing the source of the starting depth.

A source is a function that returns `Depths` in the model frame, for some of a scene's training views.
"""

import torch

from adele_ns.capture.options import DepthOptions
from adele_ns.capture.scene import Scene
from adele_ns.capture.sparse_depth import has_sparse_depth
from adele_ns.errors import AdeleError
from adele_ns.geometry.depths import Depths
from adele_ns.sources.captured import captured_depths
from adele_ns.sources.vggt.depths import vggt_depths
from adele_ns.utils.console import say


def starting_depths(scene: Scene, options: DepthOptions, wanted: bool, device: torch.device) -> Depths | None:
    """From the source that the options name or, if `wanted`, the best available. None leaves it to stereo."""
    choosing = wanted and options.depth == "auto"
    if options.depth_run:
        if options.depth != "auto":
            raise AdeleError(f"Give either depth-run or depth '{options.depth}', not both.")
        from adele_ns.data.other_run import run_depths  # imports every method of nerfstudio

        return _announced(run_depths(scene, options.depth_run), f"the run {options.depth_run}")
    if options.depth == "capture" or (choosing and any(shot.depth for shot in scene.train.shots)):
        try:
            if not has_sparse_depth(scene.capture):
                return _announced(captured_depths(scene), "the capture's depth maps")
            say("The capture's depth maps hold single points, not surfaces, so they are only hints for stereo.")
        except AdeleError as error:
            if not choosing:
                raise
            say(f"The capture's depth maps are not used. {error}")
    if options.depth == "vggt" or (choosing and options.vggt_weights):
        return _announced(vggt_depths(scene, options.vggt_weights, device), "VGGT")
    if wanted:
        say("Starting depth: stereo on the photos, and any sparse points")
    return None


def _announced(depths: Depths, source: str) -> Depths:
    if not depths.maps.any():
        raise AdeleError(f"There is no depth on the subject in {source}.")
    say(f"Starting depth: {source}, in {len(depths.maps)} views")
    return depths
