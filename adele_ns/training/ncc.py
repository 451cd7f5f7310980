"""Multi-view NCC: a patch, carried by the mesh into other views that see it, should look the same there.

NCC(a, b) = cov(a, b) / sqrt(var(a) var(b)), with Gaussian weights, as in Geo-NeuS (Fu et al. 2022). There a patch is
warped through its tangent plane; here it follows the mesh's relief.
"""

from dataclasses import replace

import torch
from torch import Generator, Tensor

from adele_ns.geometry.patches import CLIPPED, cut, grey, neighbours, square_offsets, take, transfers, weighted_template
from adele_ns.geometry.texture import blurred, texture
from adele_ns.geometry.views import Views
from adele_ns.kernels.patches import Patches, correlate
from adele_ns.render.surface import Hits
from adele_ns.training.samples import Raster, Samples

SIDE = 7
SIGMA = 2.5
CANDIDATES = 14
SOURCES = 3
_LEAST_COSINE = 0.25
_FINE, _COARSE = 0.65, 3.0  # the blurs, in samples, between which a photo's texture lies


class MultiViewNCC:
    """Cuts patches around samples, and remembers each view's depth to tell which see them."""

    def __init__(self, views: Views) -> None:
        self.views, self.cameras = views, views.cameras
        device = views.rgba.device
        self.solid = (
            torch.stack([(photo[..., 3] > 250) & (grey(photo) < CLIPPED) for photo in views.rgba]) & views.usable
        )
        self.depths = torch.zeros_like(self.solid, dtype=torch.float16)
        self.neighbours = neighbours(views.cameras, torch.zeros_like(views.cameras.eyes[0]), CANDIDATES)
        self.preference = torch.linspace(2, 0.5, self.neighbours.shape[1], device=device)[:, None]
        self.transfers = transfers(views.cameras)
        self.offsets = square_offsets(SIDE, device)
        self.falloff = (-self.offsets.square().sum(1, keepdim=True) / (2 * SIGMA**2)).exp()
        self._images: dict[int | None, Tensor] = {}

    def _pictures(self, scale: int | None) -> Tensor:
        """[V, H, W] uint8. Plain ones are slightly blurred, since interpolation averages noise unevenly."""
        if scale not in self._images:
            pictures = (
                texture(luma, solid, _FINE * scale, _COARSE * scale)
                if scale
                else blurred(luma[None], _FINE)[0].round().byte()
                for luma, solid in zip(map(grey, self.views.rgba), self.solid, strict=True)
            )
            self._images = {scale: torch.stack(list(pictures))}
        return self._images[scale]

    def remember(self, raster: Raster) -> None:
        """Depths are kept relative to the region's centre, where half precision is finer than a pixel."""
        centre_depths = raster.cameras.projections()[:, 2, 3, None, None]
        batch, (_, height, width) = raster.batch, raster.depths.shape
        depths = (raster.depths - centre_depths).clamp_(max=1e4)
        for view, (left, top), depth in zip(batch.indices.tolist(), batch.corners.tolist(), depths, strict=True):
            self.depths[view, top : top + height, left : left + width] = depth

    def _sources(self, view: int, anchors: Tensor, normals: Tensor, count: int, generator: Generator) -> Tensor:
        """[N, count] random neighbours of a view that see its anchors; -1 where there are too few."""
        others = self.neighbours[view]
        cameras, (_, height, width) = self.cameras[others], self.solid.shape
        matrices = cameras.projections()
        x, y, depth = (matrices[..., :3] @ anchors.T + matrices[..., 3:]).unbind(1)
        x, y = (x / depth).clamp(0, width - 1).int(), (y / depth).clamp(0, height - 1).int()
        indices = (others[:, None] * height + y) * width + x
        gap = depth - matrices[:, 2, 3:] - take(self.depths, indices)
        facing = cameras.eyes @ normals.T - (anchors * normals).sum(1)
        seen = (
            (gap.abs() * cameras.intrinsics[:, :1] < 3 * depth)
            & (facing > _LEAST_COSINE * depth)
            & take(self.solid, indices)
        )
        chances = (
            seen * (torch.rand(seen.shape, generator=generator, device=seen.device) + self.preference)
        ).T.contiguous()
        best = chances.topk(count, sorted=False)
        return torch.where(best.values > 0, others[best.indices], -1)

    def patches(
        self, raster: Raster, samples: Samples, generator: Generator, scale: int | None, count: int = SOURCES
    ) -> Patches:
        """Around the samples, each with up to `count` sources.

        They hold the photos' texture, sampled `scale` pixels apart, or with None the photos as they are.
        """
        images, spacing = self._pictures(scale), scale or 1
        offsets, margin = self.offsets * spacing, SIDE // 2 * spacing + 0.4
        normals, count = raster.surface.mesh.normals(samples.faces), min(count, self.neighbours.shape[1])
        sources = samples.views.new_empty(len(samples), count)
        for slot, view in enumerate(raster.batch.indices.tolist()):
            rows = (samples.slots == slot).nonzero()[:, 0]
            sources[rows] = self._sources(view, samples.anchors[rows], normals[rows], count, generator)
        _, height, width = raster.depths.shape
        in_batch = samples.pixels - raster.batch.corners.index_select(0, samples.slots)
        x, y = in_batch.unbind(1)
        whole = (x > margin) & (x < width - margin) & (y > margin) & (y < height - margin)
        sources[~whole | ((normals * samples.directions).sum(1) > -_LEAST_COSINE)] = -1

        indices = cut(images, samples.views, samples.pixels, offsets)
        relief = take(raster.depths, cut(raster.depths, samples.slots, in_batch, offsets))
        relief.reciprocal_().sub_(1 / samples.depths)
        same_surface = relief.abs() < (1.5 * SIDE * spacing) / (
            samples.depths * self.cameras.intrinsics[samples.views, 0]
        )
        weights = self.falloff * (same_surface & take(self.solid, indices))
        sources[weights.sum(0) < 0.5 * self.falloff.sum()] = -1
        weights, template = weighted_template(take(images, indices).float(), weights)
        return Patches(
            images,
            self.transfers,
            offsets,
            samples.views,
            samples.pixels,
            weights,
            template,
            relief.mul_(same_surface),
            sources,
        )

    def correlations(self, patches: Patches, rows: slice, samples: Samples, hits: Hits) -> Tensor:
        """[N, S] for some rows of the patches, whose samples now have these hits."""
        eyes = self.cameras.eyes.index_select(0, samples.views)
        ranges = (samples.anchors - eyes).norm(dim=-1)
        inverse = ranges / (samples.depths * (ranges + hits.distances))
        steps = self.cameras.unprojections()[..., :2].index_select(0, samples.views)
        slopes = (steps * hits.normals[..., None]).sum(1) / (-ranges * hits.cosines.clamp(min=_LEAST_COSINE))[:, None]
        slopes = slopes - slopes.detach()  # the patch's relief holds the slope already
        columns = {name: getattr(patches, name)[:, rows] for name in ("weights", "template", "relief")}
        part = replace(patches, views=samples.views, centres=samples.pixels, sources=patches.sources[rows], **columns)
        return correlate(part, torch.cat([inverse[:, None], slopes], 1))
