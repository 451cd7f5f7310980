"""What a folder of posed photos holds, whatever its layout. Poses are float64, in the user's frame and units."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from adele_ns.capture.lens import Lens, Size

FLIP_YZ = np.array([1.0, -1.0, -1.0, 1.0])
"""Multiplying a pose by this converts its camera axes between OpenGL's and OpenCV's."""


@dataclass(frozen=True)
class Entry:
    """A camera as a layout lists it, not yet checked."""

    name: str
    photo: Path | None
    """None if the photo is missing."""
    pose: np.ndarray
    """[3 or 4, 4] camera to world, with x right, y down and z forward."""
    lens: Lens | Callable[[Size], Lens]
    """A function of the photo's size where the layout states none."""
    mask: Path | None = None
    """As the layout names it: the file may be missing."""
    held_out: bool = False
    depth: Path | None = None

    def lens_for(self, size: Size) -> Lens:
        return self.lens if isinstance(self.lens, Lens) else self.lens(size)


@dataclass(frozen=True)
class Listing:
    """What a layout's files say."""

    layout: str
    source: Path
    """The file that holds the poses, or the folder of photos that came without any."""
    entries: list[Entry]
    read_points: Callable[[], np.ndarray] | None = None
    """Reads the sparse points, [N, 3]."""
    masks_are_silhouettes: bool = False
    """Whether the layout defines its mask files as outlines of the subject."""
    depth_unit: float = 1e-3
    """The length of one unit of the depth maps, in the units of the poses."""
    notes: tuple[str, ...] = ()
    also_posed: tuple[Path, ...] = ()
    """Photos that have a pose, whether or not the split uses them."""


@dataclass(frozen=True)
class Shot:
    """A photo that exists, with a valid camera."""

    photo: Path
    pose: np.ndarray
    """[3, 4] camera to world, with x right, y down and z forward."""
    lens: Lens
    """For the photo's real size."""
    mask: Path | None
    has_alpha: bool
    orientation: int
    """The photo's EXIF orientation."""
    posed_as_displayed: bool
    """Whether the camera describes the photo after its EXIF rotation, rather than as it is stored."""
    depth: Path | None = None
    """A map of depth along z, which lines up with the photo."""
    found_mask: Path | None = None
    """The silhouette that ADELE found for the photo, as its camera describes it."""


@dataclass(frozen=True)
class Capture:
    """A listing that was checked against its photos."""

    listing: Listing
    train: list[Shot]
    held_out: list[Shot]
    model_to_input: np.ndarray
    """[4, 4] similarity from nerfstudio's model frame to the frame of the poses."""
    notes: list[str] = field(default_factory=list)
    """What was skipped or assumed."""
