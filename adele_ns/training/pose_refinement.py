"""Refining the poses: patches are carried by the mesh into other views, slid until they match, and bundle-adjusted.

Silhouettes join in with their frontier points, which reach much further than a patch can slide.
"""

from dataclasses import replace

import torch
from torch import Generator, Tensor

from adele_ns.geometry.bundle import Fit, bundle_adjust
from adele_ns.geometry.cameras import Pinholes
from adele_ns.geometry.frontier import Outlines
from adele_ns.geometry.patches import square_offsets
from adele_ns.geometry.tracks import Tracks, joined
from adele_ns.kernels.patches import Patches, correlate
from adele_ns.training.ncc import MultiViewNCC
from adele_ns.training.reconstruction import Reconstruction
from adele_ns.training.samples import Raster

REACH = 5
"""Pixels that a patch may slide each way."""
_SOURCES = 6
_PATCHES = 12_000  # in all, but at least 100 a view
_LEAST_SCORE = 0.8
_LEAST_PEAK = 0.015  # what a match loses half a pixel away, in any direction; an edge loses nothing along itself
_GAIN = 1.6  # by which some view's median error must fall, or the given poses stay
_HARMLESS, _HARMLESS_OUTLINE = 0.4, 1.0  # median errors, in pixels, that highlights and rough masks alone can cause


def _pairs(patches: Patches) -> tuple[Tensor, Patches]:
    """One patch for each patch and source, and the indices [M] of the patches that they repeat."""
    rows, slots = (patches.sources >= 0).nonzero().unbind(1)
    columns = {name: getattr(patches, name).index_select(1, rows) for name in ("weights", "template", "relief")}
    sources = patches.sources[rows, slots, None]
    return rows, replace(patches, views=patches.views[rows], centres=patches.centres[rows], sources=sources, **columns)


def _slide(patches: Patches, inverse_depths: Tensor) -> tuple[Tensor, Tensor]:
    """Where [M, 2] in its one source each patch matches best, and whether that is a clear peak [M]."""
    planes, centres = torch.nn.functional.pad(inverse_depths[:, None], (0, 2)), patches.centres

    def scores(shifts: Tensor) -> Tensor:
        return torch.stack([correlate(replace(patches, centres=centres + shift), planes)[:, 0] for shift in shifts])

    for side, step in (2 * REACH + 1, 1.0), (3, 0.5):
        shifts = square_offsets(side, centres.device) * step
        centres = centres + shifts[scores(shifts).argmax(0)]
    # The top of the paraboloid through the scores around, [row, column, M].
    around = scores(shifts).view(3, 3, -1)
    across, down = around.mean(0), around.mean(1)
    slope_u, slope_v = (across[2] - across[0]) / 2, (down[2] - down[0]) / 2
    uu, vv = -across.diff(2, 0)[0], -down.diff(2, 0)[0]
    uv = (around[0, 2] + around[2, 0] - around[0, 0] - around[2, 2]) / 4
    top = torch.stack([vv * slope_u - uv * slope_v, uu * slope_v - uv * slope_u], 1) / (uu * vv - uv**2)[:, None]
    flattest = (uu + vv) / 2 - torch.hypot((uu - vv) / 2, uv)
    clear = (around[1, 1] > _LEAST_SCORE) & (flattest > 2 * _LEAST_PEAK) & (top.abs().amax(1) < 1)
    lifted = torch.cat([centres + top * step, torch.ones_like(planes[:, :1]), planes[:, :1]], 1)
    there = (patches.transfers[patches.views, patches.sources[:, 0]] * lifted[:, None]).sum(-1)
    return there[:, :2] / there[:, 2:], clear


def _track(raster: Raster, ncc: MultiViewNCC, generator: Generator) -> Tracks:
    """Points of the mesh that the raster's views see, and two or more others match."""
    count = max(_PATCHES // len(raster.views), 100) * len(raster.faces)
    samples, _ = raster.interior(count, 1, generator)
    rows, pairs = _pairs(ncc.patches(raster, samples, generator, 1, _SOURCES))
    pixels, clear = _slide(pairs, 1 / samples.depths[rows])
    shared = torch.bincount(rows[clear], minlength=len(samples)) >= 2
    clear &= shared[rows]
    return Tracks(
        raster.model.region.to_world(samples.anchors[shared]),
        (shared.cumsum(0) - 1)[torch.cat([shared.nonzero()[:, 0], rows[clear]])],
        torch.cat([samples.views[shared], pairs.sources[clear, 0]]),
        torch.cat([samples.pixels[shared], pixels[clear]]),
    )


def _is_better(after: Fit, before: Fit) -> bool:
    """Clearly so for some view. Highlights can mislead patches, so the silhouettes must not fit worse.

    Where most views have too few matches, those of the rest are highlights too.
    """
    textured = 2 * before.matches.isfinite().sum() >= len(before.matches)
    by_matches = textured & (before.matches > (_GAIN * after.matches).clamp(min=_HARMLESS))
    by_outlines = before.outlines > (_GAIN * after.outlines).clamp(min=_HARMLESS_OUTLINE)
    return bool((by_matches | by_outlines).any() and not after.outlines.nanmean() > before.outlines.nanmean())


@torch.no_grad()
def pose_adjustments(model: Reconstruction, given: Pinholes, ncc: MultiViewNCC, generator: Generator) -> Tensor:
    """[V, 6] for the given cameras in the world's frame: all zero, unless the photos clearly fit better with them."""
    tracks = joined([_track(raster, ncc, generator) for raster in Raster.of_every_view(model, ncc.views)])
    outlines, present = Outlines.of(ncc.views) if ncc.views.has_masks else None, model.poses.pose_adjustment
    fit = bundle_adjust(given, tracks, outlines, model.pixel_width, present)
    if present.any() or _is_better(fit, bundle_adjust(given, tracks, outlines, model.pixel_width, present, hold=True)):
        return fit.adjustments.to(present)
    return torch.zeros_like(present)
