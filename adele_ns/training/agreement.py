"""How well the mesh explains each photo, and which photos the others outvote in that."""

from typing import NamedTuple

import torch
from torch import Generator, Tensor
from torch.nn.functional import pad

from adele_ns.geometry.patches import NOISE
from adele_ns.kernels.patches import correlate
from adele_ns.priors.screening import MINORITY, Flaw
from adele_ns.training.ncc import MultiViewNCC
from adele_ns.training.reconstruction import Reconstruction
from adele_ns.training.samples import Raster

MATCH = 0.7
"""The correlation from which a patch is found again in another photo."""
_PATCHES, _FEWEST = 600, 30  # in a photo: drawn, and textured
_LEAST_VARIANCE = 9.0  # in squared grey levels, of a patch that counts as textured


class Agreement(NamedTuple):
    """[V] each; NaN where there is nothing to tell by."""

    outlines: Tensor
    """The intersection over union of the mesh's silhouette and the mask."""
    patches: Tensor
    """The share of the textured patches that the mesh carries onto their like in another photo."""
    covered: Tensor
    """The pixels that show the mesh."""


def _of_raster(raster: Raster, ncc: MultiViewNCC, generator: Generator) -> Tensor:
    batch, count = raster.batch, len(raster.faces)
    covered, masked = (raster.faces >= 0) & batch.usable, (batch.rgba[..., 3] > 127) & batch.usable
    pixels, both, either = (part.count_nonzero((1, 2)) for part in (covered, covered & masked, covered | masked))
    samples, _ = raster.interior(_PATCHES * count, 1, generator)
    patches = ncc.patches(raster, samples, generator, None)
    best = correlate(patches, pad(1 / samples.depths[:, None], (0, 2))).amax(1)
    contrast = (patches.template.square() / patches.weights.clamp(min=1e-12)).sum(0)  # variance / (variance + NOISE)
    textured = (best > -1) & (contrast > _LEAST_VARIANCE / (_LEAST_VARIANCE + NOISE))
    tried, matched = (samples.slots[part].bincount(minlength=count) for part in (textured, textured & (best > MATCH)))
    outlines = both / either if raster.views.has_masks else pixels * torch.nan
    return torch.stack([outlines, torch.where(tried >= _FEWEST, matched / tried, torch.nan), pixels])


@torch.no_grad()
def measure_agreement(model: Reconstruction, ncc: MultiViewNCC, generator: Generator) -> Agreement:
    parts = [_of_raster(raster, ncc, generator) for raster in Raster.of_every_view(model, ncc.views)]
    return Agreement(*torch.cat(parts, 1))


def outvoted(agreement: Agreement, flaws: Tensor, is_subject: bool) -> Tensor:
    """[V] the flaws so far, and those of the photos that the mesh explains far worse than it does most."""
    outlines, patches, covered = (part.masked_fill(flaws > 0, torch.nan) for part in agreement)
    found = torch.zeros_like(flaws)
    if patches.nanmedian() > 0.4:
        found[patches < 0.25 * patches.nanmedian()] = Flaw.MISMATCH
    found[1 - outlines > (5 * (1 - outlines).nanmedian()).clamp(min=0.2)] = Flaw.SILHOUETTE
    if is_subject:
        found[covered == 0] = Flaw.ELSEWHERE
    return flaws + found if (flaws + found).count_nonzero() <= 1.5 * MINORITY * len(flaws) else flaws
