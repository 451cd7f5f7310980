"""Passing photos through VGGT in runs that fit in memory."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from adele_ns.capture.frame import CLOCKWISE_TURNS
from adele_ns.capture.image_cache import ImageCache
from adele_ns.geometry.cameras import Pinholes
from adele_ns.sources.vggt.canvas import canvas_cameras, on_canvas
from adele_ns.sources.vggt.network import Network, Prediction
from adele_ns.utils.console import say


def chunks(count: int, capacity: int, overlap: int) -> list[slice]:
    """The fewest full runs that cover `count` photos, each sharing at least `overlap` with the next."""
    number = max(1, math.ceil((count - overlap) / (capacity - overlap)))
    starts = np.linspace(0, max(0, count - capacity), number).round().astype(int).tolist()
    return [slice(start, min(count, start + capacity)) for start in starts]


def canvases_for(images: ImageCache, indices: list[int]) -> Pinholes:
    shots = [images.shots[index] for index in indices]
    turns = [0 if shot.posed_as_displayed else CLOCKWISE_TURNS.get(shot.orientation, 0) for shot in shots]
    return canvas_cameras(images.cameras[torch.tensor(indices)], turns)


def predictions(
    network: Network, images: ImageCache, indices: list[int], canvases: Pinholes, overlapping: bool
) -> Iterator[tuple[slice, Prediction]]:
    """Each run of `indices`, with its prediction. The less confident half of its depths on the photos is 0."""
    capacity = network.capacity()
    for chunk in chunks(len(indices), capacity, capacity // 3 if overlapping else 0):
        say(f"  VGGT: photos {chunk.start + 1} to {chunk.stop} of {len(indices)}")
        drawn = []
        for place, index in list(enumerate(indices))[chunk]:
            rgba, usable = map(torch.from_numpy, images.picture(index))
            drawn.append(on_canvas(rgba, usable, images.cameras[index : index + 1], canvases[place : place + 1]))
        pictures, subject = torch.stack(drawn).split([3, 1], 1)
        prediction = network.predict(pictures.contiguous())
        prediction.depths.mul_(_confident_half(prediction.confidences, subject[:, 0] > 0.5))
        yield chunk, prediction


def _confident_half(confidences: Tensor, subject: Tensor) -> Tensor:
    return subject & (confidences >= confidences[subject].median())
