"""Finding the photos that the others outvote, before anything is reconstructed."""

from enum import IntEnum

import torch
from torch import Tensor

from adele_ns.errors import AdeleError
from adele_ns.geometry.cameras import stray_cameras
from adele_ns.geometry.patches import grey
from adele_ns.geometry.views import Views
from adele_ns.priors.hull import CoarseHull, coarse_hull, objections, silhouette_blocks
from adele_ns.priors.region import find_focus
from adele_ns.priors.stereo import farthest_views

MINORITY = 0.22
"""The largest share of the photos that the others can outvote."""
LEAST_EXPLAINED = 0.6
"""Of the silhouettes' area, by their common hull. With less, they do not show one thing."""
_WITNESSES = 24
_HARMLESS = 0.01  # the share of the other silhouettes that one may leave unexplained
_LEAST_OVERLAP = 0.1  # of a silhouette with the hull
_BLURRED = 0.4  # of its neighbours' fine detail
_NEIGHBOURS = 6


class Flaw(IntEnum):
    """Why a photo is set aside. Checkpoints store the numbers."""

    NONE = 0
    STRAY = 1
    SILHOUETTE = 2
    BLUR = 3
    MISMATCH = 4
    ELSEWHERE = 5

    def __str__(self) -> str:
        return (
            "used",
            "the camera is far from all others",
            "the mask or the pose contradicts the other masks",
            "much blurrier than its neighbours",
            "it does not match the other photos at its pose",
            "at its pose it does not show the subject",
        )[self]


def outvoted_silhouettes(views: Views, hull: CoarseHull) -> tuple[Tensor, float]:
    """[V] the silhouettes that cut away what most others show, and the share of the rest that their hull explains.

    Each pixel of a witness's silhouette takes the voxel on its ray that the fewest views rule out, and blames those.
    Where too many are blamed, they are no outliers, and none is named.
    """
    against = torch.stack([objections(views, view, hull.points, hull.blur)[0] for view in range(len(views))])
    witnesses, count = farthest_views(views.cameras, _WITNESSES).tolist(), hull.points.shape[1]
    testimony = {view: silhouette_blocks(views, view, hull.points, hull.blur) for view in witnesses}
    outvoted, unaided = torch.zeros_like(against[:, 0]), None
    while outvoted.sum() <= MINORITY * len(views):
        keys = against[~outvoted].sum(0) * count + torch.arange(count, device=against.device)
        blames, explained = [], []
        for view, (shares, blocks) in testimony.items():
            best = torch.full_like(shares, -1, dtype=torch.long).scatter_reduce(
                0, blocks, keys, "amin", include_self=False
            )
            if not outvoted[view] and len(best := best[shares > 0.99]):
                blames.append(against[:, best[best >= 0] % count].sum(1) / len(best))
                explained.append(((best >= 0) & (best < count)).float().mean())
        if not blames:  # the subject is thinner than a block
            return outvoted, 1.0
        blame, share = torch.stack(blames).median(0).values * ~outvoted, float(torch.stack(explained).median())
        if blame.max() <= _HARMLESS:
            return outvoted, share
        unaided = share if unaided is None else unaided
        outvoted |= blame > max(_HARMLESS, 0.7 * float(blame.max()))
    return torch.zeros_like(outvoted), unaided or 0.0


def _details(views: Views, view: int) -> Tensor:
    """[2, 2] the root mean square second differences on the subject: one and three pixels apart, on two axes."""
    image, solid = grey(views.rgba[view]), views.usable[view] & (views.rgba[view, ..., 3] > 250)

    def energy(image: Tensor, solid: Tensor, gap: int) -> Tensor:
        before, middle, after = (slice(first, len(image) - 2 * gap + first, 3) for first in (0, gap, 2 * gap))
        counted = solid[before] & solid[middle] & solid[after]
        return ((image[before] + image[after] - 2 * image[middle]).square() * counted).sum() / counted.sum()

    pairs = (image, solid), (image.T, solid.T)
    return torch.stack([energy(*pair, gap) for gap in (1, 3) for pair in pairs]).view(2, 2).sqrt()


def _blurred(views: Views) -> Tensor:
    """[V] the photos with far less fine detail than their neighbours, also in proportion to their coarse detail."""
    fine, coarse = torch.stack([_details(views, view) for view in range(len(views))]).unbind(1)
    eyes = views.cameras.eyes
    around = torch.cdist(eyes, eyes).topk(min(_NEIGHBOURS + 1, len(views)), largest=False).indices
    amount, proportion = (part / part[around].nanmedian(1).values for part in (fine, fine / coarse))
    shortfall = amount.maximum(proportion.square()).amin(1)
    return (shortfall < _BLURRED) & (shortfall < shortfall.nanquantile(MINORITY))


def _looks_elsewhere(views: Views, view: int, hull: CoarseHull) -> bool:
    shares, blocks = silhouette_blocks(views, view, hull.points, hull.blur)
    return bool(shares[blocks.unique()].sum() < _LEAST_OVERLAP * shares.sum())


def screen(views: Views) -> Tensor:
    """[V] each photo's Flaw, as far as cameras, silhouettes and sharpness tell."""
    flaws = torch.zeros_like(views.cameras.eyes[:, 0], dtype=torch.uint8)
    flaws[torch.from_numpy(stray_cameras(views.cameras.eyes.numpy(force=True)))] = Flaw.STRAY
    if views.has_masks:
        rest = views[flaws == 0]
        hull = coarse_hull(rest, find_focus(rest), MINORITY)
        outvoted, explained = outvoted_silhouettes(rest, hull)
        if explained < LEAST_EXPLAINED:
            raise AdeleError(
                f"At the given poses the masks do not show one thing: they agree on only {explained:.0%} of their "
                "area. Check that each pose and each mask belongs to its photo."
            )
        elsewhere = outvoted.new_tensor([_looks_elsewhere(rest, view, hull) for view in range(len(rest))])
        flaws[flaws == 0] = (outvoted.byte() * Flaw.SILHOUETTE).masked_fill(elsewhere, Flaw.ELSEWHERE)
    return flaws.masked_fill(_blurred(views) & (flaws == 0), Flaw.BLUR)
