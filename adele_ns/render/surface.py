"""The differentiable half of mesh rendering: given which tetrahedron each pixel sees, its colour and coverage."""

from typing import NamedTuple

from torch import Tensor

from adele_ns.networks.field import SurfaceField
from adele_ns.render.offsets import Strata, opacity_rate, stratum_weights

_GRAZING = 0.2  # rays flatter than this cosine are treated as if they were not


class Hits(NamedTuple):
    """Where N rays meet the mesh."""

    anchors: Tensor
    """[N, 3] where they met it when it was rasterised."""
    directions: Tensor
    """[N, 3] unit."""
    normals: Tensor
    """[N, 3] of the triangles, now."""
    cosines: Tensor
    """[N] between the normals and the way back to the eyes."""
    distances: Tensor
    """[N] along the rays from the anchors to the triangles' planes, now."""


def intersect(anchors: Tensor, directions: Tensor, heights: Tensor, normals: Tensor) -> Hits:
    """Follow rays from anchors that lie at the given heights above their planes."""
    cosines = -(normals.T * directions.T).sum(0)
    return Hits(anchors, directions, normals, cosines, heights / cosines.clamp(min=_GRAZING))


def shade(field: SurfaceField, hits: Hits, strata: Strata, codes: Tensor | None = None) -> Tensor:
    """sRGB [N, 3]: the weighted colours of the strata's samples, which move with the surface."""
    along = hits.distances + strata.offsets
    points = hits.anchors.T.contiguous()[:, None] + along * hits.directions.T.contiguous()[:, None]
    colours = field.colour(field.features(points.flatten(1).T), hits.directions, hits.normals, codes)
    weights = stratum_weights(strata, hits.distances, opacity_rate(field.sharpness, hits.cosines))
    return (colours.T.unflatten(1, weights.shape) * weights).sum(1).T


def coverage(heights: Tensor, pixel_widths: Tensor) -> Tensor:
    """[N] the share that the surface covers of pixels centred on its outline, at the given heights above it.

    Centring a pixel on the outline, and reading the photo there, is unbiased whatever the camera's blur. The share
    is linear, not clamped, so that it keeps its gradient when the surface has moved.
    """
    return 0.5 - heights / pixel_widths
