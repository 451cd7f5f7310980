"""The baseline's own parts. Splatfacto itself needs a GPU."""

from types import SimpleNamespace

import numpy as np
import torch

from adele_ns.data.outputs import host_cameras
from adele_ns.diagnostics import splatfacto
from adele_ns.kernels.raster import rasterise


def test_depths_along_z_fuse_into_the_surface_in_the_users_frame(shapes):
    cameras = shapes.cameras(12, size=96, reach=1.2)
    cameras.intrinsics[:, :2] /= 3  # wide, so that depth and distance differ
    depths = iter(rasterise(shapes.mesh(shapes.ball, 0.1), cameras)[1][..., None])

    def render(camera):
        depth = next(depths)
        return {"depth": depth.clamp(max=1), "accumulation": depth.isfinite().float()}

    data = SimpleNamespace(
        cameras=host_cameras(cameras),
        dataparser_transform=torch.tensor([[0, 1, 0, -7.0], [-1, 0, 0, 0], [0, 0, 1, 0]]),
        dataparser_scale=0.1,
    )
    model = SimpleNamespace(device=torch.device("cpu"), get_outputs_for_camera=render)
    mesh = splatfacto.fuse(model, data, torch.tensor([[-0.6] * 3, [0.6] * 3]), resolution=48)
    assert abs(np.median(np.linalg.norm(mesh.vertices - [0, 7, 0], axis=1)) - 5) < 0.1
    assert abs(mesh.volume / (4 / 3 * np.pi * 5**3) - 1) < 0.15
