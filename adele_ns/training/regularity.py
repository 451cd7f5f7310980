"""What is asked of the field around the surface, whatever the photos show."""

import torch
from torch import Generator, Tensor
from torch.nn.functional import normalize

from adele_ns.geometry.region import voxel_values
from adele_ns.grid.refinement import scatter_points
from adele_ns.render.surface import Hits
from adele_ns.training import losses
from adele_ns.training.reconstruction import Reconstruction

_LEAST_POINTS = 2048
_PIXELS_PER_POINT = 4
_REACH = 1.0  # pixels to either side between which normals are compared
_DEPTH = 1.5  # pixels under the surface at which it must still be solid
_SHORTEST, _LONGEST = 2.0, 12.0  # pixels to either side over which curvatures are compared


def regularity(
    model: Reconstruction, vertices: Tensor, hits: Hits, seen_through: Tensor, generator: Generator
) -> dict[str, Tensor]:
    """The weighted losses, mostly where the photos pull, so that the two stay in balance, but also at any vertex.

    A surface far from the truth gets no useful gradient from the photos, and smoothing would then fill its hollow.
    So it is pushed back out of the voxels [X, Y, Z] that stereo saw through.
    """
    weights, extent, pixel = model.settings.losses, model.region.extent, model.local_pixel_width
    count = max(_LEAST_POINTS, len(hits.anchors) // _PIXELS_PER_POINT)
    some = slice(None, None, max(1, len(hits.anchors) // count))
    picks = torch.randint(len(vertices), (count // 2,), generator=generator, device=vertices.device)
    points = torch.cat([vertices[picks], hits.anchors[some]])
    steps = torch.randn(len(points), 3, generator=generator, device=points.device) * (_REACH * pixel)
    under = hits.anchors[some] - hits.normals.detach()[some] * (_DEPTH * pixel)
    places = [points + steps, points - steps, under, scatter_points(count // 4, extent, generator)]
    distances, gradients = model.field.distance_and_gradient(torch.cat(places))
    sizes = [len(place) for place in places]
    here, there, beneath, _ = (distances / pixel).split(sizes)
    return {
        "eikonal": weights.eikonal * losses.eikonal(gradients),
        "smoothness": weights.smoothness * losses.normal_smoothness(*gradients.split(sizes)[:2]),
        "carving": -weights.carving * (voxel_values(seen_through, extent, points) * (here + there)).mean() / 2,
        "thickness": weights.thickness * losses.thinness(beneath / _DEPTH),
    }


def bending(model: Reconstruction, hits: Hits, trust: Tensor, generator: Generator) -> Tensor:
    """The change of curvature along random tangents, as far as the hits' patches are not trusted [N]."""
    points, normals, trust = (part[::_PIXELS_PER_POINT] for part in (hits.anchors, hits.normals.detach(), trust))
    ways = torch.randn(len(points), 3, generator=generator, device=points.device)
    shares = torch.rand(len(points), 1, generator=generator, device=points.device)
    reaches = _SHORTEST * (_LONGEST / _SHORTEST) ** shares * model.local_pixel_width
    steps = normalize(torch.linalg.cross(normals, ways), dim=-1) * reaches
    gradients = model.field.distance_and_gradient(torch.cat([points - steps, points, points + steps]))[1]
    return ((1 - trust) * losses.curvature_change(*gradients.chunk(3))).mean()
