"""The half of mesh rendering that needs no gradients: rasterise some views, and draw pixels for several steps."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from typing import TypeVar

import torch
from torch import Generator, Tensor
from torch.nn.functional import normalize, pad

from adele_ns.geometry.patches import take
from adele_ns.geometry.region import box_distance
from adele_ns.geometry.views import ViewBatch, Views
from adele_ns.grid.tetrahedra import Surface
from adele_ns.kernels.raster import rasterise, trace_outline
from adele_ns.training.reconstruction import Reconstruction

_WALL = 8  # pixels from the region's walls within which an outline is taken for its cut
_MIDDLE = 0.2  # the spread of the favoured pixels, in mean sides of the photo

Self = TypeVar("Self", bound="Samples")


@dataclass(frozen=True)
class Samples:
    """N places where rays of the photos meet the mesh."""

    slots: Tensor
    """[N] their pictures in the batch."""
    views: Tensor
    """[N]."""
    pixels: Tensor
    """[N, 2]."""
    depths: Tensor
    """[N] along z."""
    anchors: Tensor
    """[N, 3]."""
    directions: Tensor
    """[N, 3] unit."""
    faces: Tensor
    """[N]."""
    corners: Tensor
    """[N, 4] the grid points of the faces' tetrahedra."""
    rgba: Tensor
    """[N, 4] of the photos, in 0..1."""

    def __len__(self) -> int:
        return len(self.views)

    def __getitem__(self: Self, rows: Tensor | slice) -> Self:
        return replace(self, **{part.name: getattr(self, part.name)[rows] for part in fields(self)})


@dataclass(frozen=True)
class OutlineSamples(Samples):
    """Pixels centred on the mesh's outlines. With exact masks, their photo colour is premultiplied."""

    near: Tensor
    """[N, 3] the colour of the surface that ends here."""
    far: Tensor
    """[N, 3] the colour of what lies behind it."""
    backed: Tensor
    """[N] whether that is solid. If not, exact masks make `far` a random colour, to put behind the photo too."""


