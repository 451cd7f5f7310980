"""Coarse depth maps by PatchMatch: planes are guessed, scored by patch correlation, and passed to neighbours."""

import math
from dataclasses import dataclass

import torch
from torch import Generator, Tensor
from torch.nn.functional import avg_pool2d, max_pool2d, pad

from adele_ns.geometry.cameras import Pinholes
from adele_ns.geometry.depths import Depths
from adele_ns.geometry.patches import CLIPPED, cut, grey, neighbours, square_offsets, take, transfers, weighted_template
from adele_ns.geometry.region import box_span
from adele_ns.geometry.texture import texture
from adele_ns.geometry.views import Views
from adele_ns.kernels.patches import Patches, correlate
from adele_ns.priors.confirmation import confirmed_depths, sheets

MAX_VIEWS = 64
SOURCES = 8
SIDE = 6
"""Of a patch, in pixels of the shrunk photos."""
STRIDE = 2
"""Shrunk pixels between depth samples."""
ROUNDS = 6
LEAST_SCORE = 0.4
_BEST_SOURCES = 3
_TEXTURE = 1.5  # shrunk pixels: what is coarser is shading
_LIKENESS = 30.0  # grey levels from a patch's middle at which a sample's weight falls to 1 / e
_LEAST_GRAIN = 1.5  # median second difference, in grey levels, of a patch that counts as textured
_VIEWS_AT_ONCE = 8


@dataclass(frozen=True)
class DepthMaps(Depths):
    """Depths, and what stereo can tell of the pixels that have none."""

    textured: Tensor
    """[V, H, W] where a surface would have been found, had several views seen it."""
    plain: Tensor
    """[V, H, W] where the subject has too little texture for that."""
    glare: Tensor
    """[V, H, W] where the photo is burnt out, unless that looks like its backdrop."""
    slight: Tensor
    """[V, H, W] where a depth has too few like it around to rule out a reflection."""
    lit: Tensor
    """[V, H, W] where the subject is brighter than most of it. Highlights are, and hollows are not."""

    @staticmethod
    def given(depths: Depths) -> "DepthMaps":
        return DepthMaps(depths.cameras, depths.maps, *[torch.zeros_like(depths.maps, dtype=torch.bool)] * 5)


def farthest_views(cameras: Pinholes, count: int) -> Tensor:
    """The indices of at most `count` cameras that are far from each other."""
    chosen, gaps = [], torch.full_like(cameras.eyes[:, 0], torch.inf)
    for _ in range(min(count, len(cameras))):
        chosen.append(gaps.argmax())
        gaps = gaps.minimum((cameras.eyes - cameras.eyes[chosen[-1]]).norm(dim=-1))
        gaps[chosen[-1]] = -1
    return torch.stack(chosen).sort().values


def _score(patches: Patches, planes: Tensor) -> Tensor:
    """[N] the mean of the few best correlations: the other sources may not see the point."""
    best = [planes.new_full((len(planes),), -1.0)] * min(_BEST_SOURCES, patches.sources.shape[1])
    for scores in correlate(patches, planes).T.contiguous():
        for rank, held in enumerate(best):
            best[rank], scores = held.maximum(scores), held.minimum(scores)
    return torch.stack(best).mean(0)


def _search(
    patches: Patches, nodes: Tensor, limits: Tensor, focal: Tensor, hints: Tensor, generator: Generator
) -> tuple[Tensor, Tensor]:
    """Inverse depths within limits [2, N] and their scores [N], for the true entries of nodes [V, H, W].

    The search starts from the inverse depths that are hinted [N], where those are within the limits.
    """
    count, own = len(focal), torch.arange(len(focal), device=focal.device)
    numbers = torch.full_like(nodes, -1, dtype=torch.long).masked_scatter(nodes, own)
    places = nodes.flatten().nonzero()[:, 0]

    def noise() -> Tensor:
        return torch.rand(3, count, generator=generator, device=focal.device) * 2 - 1

    def guess() -> Tensor:
        draw = noise()
        inverse = torch.lerp(limits[0], limits[1], draw[0] / 2 + 0.5)
        return torch.cat([inverse[None], draw[1:] * inverse / focal])

    planes = guess()
    planes = torch.where((hints >= limits[0]) & (hints <= limits[1]), pad(hints[None], (0, 0, 0, 2)), planes)
    scores = _score(patches, planes.T)

    def consider(rival: Tensor) -> None:
        nonlocal planes, scores
        rival_scores = _score(patches, rival.T)
        plausible = (rival[0] >= limits[0]) & (rival[0] <= limits[1]) & (rival[1:].abs().amax(0) * focal < 4 * rival[0])
        better = (rival_scores > scores) & plausible
        planes, scores = torch.where(better, rival, planes), torch.where(better, rival_scores, scores)

    for turn in range(ROUNDS):
        reach = (1, 5, 2, 3, 1, 1)[turn % 6]
        if turn < ROUNDS // 2:
            consider(guess())
        for axis, shift in (1, reach), (2, reach), (1, -reach), (2, -reach):
            donors = numbers.roll(shift, 3 - axis).flatten()[places]
            donors = torch.where(donors < 0, own, donors)
            rival = planes[:, donors]
            rival[0] += rival[axis] * (patches.centres[:, axis - 1] - patches.centres[donors, axis - 1])
            consider(rival)
            if axis == 2:
                boldness = 0.6**turn
                consider(
                    planes + noise() * planes[0] / focal * planes.new_tensor([[6 * boldness], [boldness], [boldness]])
                )
    return planes[0], scores


