"""How far patches can be believed at each place: one that matches by chance has neighbours that do not."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from adele_ns.kernels.patches import Patches, correlate
from adele_ns.training.samples import Samples

CHANCE, SURE = 0.15, 0.45
"""The mean correlations at which trust is 0 and 1."""
_CELL = 8  # pixels
_DOUBT = 6  # pairs of patches that are counted as unmatched in every neighbourhood


def local_trust(patches: Patches, samples: Samples, pixel_width: Tensor) -> Tensor:
    """[N] in 0..1, from the mean correlation of all views' patches in two cells around each sample."""
    scores = correlate(patches, pad(1 / samples.depths[:, None], (0, 2)))
    own = torch.stack([(scores * (scores > -1)).sum(1), (scores > -1).sum(1)])
    pooled = torch.zeros_like(own)
    for shift in 0, 0.5:
        x, y, z = ((samples.anchors.clamp(-1, 1) + 1) / (_CELL * pixel_width) + shift).long().unbind(1)
        cells = ((x * 2**20 + y) * 2**20 + z).unique(return_inverse=True)[1]
        pooled += torch.zeros_like(own).index_add_(1, cells, own).index_select(1, cells)
    return ((pooled[0] / (pooled[1] + _DOUBT) - CHANCE) / (SURE - CHANCE)).clamp(0, 1)
