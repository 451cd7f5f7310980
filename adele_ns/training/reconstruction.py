"""Everything that a run learns, and what can be asked of it in the world's frame."""

from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from adele_ns.geometry.cameras import Pinholes, averaged
from adele_ns.geometry.mesh import Mesh
from adele_ns.geometry.pose_adjustment import Poses
from adele_ns.geometry.region import Region, box_distance
from adele_ns.geometry.views import Views
from adele_ns.grid.handles import without_small_handles
from adele_ns.grid.tetrahedra import FIXED, Grid, Surface, marching_tetrahedra
from adele_ns.kernels.raster import rasterise
from adele_ns.networks.background import Background
from adele_ns.networks.field import SurfaceField, chunk_size
from adele_ns.networks.hash_grid import HashGrid
from adele_ns.render.volume import occupancy, render_volume
from adele_ns.settings import Settings

_RAYS_AT_ONCE = 2048


def unscreened(photos: int) -> dict[str, Tensor]:
    """The state of a reconstruction whose photos and pieces have not been judged."""
    flaws, shown = torch.zeros(photos, dtype=torch.uint8), torch.zeros(1, 1, 1, dtype=torch.bool)
    return {"has_support": torch.tensor(False), "flaws": flaws, "shown": shown, "dropped_pieces": torch.tensor(0)}


