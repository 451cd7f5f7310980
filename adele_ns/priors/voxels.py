"""Looking voxels up in photos."""

import math

import torch
from torch import Tensor

from adele_ns.geometry.cameras import Pinholes


def voxel_centres(half_sides: Tensor, count: int) -> tuple[Tensor, float]:
    """About `count` cubic voxels [3, X, Y, Z] that fill a centred box, and their side."""
    side = float((8 * half_sides.prod() / count) ** (1 / 3))
    counts = [math.ceil(2 * half / side) for half in half_sides.tolist()]
    axes = [(torch.arange(n, device=half_sides.device) - (n - 1) / 2) * side for n in counts]
    return torch.stack(torch.meshgrid(*axes, indexing="ij")), side


def look_up(image: Tensor, camera: Pinholes, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The pixels of one image [H, W] that points [3, N] fall on, the points' depths, and whether they are in view."""
    matrix = camera.projections()[0]
    x, y, depth = torch.addmm(matrix[:, 3:], matrix[:, :3], points)
    x, y = x / depth, y / depth
    width, height = camera.sizes[0].tolist()
    inside = (depth > 0) & (x >= 0) & (x < width) & (y >= 0) & (y < height)
    return image.flatten().index_select(0, (y.int() * image.shape[1] + x.int()) * inside), depth, inside
