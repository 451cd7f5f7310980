"""Loading and calling VGGT."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import torch
from torch import Tensor

from adele_ns.errors import AdeleError
from adele_ns.geometry.cameras import Pinholes
from adele_ns.utils.console import say
from adele_ns.utils.devices import free_gpu_bytes

INSTALL = (
    "pip install huggingface_hub safetensors einops && "
    "pip install --no-deps git+https://github.com/facebookresearch/vggt"
)
LICENCES = (
    "facebook/VGGT-1B is licensed CC BY-NC 4.0, for non-commercial use only. "
    "facebook/VGGT-1B-Commercial has Meta's VGGT licence, and Meta must grant access to it."
)
FIXED_BYTES, BYTES_PER_PHOTO = 2e9, 0.45e9
"""Beyond the weights. Most of it is the tokens of all 24 layers, which the heads read."""
FEWEST_AT_ONCE, MOST_AT_ONCE = 6, {"cuda": 100, "cpu": 12}
"""Attention is quadratic in the photos."""


@dataclass(frozen=True)
class Prediction:
    """In a frame and scale of VGGT's choosing."""

    cameras: Pinholes
    depths: Tensor
    """[V, H, W] along z."""
    confidences: Tensor
    """[V, H, W]."""


class Network:
    def __init__(self, weights: str | None, device: torch.device) -> None:
        """`weights` is a folder, a .pt file or a name on the model hub. There is no default: see LICENCES."""
        self.model, self.device = _load(weights), device
        self.model.point_head = self.model.track_head = None
        self.model.to(device).eval()

    def capacity(self) -> int:
        """How many photos fit in memory at once."""
        on_gpu = self.device.type == "cuda"
        free = free_gpu_bytes(self.device) if on_gpu else psutil.virtual_memory().available
        if (count := int((free - FIXED_BYTES) / BYTES_PER_PHOTO)) < FEWEST_AT_ONCE:
            needed = FIXED_BYTES + FEWEST_AT_ONCE * BYTES_PER_PHOTO
            raise AdeleError(f"VGGT needs {needed / 1e9:.1f} GB beside its weights, and {free / 1e9:.1f} GB are free.")
        return min(count, MOST_AT_ONCE[self.device.type])

    @torch.no_grad()
    def predict(self, images: Tensor) -> Prediction:
        """For images [V, 3, H, W] from 0 to 1, whose sides are multiples of 14."""
        from vggt.utils.pose_enc import pose_encoding_to_extri_intri

        on_gpu = self.device.type == "cuda"
        half = torch.float16 if on_gpu and torch.cuda.get_device_capability(self.device)[0] < 8 else torch.bfloat16
        with torch.autocast(self.device.type, half, enabled=on_gpu):
            outputs = self.model(images[None].to(self.device))
        height, width = images.shape[-2:]
        to_camera, k = pose_encoding_to_extri_intri(outputs["pose_enc"].float().cpu(), (height, width))
        rotations = to_camera[0, :, :, :3].mT
        cameras = Pinholes(
            intrinsics=k[0][:, [0, 1, 0, 1], [0, 1, 2, 2]],
            rotations=rotations,
            eyes=-(rotations @ to_camera[0, :, :, 3:])[..., 0],
            sizes=torch.tensor([[width, height]]).repeat(len(images), 1),
        )
        return Prediction(cameras, outputs["depth"][0, ..., 0].float().cpu(), outputs["depth_conf"][0].float().cpu())


def _load(weights: str | None) -> Any:
    try:
        from vggt.models.vggt import VGGT
    except ImportError as error:
        raise AdeleError(f"VGGT is not installed ({error}). Install it with: {INSTALL}") from error
    if not weights:
        raise AdeleError(f"Set vggt-weights to a folder, a .pt file or a name on the model hub. {LICENCES}")
    path = Path(weights).expanduser()
    if not path.exists():
        say(f"Fetching the weights {weights} from the model hub, unless they are cached. {LICENCES}")
    try:
        if not path.is_file():
            return VGGT.from_pretrained(str(path) if path.exists() else weights, strict=True)
        state = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
        model = VGGT()
        model.load_state_dict(state)
        return model
    except Exception as error:  # the hub, its HTTP client and safetensors each have errors of their own
        reason = str(error).strip().partition("\n")[0]
        raise AdeleError(f"Cannot load VGGT's weights from {weights}: {reason}") from error
