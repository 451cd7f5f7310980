"""Which thing in the photos is the subject: the whole object near their middle, and the same one in all of them."""

from __future__ import annotations

from itertools import product

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate, pad

from adele_ns.sources.segmenter import Proposals, Segmenter

Embedding = list[Tensor]
_AIM = 0.15  # how far from the middle of a photo its subject tends to lie, in shares of its sides
_RIM = 5  # pixels of a mask: the network often stops short of the edge of the picture
_RIDGE = 0.03
_ROUNDS = 3


class Likeness:
    """Tells the subject from its surroundings in any photo, by a linear function of the segmenter's features."""

    def __init__(self, embeddings: list[Embedding], masks: list[Tensor]) -> None:
        """Ridge regression on masks [H, W], in which the subject weighs as much as all the rest."""
        features = torch.cat([_features(embedding) for embedding in embeddings])
        labels = torch.cat([avg_pool2d(mask[None].float(), 4).flatten() for mask in masks])
        weighted = features.T * torch.where(labels > 0.5, 1 / labels.sum(), 1 / (1 - labels).sum())
        moments = weighted @ features
        ridge = _RIDGE * moments.diag().mean() * torch.eye(len(moments))
        self.weights = torch.linalg.solve(moments + ridge, weighted @ (2 * labels - 1))

    def __call__(self, embedding: Embedding) -> Tensor:
        """[H, W] near 1 on the subject and -1 elsewhere, at the size of the segmenter's masks."""
        coarse = (_features(embedding) @ self.weights).view(1, 1, *embedding[-1].shape[2:])
        return interpolate(coarse, scale_factor=4, mode="bilinear")[0, 0]


def _features(embedding: Embedding) -> Tensor:
    return pad(embedding[-1][0].flatten(1).T.cpu(), (0, 1), value=1.0)


def overlaps(masks: Tensor, other: Tensor) -> Tensor:
    """[N] the intersection over union of masks [N, H, W] with another [H, W]."""
    return (masks & other).sum((1, 2)) / (masks | other).sum((1, 2)).clamp(min=1)


def _stability(logits: Tensor) -> Tensor:
    return (logits > 1).sum((1, 2)) / (logits > -1).sum((1, 2)).clamp(min=1)


def _nearness(side: int) -> Tensor:
    """[side, side] a Gaussian around the middle that sums to one."""
    along = (-(((torch.arange(side) + 0.5) / side - 0.5) / _AIM).square() / 2).softmax(0)
    return along[:, None] * along


def _objectness(proposals: Proposals) -> Tensor:
    """[N] high for a clear-cut thing that fills the middle. A table or a wall runs out of the picture."""
    masks = proposals.logits > 0
    strips = masks[:, :_RIM], masks[:, -_RIM:], masks.mT[:, :_RIM], masks.mT[:, -_RIM:]
    touches = torch.stack([strip.any(1).float().mean(1) for strip in strips])
    rim = (touches.sum(0) - 0.8 * touches.amax(0)) / 4  # a subject may well run out on one side
    filled = np.stack([ndimage.binary_fill_holes(mask) for mask in masks.numpy()]).sum((1, 2))
    solidity = masks.sum((1, 2)) / torch.from_numpy(filled).clamp(min=1)  # a plate has a hole where the subject is
    central = (masks * _nearness(masks.shape[1])).sum((1, 2))
    clarity = (proposals.scores + 0.2) * _stability(proposals.logits) ** 3
    return clarity * central.sqrt() * (1 - rim) ** 6 * solidity**3


def _candidates(segmenter: Segmenter, embedding: Embedding) -> Proposals:
    steps = torch.linspace(-0.27, 0.27, 5)
    points = 0.5 + torch.cartesian_prod(steps, steps)
    halves = torch.tensor([[0.15, 0.15], [0.27, 0.27], [0.42, 0.42]])
    boxes = 0.5 + torch.cat([-halves, halves], 1)
    found = segmenter.propose(embedding, points[:, None]), segmenter.propose(embedding, boxes=boxes)
    return Proposals(*map(torch.cat, zip(*found, strict=True)))


def _prompts(mask: Tensor) -> tuple[Tensor, Tensor]:
    """Three points [1, 3, 2] deep inside a mask [H, W] and far apart, and its box [1, 4], in shares of its sides."""
    size, places = torch.tensor(mask.shape[::-1]), mask.nonzero().flip(1)
    depths = torch.from_numpy(ndimage.distance_transform_edt(np.pad(mask.numpy(), 1))[1:-1, 1:-1])[mask]
    chosen, deep = [places[depths.argmax()]], places[depths >= 0.5 * depths.max()]
    while len(chosen) < 3:
        chosen.append(deep[(deep[:, None] - torch.stack(chosen)).square().sum(2).amin(1).argmax()])
    box = torch.cat([places.amin(0) / size, (places.amax(0) + 1) / size])
    return ((torch.stack(chosen) + 0.5) / size)[None], box[None]


def nearest_mask(segmenter: Segmenter, embedding: Embedding, guess: Tensor) -> Tensor:
    """The logits [H, W] of the clear-cut thing that is most like a guess of that size."""
    points, box = _prompts(guess)
    found = segmenter.propose(embedding, points, box), segmenter.propose(embedding, boxes=box)
    logits, scores = map(torch.cat, zip(*found, strict=True))
    return logits[(overlaps(logits > 0, guess) * _stability(logits) * (scores + 1)).argmax()]


def _main_piece(likeness: Tensor) -> Tensor:
    """[H, W] the connected piece that looks most like the subject, with a little favour for the middle."""
    labels = torch.from_numpy(ndimage.label(likeness >= min(0.0, float(likeness.max())))[0]).long()
    votes = torch.bincount(labels.flatten(), (likeness.abs() * _nearness(len(labels)) ** 0.25).flatten())
    return labels == votes[1:].argmax() + 1


def rough_mask(segmenter: Segmenter, embedding: Embedding, likeness: Likeness) -> Tensor:
    """[H, W] the subject in one photo."""
    guess = _main_piece(likeness(embedding))
    mask = nearest_mask(segmenter, embedding, guess) > 0
    return mask if mask.any() else guess


def learn_subject(segmenter: Segmenter, keys: list[Embedding], point: Tensor | None) -> Likeness:
    """From a few photos, and a point [2] on the subject in the first if there is one.

    Without it, each photo proposes its most object-like thing. Then each in turn takes what the others' look like.
    """
    if point is not None:
        found = segmenter.propose(keys[0], point[None, None])
        whole = (found.logits > 0).sum((1, 2)).sqrt() * _stability(found.logits) * (found.scores + 0.2)
        likeness = Likeness(keys[:1], [found.logits[whole.argmax()] > 0])
    else:
        candidates = [_candidates(segmenter, key) for key in keys]
        merits, options = list(map(_objectness, candidates)), [proposals.logits > 0 for proposals in candidates]
        masks = [own[merit.argmax()] for own, merit in zip(options, merits, strict=True)]
        for _, own in product(range(_ROUNDS), range(len(keys))):
            guess = _main_piece(Likeness(keys[:own] + keys[own + 1 :], masks[:own] + masks[own + 1 :])(keys[own]))
            masks[own] = options[own][(overlaps(options[own], guess) * merits[own].sqrt()).argmax()]
        likeness = Likeness(keys, masks)
    return Likeness(keys, [rough_mask(segmenter, key, likeness) for key in keys])
