"""Points that several photos show."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Tracks:
    """N points, and M pixels that show them."""

    points: Tensor
    """[N, 3] about where they are."""
    owners: Tensor
    """[M] each pixel's point."""
    views: Tensor
    """[M]."""
    pixels: Tensor
    """[M, 2]."""


def joined(parts: list[Tracks]) -> Tracks:
    points, owners, views, pixels = zip(*(vars(part).values() for part in parts), strict=True)
    firsts = [sum(map(len, points[:index])) for index in range(len(parts))]
    owners = tuple(own + first for own, first in zip(owners, firsts, strict=True))
    return Tracks(*map(torch.cat, (points, owners, views, pixels)))