def stratified(total: int, count: int | None, steps: int, generator: Generator) -> Tensor:
    """Up to `count` indices below `total` for each of the steps in turn, each step's ascending and evenly spread."""
    device = generator.device
    each = -(-total // steps) if count is None else min(count, -(-total // steps))
    ranks = torch.arange(each * steps, device=device).view(each, steps).T.flatten()
    if each * steps >= total:
        return ranks % max(total, 1)
    jitter = torch.rand(len(ranks), generator=generator, device=device, dtype=torch.float64)
    return ((ranks + jitter) * (total / len(ranks))).long()


class Raster:
    """The mesh as a batch of the views sees it."""

    def __init__(self, model: Reconstruction, surface: Surface, views: Views, batch: ViewBatch) -> None:
        self.model, self.surface, self.views, self.batch = model, surface, views, batch
        (count, height, width), cameras = batch.usable.shape, views.cameras[batch.indices]
        sizes = cameras.sizes.new_tensor([width, height]).expand(count, 2)
        self.cameras = replace(cameras, intrinsics=cameras.intrinsics - pad(batch.corners, (2, 0)), sizes=sizes)
        self.faces, self.depths = rasterise(surface.mesh, self.cameras)

    @staticmethod
    def of_every_view(model: Reconstruction, views: Views) -> Iterator[Raster]:
        surface = model.surface()
        for indices in torch.arange(len(views), device=views.rgba.device).split(model.settings.mesh.views):
            yield Raster(model, surface, views, ViewBatch.of(views, indices))

    def _samples(self, slots: Tensor, pixels: Tensor, rgba: Tensor, depths: Tensor, faces: Tensor) -> Samples:
        view = self.batch.indices.index_select(0, slots)
        rays = self.views.cameras.directions(view, pixels)
        anchors = self.views.cameras.eyes.index_select(0, view) + rays * depths[:, None]
        corners = self.model.grid.tets.index_select(0, self.surface.owners.index_select(0, faces))
        return Samples(slots, view, pixels, depths, anchors, normalize(rays, dim=-1), faces, corners, rgba)

    def _at(self, places: Tensor) -> Samples:
        return self._samples(*self.batch.pixels(places), self.depths.flatten()[places], self.faces.flatten()[places])

    def _colours(self, indices: Tensor) -> Tensor:
        samples, model = self._at(indices), self.model
        features, normals = model.field.features(samples.anchors), self.surface.mesh.normals(samples.faces)
        colours = model.field.colour(features, samples.directions, normals, model.codes(samples.views))
        return colours * model.exposures(samples.views)

    def interior(self, count: int | None, steps: int, generator: Generator) -> tuple[Samples, int]:
        """Covered pixels for each of the steps in turn, and how many there are to draw from."""
        covered = (self.faces >= 0) & self.batch.usable
        total = int(covered.count_nonzero())
        if count and not self.views.has_masks and self.model.settings.region == "subject":
            covered &= self._favouring_the_middle(generator)
        candidates = covered.flatten().nonzero()[:, 0]
        return self._at(candidates[stratified(len(candidates), count, steps, generator)]), total

    def _favouring_the_middle(self, generator: Generator) -> Tensor:
        """[V, H, W] random pixels, thinning out towards the rim: people aim at the subject, not at the table."""
        sizes, (_, height, width) = self.views.cameras.sizes[self.batch.indices, :, None], self.faces.shape
        middles, variances = sizes / 2 - self.batch.corners[..., None], sizes.prod(1) * _MIDDLE**2
        across, down = (
            (torch.arange(length, device=sizes.device) - middles[:, axis]).square() / (2 * variances)
            for axis, length in enumerate((width, height))
        )
        limits = -torch.rand(height, width, generator=generator, device=sizes.device).log()
        return across[:, None] + down[..., None] < limits.masked_fill(limits > 2, torch.inf)

    def outline(self, count: int | None, steps: int, generator: Generator) -> tuple[OutlineSamples, int]:
        """Likewise for the outlines."""
        crossings = trace_outline(self.surface.mesh, self.cameras, self.depths)
        usable = (take(self.batch.usable, crossings.inner) & take(self.batch.usable, crossings.outer)).nonzero()[:, 0]
        picks = usable[stratified(len(usable), count, steps, generator)]
        inner, outer, fraction, depths, faces = (part[picks] for part in crossings)
        (slots, inner_pixels, inside), (_, outer_pixels, outside) = map(self.batch.pixels, (inner, outer))
        if exact := self.views.has_masks and not self.views.masks_are_estimated:
            for rgba in inside, outside:
                rgba[:, :3] *= rgba[:, 3:]
        pixels, photo = (
            torch.lerp(inner_pixels, outer_pixels, fraction[:, None]),
            torch.lerp(inside, outside, fraction[:, None]),
        )
        samples = self._samples(slots, pixels, photo, depths, faces)

        backed = self.faces.flatten()[outer] >= 0
        near = self._colours(inner)
        if exact:
            far = torch.rand(len(slots), 3, generator=generator, device=slots.device)
        else:
            # Only the photo knows what is behind. Reading both sides from it keeps the pull unbiased. Where the
            # region cuts the scene, equal sides make it zero.
            within, beyond = (
                self.batch.pixels(at.clamp(0, self.faces.numel() - 1))[2][:, :3]
                for at in (2 * inner - outer, 2 * outer - inner)
            )
            cut = box_distance(samples.anchors, self.model.region.extent) > -_WALL * self.model.local_pixel_width
            near, far = torch.where(backed[:, None], near, within), torch.where(cut[:, None], within, beyond)
        far[backed] = self._colours(outer[backed])
        return OutlineSamples(**vars(samples), near=near, far=far, backed=backed), len(usable)
