"""Depth maps that come with the capture, as LiDAR phone apps write them."""

import torch
from PIL import Image

from adele_ns.capture.agreement import agreeing_scale
from adele_ns.capture.frame import decompose
from adele_ns.capture.photos import read_depth, undistort
from adele_ns.capture.scene import Scene
from adele_ns.errors import AdeleError
from adele_ns.geometry.depths import Depths
from adele_ns.sources.targets import LONGEST_SIDE, Targets
from adele_ns.utils.console import say


def captured_depths(scene: Scene) -> Depths:
    capture = scene.capture
    files = {index: path for index in scene.useful if (path := capture.train[index].depth)}
    if not files:
        raise AdeleError(f"{capture.listing.source} names no depth map that exists (depth_file_path).")
    first = min(files)
    side = min(LONGEST_SIDE, max(read_depth(files[first], capture.train[first]).size))
    targets = Targets(scene, side=side, among=list(files))
    unit = capture.listing.depth_unit / decompose(capture.model_to_input)[0]
    depths = targets.depths(
        unit * torch.tensor(undistort(read_depth(files[index], shot).resize(lens.size, Image.Resampling.NEAREST), lens))
        for index, shot, lens in zip(targets.indices, targets.shots, targets.lenses, strict=True)
    )
    if (scale := agreeing_scale(depths)) is None:
        raise AdeleError(f"At no scale do the depth maps, such as {files[first]}, agree with the poses.")
    if scale != 1:
        say(f"The depth maps are not in the units of the poses: they agree once multiplied by {scale:.4g}.")
    return Depths(depths.cameras, depths.maps * scale)
