"""Telling silhouettes from masks that only hide pixels.

A silhouette says that the rest of the photo is empty space. Believing that of a mask that hides a passer-by would
carve the subject away, while the opposite mistake only wastes information. So doubt falls towards "ignore".
"""

from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from adele_ns.capture.frame import meeting_point
from adele_ns.capture.photos import in_threads, read_mask, read_photo
from adele_ns.capture.shots import Capture, Shot
from adele_ns.capture.split import evenly_spaced
from adele_ns.errors import AdeleError

SAMPLES = 12
SIDE = 96
"""Masks are judged on this many photos, shrunk to squares of this side."""

DESCRIPTIONS = {
    "silhouette": "silhouettes of the subject",
    "inverted": "silhouettes in which the subject is black",
    "ignore": "pixels to ignore",
}


@dataclass(frozen=True)
class MaskMeanings:
    """What each source of masks means: a key of DESCRIPTIONS, or "none"."""

    alpha: str = "none"
    files: str = "none"
    found: bool = False
    """Whether ADELE found silhouettes itself."""

    @property
    def has_silhouettes(self) -> bool:
        return self.found or bool({self.alpha, self.files} & {"silhouette", "inverted"})

    def __str__(self) -> str:
        sources = {"the alpha channel is": self.alpha, "mask files are": self.files}
        used = [f"{source} read as {DESCRIPTIONS[kind]}" for source, kind in sources.items() if kind != "none"]
        return "; ".join(used + ["silhouettes of the subject were found"] * self.found) or "none"


def understand_masks(capture: Capture, choice: str) -> MaskMeanings:
    return replace(_own_masks(capture, choice), found=any(shot.found_mask for shot in capture.train))


def _own_masks(capture: Capture, choice: str) -> MaskMeanings:
    """The user's choice applies to mask files or, if there are none, to the alpha channel."""
    if choice == "none":
        return MaskMeanings()
    shots = [capture.train[i] for i in evenly_spaced(len(capture.train), SAMPLES)]
    has_files = any(shot.mask for shot in capture.train)
    if choice != "auto" and not has_files:
        if not any(shot.has_alpha for shot in capture.train):
            raise AdeleError(f"Masks were to be read as '{choice}', but {capture.listing.source} comes with none.")
        return MaskMeanings(alpha=choice)
    alphas = in_threads(lambda shot: _kept(read_photo(shot, (SIDE, SIDE))[1] if shot.has_alpha else None), shots)
    alpha = _meaning(np.stack(alphas), presumed=True)
    if choice != "auto" or not has_files:
        return MaskMeanings(alpha, choice if has_files else "none")

    if 2 * sum(entry.mask is not None for entry in capture.listing.entries) > len(capture.listing.entries):
        # Most photos were meant to have a mask, so a missing one says nothing of what the others mean.
        masked = [shot for shot in capture.train if shot.mask]
        shots = [masked[i] for i in evenly_spaced(len(masked), SAMPLES)]
    kept = np.stack(in_threads(lambda shot: _kept(shot.mask and read_mask(shot.mask, shot, (SIDE, SIDE))), shots))
    example = next(shot.mask for shot in capture.train if shot.mask)
    if not kept.any():
        raise AdeleError(f"The masks, such as {example}, are all black, which leaves nothing to reconstruct.")
    if _hide_the_subject(kept, shots):
        raise AdeleError(
            f"The masks, such as {example}, are black on the very thing that the cameras look at. "
            "Set the masks option to 'inverted' if that is the subject, or to 'ignore' if it is to be left out."
        )
    files = _meaning(kept, capture.listing.masks_are_silhouettes)
    return MaskMeanings(alpha, "ignore" if files == "none" else files)  # photos outside the sample may hide something


def _kept(mask: Image.Image | None) -> np.ndarray:
    return np.ones((SIDE, SIDE), bool) if mask is None else np.asarray(mask) > 127


def _border_share(kept: np.ndarray) -> np.ndarray:
    return np.concatenate([kept[:, 0], kept[:, -1], kept[:, :, 0], kept[:, :, -1]], 1).mean(1)


def _meaning(kept: np.ndarray, presumed: bool) -> str:
    """Judges masks [N, SIDE, SIDE]; `presumed` says that their source is meant for silhouettes."""
    if kept.all():
        return "none"
    area = np.median(kept.mean((1, 2)))
    if area > 0.9:
        return "ignore"
    if presumed:
        return "silhouette"
    # A vignette or a crop stays put while the camera moves.
    ever = kept[~kept.all((1, 2))].any(0)
    spans_the_photo = max(ever.any(0).mean(), ever.any(1).mean()) > 0.9
    stays_put = area > (0.85 if spans_the_photo else 0.98) * ever.mean()
    return "ignore" if stays_put or np.median(_border_share(kept)) > 0.4 else "silhouette"


def _hide_the_subject(kept: np.ndarray, shots: list[Shot]) -> bool:
    """Whether the black parts are islands that all lie over one point in space."""
    if kept.all((1, 2)).any() or np.median(_border_share(kept)) < 0.9 or np.median(kept.mean((1, 2))) > 0.98:
        return False
    directions, radii = [], []
    for shot, mask in zip(shots, kept, strict=True):
        lens = shot.lens.resized((SIDE, SIDE))
        y, x = np.argwhere(~mask).mean(0) + 0.5
        direction = shot.pose[:, :3] @ [(x - lens.cx) / lens.fx, (y - lens.cy) / lens.fy, 1]
        directions.append(direction / np.linalg.norm(direction))
        radii.append(np.sqrt((~mask).sum() / (np.pi * lens.fx * lens.fy)))
    eyes = np.stack([shot.pose[:, 3] for shot in shots])
    if not np.ptp(eyes, axis=0).any():  # the poses are still to be found
        return False
    towards = meeting_point(eyes, np.stack(directions)) - eyes
    misses = np.linalg.norm(towards / np.linalg.norm(towards, axis=1, keepdims=True) - directions, axis=1)
    return bool(np.median(misses / radii) < 0.3)
