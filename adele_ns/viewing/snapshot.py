"""What rays hit on the mesh, for every kind of nerfstudio camera."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from nerfstudio.cameras.cameras import Cameras, CameraType
from nerfstudio.cameras.rays import RayBundle
from nerfstudio.data.scene_box import OrientedBox
from torch import Tensor
from torch.nn.functional import normalize

from adele_ns.data.outputs import pinholes
from adele_ns.geometry.cameras import Pinholes
from adele_ns.geometry.mesh import Mesh
from adele_ns.kernels.raster import rasterise


@dataclass(frozen=True)
class Visibility:
    """Rays, and the first triangle on each. All tensors share their leading dimensions."""

    origins: Tensor
    """[..., 3]"""
    directions: Tensor
    """[..., 3] unit."""
    pixel_angle: Tensor
    """[...] the angle between neighbouring rays."""
    faces: Tensor
    """[...] -1 where the ray misses."""
    distances: Tensor
    """[...] along the ray; infinite where it misses."""


class Snapshot:
    """The mesh at one moment. Ideal pinhole views of it are rasterised, and all others are ray-cast."""

    def __init__(self, mesh: Mesh) -> None:
        self.mesh = mesh

    def look(self, camera: Cameras, crop: OrientedBox | None = None) -> Visibility:
        distorted = camera.distortion_params is not None and bool(camera.distortion_params.any())
        if crop is not None or distorted or int(camera.camera_type) != CameraType.PERSPECTIVE.value:
            return self.cast(camera.generate_rays(camera_indices=0, keep_shape=True, obb_box=crop))
        return self.rasterise(pinholes(camera))

    def rasterise(self, camera: Pinholes) -> Visibility:
        camera = camera.to(self.mesh.vertices.device)
        faces, depths = (part[0] for part in rasterise(self.mesh, camera))
        directions = camera.rays()
        lengths = directions.norm(dim=-1)
        pixel_angle = (1 / camera.intrinsics[0, 0]).expand_as(lengths)
        origins = camera.eyes[0].expand_as(directions)
        return Visibility(origins, directions / lengths[..., None], pixel_angle, faces.long(), depths * lengths)

    def cast(self, rays: RayBundle) -> Visibility:
        origins, directions = rays.origins.float(), normalize(rays.directions.float(), dim=-1)
        near = origins.new_zeros(1) if rays.nears is None else rays.nears
        found = self._tracer.first_hits((origins + near * directions).numpy(force=True), directions.numpy(force=True))
        distances, faces = (torch.from_numpy(part).to(origins.device) for part in found)
        distances = distances + near[..., 0]
        if rays.fars is not None:
            distances = distances.masked_fill(distances > rays.fars[..., 0], torch.inf)
        faces = faces.masked_fill(distances.isinf(), -1)
        return Visibility(origins, directions, rays.pixel_area[..., 0].sqrt(), faces, distances)

    @cached_property
    def _tracer(self) -> Any:
        from trimesh import Trimesh

        from adele_ns.geometry.tracer import Tracer  # slow to import, and most frames are rasterised

        return Tracer(Trimesh(self.mesh.vertices.numpy(force=True), self.mesh.faces.numpy(force=True), process=False))
