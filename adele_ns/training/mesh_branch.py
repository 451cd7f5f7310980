"""The mesh renderer's part of a step."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Generator, Tensor

from adele_ns.errors import AdeleError
from adele_ns.geometry.views import Views
from adele_ns.grid.tetrahedra import Surface, tangent_planes, zero_crossings
from adele_ns.kernels.patches import Patches
from adele_ns.render.offsets import draw_strata, opacity_rate
from adele_ns.render.surface import coverage, intersect, shade
from adele_ns.training import losses
from adele_ns.training.ncc import MultiViewNCC
from adele_ns.training.reconstruction import Reconstruction
from adele_ns.training.regularity import regularity
from adele_ns.training.samples import OutlineSamples, Raster, Samples
from adele_ns.training.volume_branch import draw_rays
from adele_ns.utils import distributed

_BACKGROUND_RAYS = 512


@dataclass(frozen=True)
class _Batches:
    """What one rasterisation gave for the next steps."""

    surface: Surface
    interior: Samples
    outline: OutlineSamples
    patches: Patches | None
    interior_share: float
    """The covered pixels, as a share of those that losses are averaged over."""
    outline_share: float


class MeshBranch:
    """Rasterises a few views every few steps, and shades pixels drawn from them at each."""

    def __init__(self, reconstruction: Reconstruction, views: Views, generator: Generator) -> None:
        self.model, self.views, self.generator = reconstruction, views, generator
        self.settings, self.weights = reconstruction.settings.mesh, reconstruction.settings.losses
        self.ncc = MultiViewNCC(views) if self.weights.patches or reconstruction.settings.refine_poses else None
        self.queue = torch.empty(0, dtype=torch.long, device=views.rgba.device)
        self.batches: _Batches | None = None
        self.served = 0
        self.seen_through = torch.zeros(1, 1, 1, dtype=torch.bool, device=self.queue.device)
        """Voxels across the region that stereo found empty."""

    def _next_views(self) -> Tensor:
        """Views take turns, in an order that is shuffled each time round, and are dealt out among the ranks."""
        count, device = self.settings.views * distributed.size(), self.queue.device
        if len(self.queue) < count:
            fresh = distributed.from_leader(
                lambda: torch.randperm(len(self.views), generator=self.generator, device=device), device
            )
            self.queue = torch.cat([self.queue, fresh[~torch.isin(fresh, self.queue)]])
        chosen, self.queue = self.queue[:count], self.queue[count:]
        return chosen[distributed.rank() % len(chosen) :: distributed.size()]

    def survey(self) -> None:
        """Learn what every view sees of the mesh."""
        if self.ncc:
            for raster in Raster.of_every_view(self.model, self.views):
                self.ncc.remember(raster)

    @torch.no_grad()
    def rasterise(self) -> int:
        """Extract the mesh and draw the samples for the next steps. Returns the number of triangles."""
        surface = self.model.surface()
        if not len(surface.owners):
            raise AdeleError("The surface vanished during training. Check the poses, the masks and the region.")
        raster = Raster(self.model, surface, self.views, self._next_views())
        pixels, steps = self.settings.pixels, self.settings.steps_per_mesh
        interior, covered = raster.interior(pixels, steps, self.generator)
        outline, crossings = raster.outline(pixels and pixels // 4, steps, self.generator)
        patches = None
        if self.ncc:
            self.ncc.remember(raster)
            patches = self.ncc.patches(raster, interior, self.generator)
        # Sampled losses are means over the subject, so that their balance does not depend on its size in the picture.
        averaged = max(covered if pixels else int(raster.usable.count_nonzero()), 1)
        self.batches = _Batches(surface, interior, outline, patches, covered / averaged, crossings / averaged)
        self.served = 0
        return len(surface.owners)

    @property
    def spent(self) -> bool:
        return self.batches is None or self.served == self.settings.steps_per_mesh

    def state_dict(self) -> dict[str, Tensor]:
        """Complete only when the batches are spent."""
        return {"queue": self.queue, "seen_through": self.seen_through} | (
            {"depths": self.ncc.depths} if self.ncc else {}
        )

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self.queue, self.seen_through = (state[name].to(self.queue.device) for name in ("queue", "seen_through"))
        if self.ncc:
            self.ncc.depths.copy_(state["depths"])

    def _rows(self, samples: Samples) -> slice:
        count = len(samples) // self.settings.steps_per_mesh
        return slice(self.served * count, (self.served + 1) * count)

    def _grid_values(self, indices: Tensor) -> tuple[Tensor, Tensor]:
        """The grid points at indices of any shape and the field there, evaluated once each."""
        grid = self.model.grid.points
        wanted = torch.zeros(len(grid), dtype=torch.bool, device=grid.device).index_fill_(
            0, indices.flatten().long(), True
        )
        distinct = wanted.nonzero()[:, 0]
        slots = torch.empty_like(wanted, dtype=torch.long).index_copy_(
            0, distinct, torch.arange(len(distinct), device=grid.device)
        )
        slots = slots.index_select(0, indices.flatten())
        points = grid.index_select(0, distinct)
        values = self.model.bounded(points, self.model.field.distance(points))
        return points.index_select(0, slots).view(*indices.shape, 3), values.index_select(0, slots).view(indices.shape)

    def losses(self) -> dict[str, Tensor]:
        assert self.batches is not None
        batches, model, weights = self.batches, self.model, self.weights
        rows = self._rows(batches.interior)
        interior, outline = batches.interior[rows], batches.outline[self._rows(batches.outline)]
        self.served += 1
        if not len(interior):
            return {}
        corners, values = self._grid_values(torch.cat([interior.corners, outline.corners]).T)
        heights, normals = tangent_planes(corners, values, torch.cat([interior.anchors, outline.anchors]))
        reach = 4 * model.local_pixel_width  # a plane says nothing far from its tetrahedron
        heights = heights.clamp(-reach, reach)
        normals = torch.lerp(normals.detach(), normals, self.settings.normal_gradient)

        hits = intersect(interior.anchors, interior.directions, heights[: len(interior)], normals[: len(interior)])
        count = self.generator.initial_seed() % self.settings.max_offsets + 1  # each step has its own seed
        strata = draw_strata(count, hits.distances, opacity_rate(model.field.sharpness, hits.cosines), self.generator)
        rendered = shade(model.field, hits, strata, model.codes(interior.views)) * model.exposures(interior.views)
        errors = losses.colour_errors(rendered, interior.rgba[:, :3]) * interior.rgba[:, 3]
        terms = {"colour": weights.colour * batches.interior_share * errors.mean()}
        if len(outline):
            terms |= self._outline_losses(outline, heights[len(interior) :], batches.outline_share)
        if self.ncc and batches.patches:
            correlations = self.ncc.correlations(batches.patches, rows, interior, hits)
            terms["patches"] = weights.patches * batches.interior_share * losses.patch_mismatch(correlations)
        if weights.smoothness or weights.carving or weights.thickness:
            terms |= regularity(model, batches.surface.mesh.vertices, hits, self.seen_through, self.generator)
        if weights.fairness:
            terms["fairness"] = weights.fairness * losses.fairness(self._triangles(batches.surface, interior.faces))
        if not self.views.has_masks:
            terms["background"] = self._background_error()
        return terms

    def _outline_losses(self, samples: OutlineSamples, heights: Tensor, share: float) -> dict[str, Tensor]:
        covered = coverage(heights, samples.depths / self.views.cameras.intrinsics[samples.views, 0])
        alpha = samples.rgba[:, 3]
        photo = samples.rgba[:, :3] + (1 - alpha[:, None]) * samples.far
        errors = losses.colour_errors(torch.lerp(samples.far, samples.near, covered[:, None]), photo)
        terms = {"outline": self.weights.outline * share * errors.mean()}
        if self.views.has_masks:
            terms["silhouette"] = (
                self.weights.silhouette * share * ((covered - alpha).square() * ~samples.backed).mean()
            )
        return terms

    def _triangles(self, surface: Surface, faces: Tensor) -> Tensor:
        """[F, 3, 3] the corners of some faces, with gradients."""
        points, values = self._grid_values(surface.edges[surface.mesh.faces[faces]].flatten())
        return zero_crossings(points, values, torch.arange(len(points), device=points.device).view(-1, 2)).view(
            -1, 3, 3
        )

    def _background_error(self) -> Tensor:
        """Only the surroundings learn from this: they never decide where the surface is."""
        view, directions, rgba = draw_rays(self.views, _BACKGROUND_RAYS, self.generator)
        rendered = (
            self.model.environment(self.views.cameras.eyes[view], directions) * self.model.exposures(view).detach()
        )
        return losses.colour_errors(rendered, rgba[:, :3]).sum() / _BACKGROUND_RAYS
