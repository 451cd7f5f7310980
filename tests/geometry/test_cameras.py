import numpy as np
import pytest
from trimesh import unitize

from adele_ns.geometry.cameras import meeting_point

EYES = np.array([[-1.0, 0, 0], [1, 0, 0], [0, 1, 0], [0, -1, 0]]) + 7


@pytest.mark.parametrize(("distance", "damping"), [(2, 1e-3), (50, 1e-6)])
def test_rays_meet_where_they_aim(distance, damping):
    target = EYES.mean(0) + np.array([0.3, 0, distance])
    assert meeting_point(EYES, unitize(target - EYES), damping) == pytest.approx(target, abs=0.01 * distance)


def test_parallel_rays_give_a_point_among_their_eyes():
    assert meeting_point(EYES, np.array([[0, 0, 1.0]] * 4)) == pytest.approx(EYES.mean(0))
