"""SAM 2.1 (Ravi et al. 2024), run on smaller pictures than it was trained on, which is several times as fast."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from adele_ns.capture.options import SubjectOptions
from adele_ns.errors import AdeleError
from adele_ns.utils.console import say

_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class ModelUnavailableError(AdeleError):
    """The weights cannot be had."""


class Proposals(NamedTuple):
    logits: Tensor
    """[N, side / 4, side / 4] positive on the object."""
    scores: Tensor
    """[N] the model's own estimate of each one's overlap with the truth."""


class Segmenter:
    """Pictures are stretched to a square, and prompts are in shares of their width and height."""

    def __init__(self, name: str, side: int, device: torch.device) -> None:
        self.side, self.device = side, device
        self.model = _load(name, side).to(device).eval()

    @torch.no_grad()
    def embed(self, picture: Image.Image) -> list[Tensor]:
        """Feature maps [1, C, H, W], from fine to coarse."""
        pixels = np.asarray(picture.convert("RGB").resize((self.side, self.side), Image.Resampling.BICUBIC))
        normalised = torch.from_numpy((pixels / 255 - _MEAN) / _DEVIATION).float().permute(2, 0, 1)
        return self.model.get_image_embeddings(normalised[None].to(self.device))

    @torch.no_grad()
    def propose(self, embedding: list[Tensor], points: Tensor | None = None, boxes: Tensor | None = None) -> Proposals:
        """Three masks for each of P prompts: points [P, K, 2] on the object, boxes [P, 4] around it, or both."""
        prompts = {}
        if points is not None:
            prompts = {"input_points": points * self.side, "input_labels": torch.ones_like(points[..., 0]).long()}
        if boxes is not None:
            prompts["input_boxes"] = boxes * self.side
        found = self.model(image_embeddings=embedding, **{key: at[None].to(self.device) for key, at in prompts.items()})
        return Proposals(found.pred_masks[0].flatten(0, 1).cpu(), found.iou_scores.flatten().cpu())


def _load(name: str, side: int) -> Any:
    from huggingface_hub import try_to_load_from_cache
    from transformers import Sam2Config, Sam2Model, logging

    logging.set_verbosity_error()  # the checkpoint also holds a video model, which is of no use here
    logging.disable_progress_bar()
    at_hand = Path(name).is_dir()
    try:
        at_hand = at_hand or isinstance(try_to_load_from_cache(name, "model.safetensors"), str)
        if not at_hand:
            details = " (156 MB, Apache-2.0)" if name == SubjectOptions.segmentation_model else ""
            say(f"Downloading {name}{details} from huggingface.co, once, to find the subject.")
        config: Any = Sam2Config.from_pretrained(name, local_files_only=at_hand)
        config.prompt_encoder_config.image_size = side
        config.vision_config.backbone_feature_sizes = [[side // stride] * 2 for stride in (4, 8, 16)]
        options: dict[str, Any] = {"local_files_only": at_hand, "use_safetensors": True, "use_kernels": False}
        return Sam2Model.from_pretrained(name, config=config, **options)
    except Exception as error:  # the hub, its HTTP client and safetensors each have errors of their own
        reason = str(error).strip().partition("\n")[0]
        raise ModelUnavailableError(f"Cannot load the segmentation model {name}: {reason}") from error
