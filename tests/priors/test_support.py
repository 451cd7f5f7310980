from dataclasses import replace

import pytest
import torch
from torch.nn.functional import normalize

from adele_ns.priors.placement import place_region
from adele_ns.settings import Settings


def standing(shapes, up, textured_table):
    """Views from above of a dome that stands at a height of -0.2 along `up`, with estimated masks."""

    def dome(points):
        return shapes.ball(points, 0.4).maximum(-0.2 - points @ up)

    def with_table(points):
        return dome(points).minimum(((points @ up + 0.25).abs() - 0.05).maximum(shapes.ball(points, 0.95)))

    alone = shapes.views(dome, count=48, size=128)
    photos = shapes.views(with_table, count=48, size=128) if textured_table else alone
    photos.rgba[..., 3] = alone.rgba[..., 3]
    return replace(photos, masks_are_estimated=True)[alone.cameras.eyes @ up > 0.8]


@pytest.mark.parametrize(("up", "textured", "tolerance"), [([0.3, 0, 1], True, 0.01), ([0, 0, 1.0], False, 0.04)])
def test_the_regions_floor_is_the_table(shapes, up, textured, tolerance):
    up = normalize(torch.tensor(up), dim=0)
    region, supported = place_region(standing(shapes, up, textured), None, Settings())
    assert supported and region.axes[:, 2] @ up > 0.9995
    assert (region.corners() @ up).sort().values[:4].mean() == pytest.approx(-0.2, abs=tolerance)


def test_a_subject_seen_from_below_is_not_cut(shapes):
    region, supported = place_region(replace(shapes.views(shapes.ball), masks_are_estimated=True), None, Settings())
    assert not supported and region.corners()[:, 2].min() < -0.5
