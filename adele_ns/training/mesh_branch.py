"""The mesh renderer's part of a step."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Generator, Tensor

from adele_ns.errors import AdeleError
from adele_ns.geometry.mesh import Mesh
from adele_ns.geometry.views import ViewBatch, Views
from adele_ns.grid.tetrahedra import Surface, tangent_planes, zero_crossings
from adele_ns.kernels.patches import Patches
from adele_ns.render.offsets import draw_strata, opacity_rate
from adele_ns.render.surface import coverage, intersect, shade
from adele_ns.training import losses
from adele_ns.training.ncc import MultiViewNCC
from adele_ns.training.reconstruction import Reconstruction
from adele_ns.training.regularity import bending, regularity
from adele_ns.training.samples import OutlineSamples, Raster, Samples
from adele_ns.training.trust import local_trust
from adele_ns.training.volume_branch import draw_rays

_BACKGROUND_RAYS = 512


@dataclass
class _Draws:
    """What one rasterisation gave for the next steps."""

    serial: int
    """The batch's."""
    seed: int
    surface: Surface
    interior: Samples
    outline: OutlineSamples
    patches: Patches | None
    trust: Tensor
    """Of each interior sample's patch."""
    scale: int
    """The patches'."""
    interior_share: float
    """The covered pixels, as a share of those that losses are averaged over."""
    outline_share: float
    served: int = 0
    """How many steps have had theirs."""


