"""An image cache as nerfstudio's viewer, evaluation and renderer read it."""

from typing import Any

import numpy as np
import torch
from nerfstudio.data.datasets.base_dataset import InputDataset

from adele_ns.capture.image_cache import ImageCache
from adele_ns.data.outputs import dataparser_outputs


class CachedDataset(InputDataset):
    """Its cameras are pinholes at the working resolution, and its images are the undistorted ones that match them."""

    def __init__(self, images: ImageCache, model_to_input: np.ndarray) -> None:
        super().__init__(dataparser_outputs(images.shots, [lens.pinhole() for lens in images.lenses], model_to_input))
        self.images = images

    def get_data(self, image_idx: int, image_type: str = "float32") -> dict[str, Any]:
        """`image` [H, W, 3] is over white, `alpha` [H, W, 1] the silhouette, and `mask` [H, W, 1] the usable pixels."""
        rgba, usable = map(torch.from_numpy, self.images.picture(image_idx))
        batch = pixel_batch(rgba)
        if image_type == "uint8":
            batch["image"] = (batch["image"] * 255).round().byte()
        return {"image_idx": image_idx, "mask": usable[..., None], **batch}


def pixel_batch(rgba: torch.Tensor) -> dict[str, torch.Tensor]:
    colour, alpha = (rgba / 255).split([3, 1], -1)
    return {"image": colour * alpha + 1 - alpha, "alpha": alpha}
