"""The views for which a source supplies depth."""

from collections.abc import Iterable

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from adele_ns.capture.frame import cameras_in_model
from adele_ns.capture.lens import fitted
from adele_ns.capture.scene import Scene
from adele_ns.capture.split import evenly_spaced
from adele_ns.geometry.depths import Depths

MOST_VIEWS, LONGEST_SIDE = 100, 320
MOST_VIEWS_ON_A_CPU = 24
"""For sources that run a network."""


class Targets:
    """Training views spread over the capture, with small pinhole cameras in the model frame."""

    def __init__(
        self, scene: Scene, most: int = MOST_VIEWS, side: int = LONGEST_SIDE, among: list[int] | None = None
    ) -> None:
        images = self.images = scene.train
        among = among or scene.useful
        self.indices = [among[place] for place in evenly_spaced(len(among), most)]
        self.shots = [images.shots[index] for index in self.indices]
        self.lenses = [shot.lens.resized(fitted(shot.lens.size, side)) for shot in self.shots]
        self.cameras = cameras_in_model(self.shots, self.lenses, scene.capture.model_to_input)

    def depths(self, maps: Iterable[Tensor]) -> Depths:
        """From one [H, W] map for each camera. Nothing is known outside the silhouettes and on ignored pixels."""
        width, height = self.cameras.sizes.amax(0).tolist()
        padded = torch.zeros(len(self.indices), height, width)
        for canvas, index, lens, depth in zip(padded, self.indices, self.lenses, maps, strict=True):
            rgba, usable = self.images.picture(index)
            subject = Image.fromarray(usable & (rgba[..., 3] > 127)).resize(lens.size, Image.Resampling.NEAREST)
            known = torch.from_numpy(np.array(subject)) & depth.isfinite() & (depth > 0)
            canvas[: lens.size[1], : lens.size[0]] = torch.where(known, depth, 0)
        return Depths(self.cameras, padded)
