"""A convex mirror shows the room a little way behind its surface, and stereo would dig down to there."""

from dataclasses import replace

import numpy as np
import torch
from scipy import ndimage, special
from torch import Tensor

from adele_ns.geometry.region import voxel_values
from adele_ns.priors.stereo import DepthMaps

BULGE = 0.12
"""The hull's mean curvature, times the blur that measures it, from which silhouettes vouch for its surface."""
_BLUR, _VOXELS_PER_BLUR = 0.08, 3  # in the region's local frame


def under_bulges(hull: Tensor, side: float, points: Tensor) -> Tensor:
    """[N] the points [N, 3] that lie just under a convex part of the hull [X, Y, Z]. Over a hollow it is flat.

    A Gaussian blur of width s leaves Phi(-s H) on a surface of mean curvature H.
    """
    step = max(1, int(_BLUR / (_VOXELS_PER_BLUR * side)))
    inside, sigma = np.pad(hull[::step, ::step, ::step].cpu().numpy(), 1), _BLUR / (step * side)
    filled = ndimage.gaussian_filter(inside.astype(np.float32), sigma, mode="constant")
    depth, nearest = ndimage.distance_transform_edt(inside, return_indices=True)
    curvature = -special.ndtri(filled[tuple(nearest)]) - 0.5 / sigma  # the nearest empty voxel is half of one out
    under = torch.from_numpy(inside & (depth < 2 * sigma) & (curvature > BULGE))[1:-1, 1:-1, 1:-1]
    return voxel_values(under.to(hull.device), points.new_tensor(hull.shape) * side / 2, points)


def without_reflections(maps: DepthMaps, hull: Tensor, side: float) -> DepthMaps:
    """Slight sheets of depths stay only where a hollow may be: in the shade, and under no bulge."""
    found = maps.maps > 0
    bulging = found.masked_scatter(found, under_bulges(hull, side, maps.points()[1]))
    return replace(maps, maps=maps.maps * ~(maps.slight & (maps.lit | bulging)))
