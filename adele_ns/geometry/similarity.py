"""The similarity between two sets of poses for the same photos, some of which may be wrong."""

from dataclasses import dataclass, replace

import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from adele_ns.geometry.cameras import Pinholes

MOST_TURN = 0.25
"""Radians between a camera and its counterpart."""
MOST_SHIFT = 0.2
"""Between their centres, as a share of the typical distance between cameras."""


@dataclass(frozen=True)
class Similarity:
    """x -> scale * rotation @ x + shift."""

    scale: float
    rotation: Tensor
    shift: Tensor
    inliers: Tensor
    """[V] the cameras that this brings onto their counterparts."""

    @property
    def holds(self) -> bool:
        return int(self.inliers.sum()) >= max(2, len(self.inliers) / 2)

    def moved(self, cameras: Pinholes) -> Pinholes:
        eyes = self.scale * cameras.eyes @ self.rotation.T + self.shift
        return replace(cameras, rotations=self.rotation @ cameras.rotations, eyes=eyes)


def align(source: Pinholes, target: Pinholes, scale: float | None = None) -> Similarity:
    """Takes the rotation from the cameras' axes, so that cameras in a row leave nothing open.

    With a known `scale` the cameras may stand close together, so their centres are not judged.
    """
    turns = target.rotations @ source.rotations.mT
    # For small angles, two rotation matrices are sqrt(2) times the angle apart.
    near = torch.cdist(turns.flatten(1), turns.flatten(1)) < 2**0.5 * MOST_TURN
    alike = near[near.sum(1).argmax()]
    rotation = torch.from_numpy(Rotation.from_matrix(turns[alike].numpy()).mean().as_matrix()).float()
    tolerance = torch.inf
    if scale is None:
        tolerance = MOST_SHIFT * float(torch.pdist(target.eyes).median())
        scale = float((torch.pdist(target.eyes[alike]) / torch.pdist(source.eyes[alike])).nanmedian())
    shifts = target.eyes - scale * source.eyes @ rotation.T
    shift = shifts[alike].median(0).values
    inliers = alike & ((shifts - shift).norm(dim=1) < tolerance)
    return Similarity(scale, rotation, shift, inliers)