def _hints(points: Tensor | None, cameras: Pinholes, nodes: Tensor) -> Tensor:
    """[N] for the true entries of nodes [V, H, W], the inverse depth of the nearest sparse point around; else 0."""
    hints = torch.zeros_like(nodes, dtype=torch.float32)
    if points is not None:
        pixels, depths = cameras.project(points)
        view, point = cameras.contain(pixels, depths).nonzero().unbind(1)
        x, y = pixels[view, point].long().unbind(1)
        places = (view * nodes.shape[1] + y) * nodes.shape[2] + x
        hints.view(-1).scatter_reduce_(0, places, 1 / depths[view, point], "amax")
    return max_pool2d(hints, 3, 1, 1)[nodes]


def _glare(images: Tensor) -> Tensor:
    burnt = avg_pool2d((images >= CLIPPED).float(), STRIDE) > 0.7
    rim = torch.cat([burnt[:, 0], burnt[:, -1], burnt[..., 0], burnt[..., -1]], 1)
    return burnt & (rim.float().mean(1) < 0.25)[:, None, None]


def _lit(images: Tensor, nodes: Tensor) -> Tensor:
    peaks = max_pool2d(avg_pool2d(images, STRIDE) * nodes, 3, 1, 1)
    return peaks >= peaks.masked_fill(~nodes, torch.nan).flatten(1).nanmedian(1).values[:, None, None]


def estimate_depths(
    views: Views, focus: Tensor, extent: Tensor | None, samples: int, generator: Generator
) -> DepthMaps:
    """About `samples` depths in all. They lie in a centred box if its extent is given, else from near the focus on."""
    chosen = farthest_views(views.cameras, MAX_VIEWS)
    shown = [views.usable[view] & (views.rgba[view, ..., 3] > 127) for view in chosen]
    shrink = max(1, round(math.sqrt(sum(int(mask.count_nonzero()) for mask in shown) / samples) / STRIDE))
    images = torch.cat([avg_pool2d(grey(views.rgba[view])[None], shrink) for view in chosen])
    solid = torch.cat([avg_pool2d(mask[None].float(), shrink) > 0.99 for mask in shown]) & (images < CLIPPED)
    textures = torch.stack([texture(*picture, 0, _TEXTURE) for picture in zip(images, solid, strict=True)])
    cameras = views.cameras[chosen].shrunk(shrink)
    others, matrices = neighbours(cameras, focus, 2 * SOURCES), transfers(cameras)
    offsets = square_offsets(SIDE, images.device)
    falloff = (-offsets.square().sum(1, keepdim=True) / (SIDE**2 / 3)).exp()
    nodes = avg_pool2d(solid.float(), STRIDE) > 0.7
    border = -(-(SIDE - STRIDE) // (2 * STRIDE))
    nodes[:, :border] = nodes[:, -border:] = nodes[..., :border] = nodes[..., -border:] = False
    depths = torch.zeros_like(nodes, dtype=torch.float32)
    textured = nodes.clone()
    for first in range(0, len(chosen), _VIEWS_AT_ONCE):
        part = slice(first, first + _VIEWS_AT_ONCE)
        view, y, x = nodes[part].nonzero().unbind(1)
        view, centres = view + first, (torch.stack([x, y], 1) + 0.5) * STRIDE
        indices = cut(images, view, centres, offsets)
        values = take(images, indices)
        middle = values[offsets.abs().amax(1) < 1].mean(0)
        weights = falloff * take(solid, indices) * (-((values - middle) / _LIKENESS).square().clamp(max=30)).exp()
        weights, template = weighted_template(take(textures, indices).float(), weights)
        rows = values.view(SIDE, SIDE, -1)
        grain = torch.cat([rows.diff(2, 0).flatten(0, 1), rows.diff(2, 1).flatten(0, 1)]).abs().median(0).values
        patches = Patches(
            textures,
            matrices,
            offsets,
            view,
            centres,
            weights,
            template,
            torch.zeros_like(weights),
            others[view, :SOURCES],
        )
        if extent is None:
            near = 0.3 * (cameras.eyes[view] - focus).norm(dim=-1)
            far = 100 * near
        else:
            near, far = box_span(cameras.eyes[view], cameras.directions(view, centres), extent)
        limits = 1 / torch.stack([far.maximum(near), near]).clamp(min=0.05)
        hints = _hints(views.points, cameras[part].shrunk(STRIDE), nodes[part])
        inverse, scores = _search(patches, nodes[part], limits, cameras.intrinsics[view, 0], hints, generator)
        textured[part][nodes[part]] = grain > _LEAST_GRAIN
        depths[part][nodes[part]] = torch.where(scores > LEAST_SCORE, 1 / inverse, 0)
    found = Depths(cameras.shrunk(STRIDE), depths)
    confirmed = confirmed_depths(found, others)
    kept, broad = sheets(found, confirmed)
    lit, plain = _lit(images, nodes), nodes & ~textured
    return DepthMaps(found.cameras, depths * kept, textured & (kept | ~confirmed), plain, _glare(images), ~broad, lit)
