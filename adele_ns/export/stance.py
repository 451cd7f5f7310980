"""How a mesh stands: which way is up, where its floor is, and its flat base. All in the model frame, whose z is up."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
import torch
from scipy.spatial import ConvexHull, QhullError
from scipy.spatial.transform import Rotation

from adele_ns.export.solids import from_solid, to_solid
from adele_ns.geometry.mesh import Mesh

TOUCHING = 3.0
"""Pixels. A mesh that comes this near to its support rests on it."""
SKIM = 1.0
"""Pixels. Marching tetrahedra round a base's rim and leave it uneven by less than this."""
MOST_TILT = math.radians(30)
"""Between a face to stand on and the cameras' up."""
TILT_COST = 0.25
"""Of two faces, one that is a degree further from the cameras' up must take this many degrees more to tip over."""
_UP = np.array([0.0, 0.0, 1.0])


class Plane(NamedTuple):
    """The points whose product with `up` [3] is `level`."""

    up: np.ndarray
    level: float


@dataclass(frozen=True)
class Evidence:
    """What a run knows of where its subject stood."""

    pixel_width: float
    is_subject: bool
    """False if the mesh includes the surroundings, which have no base."""
    shown: Callable[[Mesh], np.ndarray]
    """[N] which vertices the photos show; all, if the photos are gone."""
    eyes: np.ndarray | None
    """[V, 3] of the photos, if they are there."""
    mat: Plane | None
    support: Plane | None
    """The floor at which training cut the subject."""


class Stance(NamedTuple):
    mesh: Mesh
    up: np.ndarray
    is_flat: bool
    """Whether the mesh was given a flat base."""


def stand(mesh: Mesh, evidence: Evidence) -> Stance:
    """On the mat, on the support or on its most stable face. The base is cut flat unless a camera was below it."""
    points, pixel = mesh.vertices.double().numpy(), evidence.pixel_width
    known = [plane for plane in (evidence.mat, evidence.support) if plane]
    for plane in known or [_resting_plane(mesh, evidence)]:
        heights = points @ plane.up - plane.level
        unseen = evidence.eyes is not None and (evidence.eyes @ plane.up > plane.level).all()
        if evidence.is_subject and (unseen or plane is evidence.support) and heights.min() < TOUCHING * pixel:
            cut = max(heights.min(), 0) + SKIM * pixel
            if cut < heights.max() / 2:
                return Stance(_flattened(mesh, plane, cut), plane.up, True)
    return Stance(mesh, (known or [plane])[0].up, False)


def refitted(simplified: Mesh, stance: Stance, pixel_width: float) -> Mesh:
    """A simplified mesh with the floor, the flat base and the height of the full one, which simplifying moves."""
    heights, full = (mesh.vertices.double().numpy() @ stance.up for mesh in (simplified, stance.mesh))
    low = heights.min()
    if stance.is_flat:  # the base's vertices stray as far above the floor as below it
        low = full.min() + max(full.min() - low, 0)
        low = heights[heights <= max(low + SKIM / 4 * pixel_width, heights.min())].max()
    wanted = np.interp(heights, [low, heights.max()], [full.min(), full.max()])
    return _raised(simplified, stance.up, wanted - heights)


def levelling(up: np.ndarray) -> np.ndarray:
    """[3, 3] the least rotation that turns `up` into z."""
    return Rotation.align_vectors([_UP], [up])[0].as_matrix()


def _flattened(mesh: Mesh, plane: Plane, cut: float) -> Mesh:
    """Cut at a height above the plane, with the cut lowered onto it so that the mesh keeps its height."""
    mesh = from_solid(to_solid(mesh).trim_by_plane(tuple(plane.up), plane.level + cut))
    heights = mesh.vertices.double().numpy() @ plane.up - plane.level
    return _raised(mesh, plane.up, -heights * (heights < 1.01 * cut))


def _raised(mesh: Mesh, up: np.ndarray, distances: np.ndarray) -> Mesh:
    return Mesh((mesh.vertices + torch.from_numpy(np.outer(distances, up))).float(), mesh.faces)


def _resting_plane(mesh: Mesh, evidence: Evidence) -> Plane:
    """Under the most stable face of what the photos show: silhouettes leave a keel under a base that none shows."""
    everything = mesh.vertices.double().numpy()
    try:
        hull = ConvexHull(points := everything[evidence.shown(mesh)])
    except (QhullError, ValueError):  # they show nothing, or one plane
        hull = ConvexHull(points := everything, qhull_options="QJ")
    cones = everything[mesh.faces.numpy()] - everything.mean(0)
    centre = everything.mean(0) + np.average(cones.sum(1) / 4, 0, np.linalg.det(cones))

    # A body rests on those faces of its hull that have its centre of mass above them.
    ups, corners = -hull.equations[:, :3], points[hull.simplices] - centre
    turns = np.einsum("fkc,fc->fk", np.cross(corners, np.roll(corners, 1, 1)), ups)
    stable = ((turns >= 0).all(1) | (turns <= 0).all(1)) & (ups[:, 2] > math.cos(MOST_TILT))
    outline = points[hull.vertices] - centre

    def merit(up: np.ndarray) -> float:
        return _tipping_angle(outline @ levelling(up).T, evidence.pixel_width) - TILT_COST * math.acos(min(up[2], 1))

    best = max([_UP, *ups[stable]], key=merit)
    return Plane(best, float((points @ best).min()))


def _tipping_angle(points: np.ndarray, tolerance: float) -> float:
    """How far a body [N, 3] with its centre of mass at the origin can tilt on the points that are about its lowest."""
    floor = points[:, 2].min()
    contact = cv2.convexHull((points[points[:, 2] <= floor + tolerance, :2] / tolerance).astype(np.float32))
    return math.atan2(max(cv2.pointPolygonTest(contact, (0, 0), True), 0) * tolerance, abs(floor))
