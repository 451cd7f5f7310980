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
MOST_TILT, MOST_SCENE_TILT = math.radians(45), math.radians(15)
"""Between a face to stand on and the cameras' up."""
LEAST_TILT = math.radians(2)
"""The cameras' up counts as this far off, so that a real face beside it wins."""
TILT_COST = 0.25
"""Of two faces, one that is a degree further from the cameras' up must take this many degrees more to tip over."""
SQUARE_WALLS = 0.3
"""The share of a mesh's walls that must be at right angles to each other for them to set its axes."""
_MOST_FACES = 50  # the largest; on a ball, every face is stable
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


def heading(mesh: Mesh, level: np.ndarray) -> float:
    """The angle of a mesh's long side about z, once levelled: along its walls if they are square, else its spread."""
    normals, places = (
        part.double().numpy() @ level[:2].T @ [1, 1j]
        for part in (mesh.area_normals(), mesh.vertices[mesh.faces].mean(1))
    )
    areas = mesh.area_normals().norm(dim=1).numpy()
    spread = np.average((places - np.average(places, weights=areas)) ** 2, weights=areas)
    walls = np.average(np.exp(4j * np.angle(normals)), weights=np.abs(normals))
    if abs(walls) < SQUARE_WALLS:
        return float(np.angle(spread)) / 2
    angle = float(np.angle(walls)) / 4
    along = places * np.exp(-1j * angle)
    return angle + math.pi / 2 * bool(np.ptp(along.real) < np.ptp(along.imag))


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
    tilts, most = np.arccos(ups[:, 2].clip(-1, 1)), MOST_TILT if evidence.is_subject else MOST_SCENE_TILT
    stable = np.flatnonzero(((turns >= 0).all(1) | (turns <= 0).all(1)) & (tilts < most))
    stable = stable[np.argsort(-np.abs(turns[stable].sum(1)))[:_MOST_FACES]]
    outline = points[hull.vertices] - centre
    ups, tilts = np.vstack([_UP, ups[stable]]), np.append(LEAST_TILT, tilts[stable])
    tipping = np.array([_tipping_angle(outline @ levelling(up).T, evidence.pixel_width) for up in ups])
    best = ups[np.argmax(tipping - TILT_COST * tilts)]
    return Plane(best, float((points @ best).min()))


def _tipping_angle(points: np.ndarray, tolerance: float) -> float:
    """How far a body [N, 3] whose centre of mass is the origin can tilt on its lowest points; negative if it falls."""
    floor = points[:, 2].min()
    contact = cv2.convexHull((points[points[:, 2] <= floor + tolerance, :2] / tolerance).astype(np.float32))
    return math.atan2(cv2.pointPolygonTest(contact, (0, 0), True) * tolerance, abs(floor))
