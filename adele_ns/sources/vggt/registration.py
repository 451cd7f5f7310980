"""VGGT's poses for bare photos."""

from dataclasses import replace

import numpy as np
import torch

from adele_ns.capture.image_cache import ImageCache
from adele_ns.capture.layouts.bare import Solution
from adele_ns.capture.lens import fitted
from adele_ns.capture.masks import MaskMeanings
from adele_ns.capture.shots import Shot
from adele_ns.geometry.cameras import Pinholes
from adele_ns.geometry.depths import Depths
from adele_ns.geometry.similarity import align
from adele_ns.sources.vggt.canvas import SIDE
from adele_ns.sources.vggt.chunks import canvases_for, predictions
from adele_ns.sources.vggt.network import Network

POINTS_PER_PHOTO = 200


def vggt_poses(shots: list[Shot], weights: str | None, device: torch.device) -> Solution:
    """Each chunk joins the one before by the photos that they share. The chain ends where two disagree."""
    network = Network(weights, device)
    sizes = [fitted(shot.lens.size, SIDE) for shot in shots]
    images = ImageCache(shots, sizes, np.eye(4), lambda: MaskMeanings(alpha="silhouette"))
    indices = list(range(len(shots)))
    canvases = canvases_for(images, indices)
    posed: list[Shot] = []
    points, previous = [], None
    for chunk, prediction in predictions(network, images, indices, canvases, overlapping=True):
        current, shared = Depths(prediction.cameras, prediction.depths), len(posed) - chunk.start
        if previous is not None:
            before, now = previous.maps[-shared:], current.maps[:shared]
            scale = float((before / now)[(before > 0) & (now > 0)].median())
            alignment = align(current.cameras[:shared], previous.cameras[-shared:], scale)
            if not alignment.holds:
                break
            current = Depths(alignment.moved(current.cameras), current.maps * scale)
        for place in range(shared, len(current.maps)):
            index = chunk.start + place
            posed.append(_posed(shots[index], current.cameras[place : place + 1], canvases[index : index + 1]))
        places = Depths(current.cameras[shared:], current.maps[shared:]).points()[1]
        points.append(places[:: len(places) // (POINTS_PER_PHOTO * (len(current.maps) - shared)) + 1].clone())
        previous = current
    # A field of view of zero, which the network can predict, is an infinite focal length.
    return Solution([shot for shot in posed if 0 < shot.lens.fx < np.inf], torch.cat(points).double().numpy())


def _posed(shot: Shot, predicted: Pinholes, canvas: Pinholes) -> Shot:
    """The placeholder's focal length was wrong by the same factor as its canvas's. Pixels are taken to be square."""
    focal = shot.lens.fx * float((predicted.intrinsics[0, :2] / canvas.intrinsics[0, :2]).mean())
    pose = torch.cat([predicted.rotations[0], predicted.eyes[0, :, None]], 1).double().numpy()
    return replace(shot, pose=pose, lens=replace(shot.lens, fx=focal, fy=focal))
