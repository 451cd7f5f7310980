"""Photos in the form that VGGT was trained on: upright, 518 pixels wide and with the principal point at the centre.

Each canvas is a second camera at the photo's eye with the same z axis. Resampling between the two is exact in both
directions, and leaves depth unchanged. Nothing is cropped; the margins are white.
"""

import math

import torch
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn.functional import grid_sample, interpolate

from adele_ns.geometry.cameras import Pinholes

SIDE, PATCH = 518, 14


def canvas_cameras(cameras: Pinholes, clockwise_turns: list[int]) -> Pinholes:
    """`clockwise_turns` are the quarter turns that show each photo upright."""
    turns = torch.tensor(clockwise_turns)
    rolls = torch.from_numpy(Rotation.from_euler("z", -90.0 * turns[:, None].numpy(), degrees=True).as_matrix())
    focals, centres = cameras.intrinsics.split(2, 1)
    reaches = centres.maximum(cameras.sizes - centres) / focals
    reaches = torch.where(turns[:, None] % 2 == 1, reaches.flip(1), reaches)
    focal = SIDE / 2 / reaches.amax(1)
    height = PATCH * math.ceil(float((2 * focal * reaches[:, 1]).max()) / PATCH - 1e-3)
    sizes = torch.tensor([[SIDE, height]]).repeat(len(cameras), 1)
    intrinsics = torch.cat([focal[:, None].expand(-1, 2), sizes / 2], 1)
    return Pinholes(intrinsics, cameras.rotations @ rolls.float(), cameras.eyes, sizes)


def on_canvas(rgba: Tensor, usable: Tensor, camera: Pinholes, canvas: Pinholes) -> Tensor:
    """[4, H, W] from a photo [h, w, 4]: its colour over white, and where it is opaque and usable."""
    colour, alpha = (rgba.permute(2, 0, 1) / 255).split([3, 1])
    layers = torch.cat([1 - colour, torch.ones_like(alpha)]) * alpha * usable
    zoom = float(canvas.intrinsics[0, 0] / camera.intrinsics[0, 0])
    size = [max(1, round(side * zoom)) for side in usable.shape]
    layers = interpolate(layers[None], size, mode="bicubic", antialias=True)[0]
    ink, subject = resampled(layers, camera, canvas, "bilinear").clamp(0, 1).split([3, 1])
    return torch.cat([1 - ink, subject])


def resampled(image: Tensor, source: Pinholes, target: Pinholes, mode: str = "nearest") -> Tensor:
    """What one camera sees of the image [C, h, w] of another at the same place; 0 beyond its edges."""
    width, height = target.sizes[0].tolist()
    pixels = torch.cartesian_prod(torch.arange(height), torch.arange(width)).flip(1) + 0.5
    directions = target.directions(torch.zeros(len(pixels), dtype=torch.long), pixels)
    grid = 2 * source.project(source.eyes + directions)[0] / source.sizes - 1
    return grid_sample(image[None], grid.view(1, height, width, 2), mode, align_corners=False)[0]