class MeshBranch:
    """Rasterises each batch of views once, and shades other pixels of it at each step."""

    def __init__(self, reconstruction: Reconstruction, views: Views, generator: Generator) -> None:
        self.model, self.views, self.generator = reconstruction, views, generator
        self.settings, self.weights = reconstruction.settings.mesh, reconstruction.settings.losses
        self.ncc = MultiViewNCC(views)
        self.seen_through = torch.zeros(1, 1, 1, dtype=torch.bool, device=generator.device)
        """Voxels across the region that stereo found empty."""
        self.glossy = False
        """Whether patches compare the photos' texture. On a matte subject the photos themselves say more."""
        self.forget()

    def forget(self) -> None:
        """The grid or the cameras have changed, so the next step must rasterise."""
        self.draws: _Draws | None = None
        self._interrupted: dict[str, Any] = {}

    def survey(self) -> None:
        """Learn what every view sees of the mesh."""
        self.forget()
        for raster in Raster.of_every_view(self.model, self.views):
            self.ncc.remember(raster)

    def needs_raster(self, batch: ViewBatch) -> bool:
        return not self.draws or self.draws.serial != batch.serial or self.draws.served == self.settings.steps_per_mesh

    @torch.no_grad()
    def rasterise(self, batch: ViewBatch, patch_scale: int) -> None:
        """Extract the mesh and draw the samples for the next steps, or those again that a checkpoint interrupted."""
        saved, self._interrupted = self._interrupted, {}
        if resumed := saved.get("serial") == batch.serial:
            surface, seed = Surface(Mesh(*saved["mesh"]), saved["edges"], saved["owners"]), saved["seed"]
            patch_scale = saved["scale"]
        else:
            surface, seed = self.model.surface(), self.generator.initial_seed() + batch.serial + 1
        if not len(surface.owners):
            raise AdeleError("The surface vanished during training. Check the poses, the masks and the region.")
        raster, generator = Raster(self.model, surface, self.views, batch), Generator(self.generator.device)
        pixels, steps = self.settings.pixels, self.settings.steps_per_mesh
        interior, covered = raster.interior(pixels, steps, generator.manual_seed(seed))
        outline, crossings = raster.outline(pixels and pixels // 4, steps, generator)
        if resumed and torch.equal(outline.pixels, saved["pixels"]):  # another device or rank draws others
            outline = replace(outline, near=saved["near"], far=saved["far"])
        self.ncc.remember(raster)
        patches, trust = None, torch.full_like(interior.depths, not self.glossy)
        if self.weights.patches:
            patches = self.ncc.patches(raster, interior, generator, patch_scale if self.glossy else None)
        if patches and self.glossy:
            trust = local_trust(patches, interior, self.model.local_pixel_width)
        # Sampled losses are means over the subject, so that their balance does not depend on its size in the picture.
        averaged = max(covered if pixels else int(batch.usable.count_nonzero()), 1)
        shares, served = (covered / averaged, crossings / averaged), saved["served"] if resumed else 0
        self.draws = _Draws(
            batch.serial, seed, surface, interior, outline, patches, trust, patch_scale, *shares, served
        )

    def state_dict(self) -> dict[str, Any]:
        """Of the draws under way, only what the parameters have moved on from: the rest can be drawn again."""
        interrupted, draws = self._interrupted, self.draws
        if draws and draws.served < self.settings.steps_per_mesh:
            interrupted = vars(draws.surface) | {"mesh": list(vars(draws.surface.mesh).values())}
            interrupted |= {name: getattr(draws, name) for name in ("serial", "seed", "scale", "served")}
            interrupted |= {name: getattr(draws.outline, name) for name in ("pixels", "near", "far")}
        state = {"seen_through": self.seen_through, "glossy": self.glossy, "depths": self.ncc.depths}
        return state | {"interrupted": interrupted}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.seen_through, self._interrupted = state["seen_through"], state.get("interrupted", {})
        self.glossy = state.get("glossy", False)
        if "depths" in state:  # which format 1 left out if no loss needed them
            self.ncc.depths.copy_(state["depths"])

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

    def render(self, batch: ViewBatch) -> dict[str, Any]:
        """The next of the draws, with gradients."""
        assert self.draws
        draws, model = self.draws, self.model
        counts = (len(samples) // self.settings.steps_per_mesh for samples in (draws.interior, draws.outline))
        rows, outline_rows = (slice(draws.served * count, (draws.served + 1) * count) for count in counts)
        interior, outline = draws.interior[rows], draws.outline[outline_rows]
        draws.served += 1
        if not len(interior):
            return {}
        corners, values = self._grid_values(torch.cat([interior.corners, outline.corners]).T)
        heights, normals = tangent_planes(corners, values, torch.cat([interior.anchors, outline.anchors]))
        reach = 4 * model.local_pixel_width  # a plane says nothing far from its tetrahedron
        heights, outline_heights = heights.clamp(-reach, reach).split([len(interior), len(outline)])
        normals = torch.lerp(normals.detach(), normals, self.settings.normal_gradient)[: len(interior)]

        hits = intersect(interior.anchors, interior.directions, heights, normals)
        count = self.generator.initial_seed() % self.settings.max_offsets + 1  # each step has its own seed
        strata = draw_strata(count, hits.distances, opacity_rate(model.field.sharpness, hits.cosines), self.generator)
        outputs = {
            "rgb": shade(model.field, hits, strata, model.codes(interior.views)) * model.exposures(interior.views),
            "points": torch.addcmul(hits.anchors, hits.distances[:, None], hits.directions),
            "normals": normals,
            "coverage": coverage(outline_heights, outline.depths / self.views.cameras.intrinsics[outline.views, 0]),
            "hits": hits,
            "samples": interior,
            "trust": draws.trust[rows],
            "outline": outline,
        }
        if draws.patches:
            outputs["ncc"] = self.ncc.correlations(draws.patches, rows, interior, hits)
        if not self.views.has_masks:  # only the surroundings learn from this: they never decide where the surface is
            view, directions, rgba = draw_rays(batch, self.views.cameras, _BACKGROUND_RAYS, self.generator)
            behind = model.environment(self.views.cameras.eyes[view], directions) * model.exposures(view).detach()
            outputs |= {"background_rgb": behind, "background_photo": rgba[:, :3]}
        return outputs

    def losses(self, outputs: dict[str, Any]) -> dict[str, Tensor]:
        if "rgb" not in outputs:
            return {}
        assert self.draws
        draws, weights, samples = self.draws, self.weights, outputs["samples"]
        errors = losses.colour_errors(outputs["rgb"], samples.rgba[:, :3]) * samples.rgba[:, 3]
        terms = {"colour": weights.colour * draws.interior_share * errors.mean()}
        if len(outputs["outline"]):
            terms |= self._outline_losses(outputs["outline"], outputs["coverage"], draws.outline_share)
        if "ncc" in outputs:
            terms["patches"] = (
                weights.patches * draws.interior_share * losses.ncc_loss(outputs["ncc"], outputs["trust"])
            )
        if weights.smoothness or weights.carving or weights.thickness:
            vertices = draws.surface.mesh.vertices
            terms |= regularity(self.model, vertices, outputs["hits"], self.seen_through, self.generator)
        if weights.bending and self.glossy:
            terms["bending"] = weights.bending * bending(self.model, outputs["hits"], outputs["trust"], self.generator)
        if weights.fairness:
            terms["fairness"] = weights.fairness * losses.fairness(self._triangles(draws.surface, samples.faces))
        if "background_rgb" in outputs:
            errors = losses.colour_errors(outputs["background_rgb"], outputs["background_photo"])
            terms["background"] = errors.sum() / _BACKGROUND_RAYS
        return terms

    def _outline_losses(self, samples: OutlineSamples, covered: Tensor, share: float) -> dict[str, Tensor]:
        (photo, alpha), estimated = (samples.rgba[:, :3], samples.rgba[:, 3]), self.views.masks_are_estimated
        photo = photo if estimated else photo + (1 - alpha[:, None]) * samples.far
        errors = losses.colour_errors(torch.lerp(samples.far, samples.near, covered[:, None]), photo)
        terms = {"outline": self.weights.outline * share * errors.mean()}
        if self.views.has_masks:
            weight = self.weights.silhouette * (self.weights.estimated_masks if estimated else 1)
            terms["silhouette"] = weight * share * ((covered - alpha).square() * ~samples.backed).mean()
        return terms

    def _triangles(self, surface: Surface, faces: Tensor) -> Tensor:
        """[F, 3, 3] the corners of some faces, with gradients."""
        points, values = self._grid_values(surface.edges[surface.mesh.faces[faces]].flatten())
        return zero_crossings(points, values, torch.arange(len(points), device=points.device).view(-1, 2)).view(
            -1, 3, 3
        )
