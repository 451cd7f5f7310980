"""The choices that users have in how a capture is read."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tyro.conf import Suppress


@dataclass
class ParsingOptions:
    """Which photos are used, and which way up."""

    eval_interval: int | None = None
    """Hold out every n-th photo for evaluation. By default all photos train, unless the data names a split."""
    exif_rotation: Literal["auto", "apply", "ignore"] = "auto"
    """Whether the poses describe photos after their EXIF rotation. `auto` tells by the sizes that the poses state."""
    colmap_model: str = "largest"
    """Which of COLMAP's models to use: largest, first, or its folder, such as sparse/1."""
    strays_set_the_frame: Suppress[bool] = False
    """As they did in runs of format 1, which keep their frame."""


@dataclass
class LoadingOptions:
    """How photos become training views."""

    masks: Literal["auto", "silhouette", "inverted", "ignore", "none"] = "auto"
    """What black in a mask means. silhouette: empty space. inverted: the subject. ignore: pixels to leave out."""
    max_megapixels: float | None = None
    """Shrink larger photos to this. By default about 0.6 on a CPU and 2 on a GPU, and less for very many photos."""
    region: tuple[float, float, float, float, float, float] | None = None
    """The box to reconstruct, in the frame of your poses: lowest x y z, then highest x y z. By default it is found."""


@dataclass
class SubjectOptions(LoadingOptions):
    """What is reconstructed when the photos come without silhouettes."""

    surroundings: bool = False
    """Reconstruct what the subject stands on as well. By default adele and adele-fast find the subject alone."""
    subject_at: tuple[str, float, float] | None = None
    """Point at the subject: a photo's name, then how far right and down in it, from 0 to 1."""
    segmentation_model: str = "facebook/sam2.1-hiera-tiny"
    """The SAM 2 model that outlines the subject: a name on the Hugging Face hub, or a folder."""


@dataclass
class PoseOptions:
    """Where poses come from if the folder holds only photos."""

    poses: Literal["colmap", "vggt"] = "colmap"
    """What finds the poses of bare photos. A capture's own poses are always used as they are."""
    vggt_weights: str | None = None
    """VGGT's weights: a folder, a .pt file, or a name on the model hub. facebook/VGGT-1B is non-commercial."""


@dataclass
class DepthOptions(PoseOptions):
    """Where the depth of the starting shape comes from."""

    depth: Literal["auto", "photos", "capture", "vggt"] = "auto"
    """photos: stereo. capture: its depth maps. auto: the best available for adele-scene, and otherwise photos."""
    depth_run: Path | None = None
    """The config.yml of a nerfacto or splatfacto run to take the depth from. Opening it can run code that it names."""


@dataclass
class CaptureOptions(DepthOptions, SubjectOptions):
    """All that is decided after the dataparser."""
