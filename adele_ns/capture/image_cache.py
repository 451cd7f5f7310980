"""Photos at their working size, undistorted and masked. Each is decoded once, when it is first wanted."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch

from adele_ns.capture.frame import cameras_in_model
from adele_ns.capture.lens import Size, undistortion_map
from adele_ns.capture.masks import MaskMeanings
from adele_ns.capture.photos import in_threads, read_mask, read_photo, undistort
from adele_ns.capture.shots import Shot
from adele_ns.geometry.views import Views


class ImageCache:
    """The photos of one split, with their pinhole cameras in the model frame."""

    def __init__(
        self, shots: list[Shot], sizes: list[Size], model_to_input: np.ndarray, meanings: Callable[[], MaskMeanings]
    ) -> None:
        self.shots = shots
        self.lenses = [shot.lens.resized(size) for shot, size in zip(shots, sizes, strict=True)]
        self.cameras = cameras_in_model(shots, self.lenses, model_to_input)
        self._meanings = meanings
        self._loaded = [False] * len(shots)

    @cached_property
    def _pixels(self) -> tuple[np.ndarray, np.ndarray]:
        width, height = self.cameras.sizes.amax(0).tolist()
        shape = (len(self.shots), height, width)
        return np.zeros((*shape, 4), np.uint8), np.zeros(shape, bool)

    def picture(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """One photo without padding: [H, W, 4] RGBA, and [H, W] which pixels are usable."""
        width, height = self.lenses[index].size
        rgba, usable = (array[index, :height, :width] for array in self._pixels)
        if not self._loaded[index]:
            rgba[..., :3], rgba[..., 3], usable[:] = self.decode(index)
            self._loaded[index] = True
        return rgba, usable

    def views(self) -> Views:
        masks, (rgba, usable) = self._meanings(), map(torch.from_numpy, self._pixels)
        in_threads(self.picture, range(len(self.shots)))
        return Views(self.cameras, rgba, usable, masks.has_silhouettes, masks_are_estimated=masks.found)

    def decode(self, index: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A photo's colours, silhouette and usable pixels, without keeping them."""
        shot, lens, meanings = self.shots[index], self.lenses[index], self._meanings()
        colour, alpha = read_photo(shot, lens.size)
        file = read_mask(shot.mask, shot, lens.size) if shot.mask and meanings.files != "none" else None
        found = read_mask(shot.found_mask, shot, lens.size) if shot.found_mask and shot.found_mask.exists() else None
        silhouette = np.full(lens.size[::-1], 255, np.uint8)
        usable = np.ones_like(silhouette, bool) if lens.is_pinhole else undistortion_map(lens)[1]
        for mask, meaning in ((alpha, meanings.alpha), (file, meanings.files), (found, "silhouette")):
            if mask is None or meaning == "none":
                continue
            kept = undistort(mask, lens)
            if meaning == "ignore":
                usable = usable & (kept >= 240)  # a pixel that blends with what is hidden is hidden too
            else:
                silhouette = np.minimum(silhouette, 255 - kept if meaning == "inverted" else kept)
        return undistort(colour, lens)[..., :3], silhouette, usable