class Reconstruction(nn.Module):
    """The field, the grid and the region that places them. A fresh one is empty until it is placed or loaded."""

    centre: Tensor
    axes: Tensor
    half_sides: Tensor
    local_pixel_width: Tensor
    has_masks: Tensor
    has_support: Tensor
    """Whether the region's floor, at the low end of its z axis, is what the subject stands on."""
    flaws: Tensor
    """[V] for each photo, the `Flaw` for which it was set aside, or 0."""
    shown: Tensor
    """[X, Y, Z] the voxels of the region in which the photos showed a surface at the start."""
    dropped_pieces: Tensor
    """How many pieces of the starting shape they did not show."""

    def __init__(self, settings: Settings, field: SurfaceField | None = None) -> None:
        super().__init__()
        self.settings = settings
        self.field = field or SurfaceField(settings.networks)
        self.environment = Background()
        self.grid = Grid()
        self.poses = Poses()
        self.log_gains = nn.Parameter(torch.empty(0, 3))
        self.embeddings = nn.Parameter(torch.empty(0, settings.networks.embedding))
        self.register_buffer("centre", torch.zeros(3))
        self.register_buffer("axes", torch.eye(3))
        self.register_buffer("half_sides", torch.ones(3))
        self.register_buffer("local_pixel_width", torch.tensor(0.0))
        self.register_buffer("has_masks", torch.tensor(True))
        for name, value in unscreened(0).items():
            self.register_buffer(name, value)
        self.changed()

    def place(self, region: Region, pixel_width: float, flaws: Tensor, has_masks: bool) -> None:
        """Size everything to a capture, and start as a sphere. Random weights come from torch's global generator."""
        self.centre, self.axes, self.half_sides = region.centre, region.axes, region.half_sides
        self.local_pixel_width.copy_(pixel_width / region.scale)
        self.has_masks.fill_(has_masks)
        self.flaws = flaws
        for per_photo in self.log_gains, self.embeddings, self.poses.pose_adjustment:
            per_photo.data = per_photo.new_zeros(len(flaws), per_photo.shape[1])
        self._allocate_tables(float(self.local_pixel_width))
        for module in self.modules():
            if isinstance(module, nn.Linear):
                module.reset_parameters()
            elif isinstance(module, HashGrid):
                nn.init.uniform_(module.table, -1e-4, 1e-4)
        self.field.shape.make_sphere()

    def _allocate_tables(self, pixel_width: float) -> None:
        for module in self.modules():
            if isinstance(module, HashGrid):
                module.allocate(pixel_width)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any) -> None:
        if prefix + "local_pixel_width" in state_dict:
            self._allocate_tables(float(state_dict[prefix + "local_pixel_width"]))
            for name, tensor in (
                ("log_gains", self.log_gains),
                ("embeddings", self.embeddings),
                ("poses.pose_adjustment", self.poses.pose_adjustment),
                ("flaws", self.flaws),
                ("shown", self.shown),
                ("grid.points", self.grid.points),
                ("grid.tets", self.grid.tets),
            ):
                tensor.data = tensor.new_empty(state_dict[prefix + name].shape)
            self.changed()
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)

    def changed(self) -> None:
        """Forget what was derived from the parameters."""
        self._derived: dict[str, Any] = {}

    @property
    def region(self) -> Region:
        return Region(self.centre, self.axes, self.half_sides)

    @property
    def pixel_width(self) -> float:
        """The width of a photo's pixel at the region's centre, in the world's units."""
        return float(self.local_pixel_width * self.region.scale)

    def bounded(self, points: Tensor, distances: Tensor) -> Tensor:
        """The field's distances at local points, with the solid cut off at the region's walls."""
        return distances.maximum(box_distance(points.detach(), self.region.extent))

    def solid_distance(self, points: Tensor) -> Tensor:
        """[N] for very many local points, without gradients."""
        return self.bounded(points, self.field.sweep(points))

    def sound_views(self, views: Views) -> Views:
        """Of the training views, those that were not set aside, with their poses refined."""
        return replace(views, cameras=self.poses.refined(views.cameras))[self.flaws.to(views.rgba.device) == 0]

    def _centred(self, values: Tensor) -> Tensor:
        """Values [V, C] less their mean over the sound photos."""
        sound = (self.flaws == 0).to(values.dtype)
        return values - sound @ values / sound.sum()

    def exposures(self, photos: Tensor) -> Tensor:
        """[N, 3] the gains that turn the field's colours, which are the mean photo's, into those of photos [N]."""
        return self._centred(self.log_gains).exp().index_select(0, photos)

    def codes(self, photos: Tensor) -> Tensor | None:
        """[N, E] what the colour networks are told of photos [N], if anything. The mean photo's is zero."""
        return self._centred(self.embeddings).index_select(0, photos) if self.embeddings.numel() else None

    @torch.no_grad()
    def surface(self, least_handle: float = 0.0) -> Surface:
        """The mesh in the local frame, without handles of less than the given radius in pixels."""
        points = self.grid.points.detach()
        values = self.solid_distance(points)
        if least_handle:
            values = without_small_handles(values, self.grid.tets, least_handle * float(self.local_pixel_width))
        return marching_tetrahedra(points, values, self.grid.tets)

    def mesh(self) -> Mesh:
        """The closed mesh in the world's frame, as marching tetrahedra gives it once tiny handles are removed."""
        derived = self._derived
        if "mesh" not in derived:
            local = self.surface(self.settings.least_handle).mesh
            derived["mesh"] = replace(local, vertices=self.region.to_world(local.vertices))
        return derived["mesh"]

    def grid_points(self) -> Tensor:
        return self.region.to_world(self.grid.points.detach()[FIXED:])

    @torch.no_grad()
    def shade(self, points: Tensor, normals: Tensor, directions: Tensor) -> Tensor:
        """sRGB [N, 3] of surface points with unit normals, seen along unit directions."""
        local = self.region.to_local(points), directions @ self.axes, normals @ self.axes
        chunks = zip(*(part.split(chunk_size(points.device)) for part in local), strict=True)
        return torch.cat([self.field.colour(self.field.features(at), *ways) for at, *ways in chunks])

    @torch.no_grad()
    def background(self, origins: Tensor, directions: Tensor) -> Tensor:
        """sRGB [N, 3] of rays that miss the mesh: white with masks, else the learned surroundings."""
        if self.has_masks:
            return torch.ones_like(directions)
        local = self.region.to_local(origins).expand_as(directions), directions @ self.axes
        chunks = zip(*(part.split(chunk_size(origins.device)) for part in local), strict=True)
        return torch.cat([self.environment(*chunk) for chunk in chunks])

    @torch.no_grad()
    def colours(self, mesh: Mesh, face: Tensor, distance: Tensor, origins: Tensor, directions: Tensor) -> Tensor:
        """sRGB [N, 3] of unit rays [N, 3] that meet a face [N] of the mesh (-1 for none) at a distance [N]."""
        hit, missed = (face >= 0).nonzero()[:, 0], (face < 0).nonzero()[:, 0]
        rgb = torch.empty_like(directions)
        points = origins[hit] + distance[hit, None] * directions[hit]
        rgb[hit] = self.shade(points, mesh.normals(face[hit]), directions[hit])
        rgb[missed] = self.background(origins[missed], directions[missed])
        return rgb

    @torch.no_grad()
    def render(self, camera: Pinholes, samples: int = 1) -> Tensor:
        """sRGB [H, W, 3] of the mesh through one camera, averaged over samples x samples rays a pixel."""
        mesh, camera = self.mesh(), camera.to(self.centre.device).enlarged(samples)
        (face, depth), rays = rasterise(mesh, camera), camera.rays().flatten(0, 1)
        lengths, origins = rays.norm(dim=-1), camera.eyes.expand_as(rays)
        rgb = self.colours(mesh, face.flatten(), depth.flatten() * lengths, origins, rays / lengths[:, None])
        return averaged(rgb.view(*face.shape[1:], 3), samples)

    @torch.no_grad()
    def render_rays(self, origins: Tensor, directions: Tensor) -> dict[str, Tensor]:
        """Outputs [N, C] of the volumetric renderer for unit rays [N, 3]."""
        derived, region, settings = self._derived, self.region, self.settings.volume
        if "occupancy" not in derived:
            derived["occupancy"] = occupancy(self.field, settings.occupancy_resolution)
        local = region.to_local(origins).split(_RAYS_AT_ONCE), (directions @ self.axes).split(_RAYS_AT_ONCE)
        render = partial(render_volume, self.field, derived["occupancy"], region.extent)
        renders = [
            render(start, way, settings.samples_per_ray, torch.full_like(way[:, 0], 0.5))[:4]
            for start, way in zip(*local, strict=True)
        ]
        rgb, accumulation, depth, normals = (torch.cat(parts) for parts in zip(*renders, strict=True))
        accumulation = accumulation[:, None]
        return {
            "rgb": rgb + (1 - accumulation) * self.background(origins, directions),
            "accumulation": accumulation,
            "depth": depth[:, None] / accumulation.clamp(min=1e-3) * region.scale,
            "normals": normalize(normals, dim=-1) @ self.axes.T,
        }
