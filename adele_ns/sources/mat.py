"""Where the printed mat lies among posed photos, which gives their frame its real size and its level."""

from dataclasses import replace

import cv2
import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from adele_ns.capture.frame import cameras_in_model, choose_model_frame, square
from adele_ns.capture.mat import FEWEST_MARKERS, Markers, Sightings, corners_on_mat
from adele_ns.capture.reading import FEWEST_PHOTOS
from adele_ns.capture.shots import Shot
from adele_ns.geometry.cameras import stray_cameras
from adele_ns.geometry.similarity import align
from adele_ns.utils.console import say

_LEAST_PARALLAX = 0.2  # between the cameras, as a share of their distance from the mat
_LEAST_SHARE = 0.25  # of the photos that show the mat. The others may be of the subject turned over
_NOISE, _MOST_MISS = 0.0005, 0.003  # radians between a marker in a photo and on the fitted mat


def locate_mat(shots: list[Shot], sightings: Sightings) -> np.ndarray | None:
    """[4, 4] similarity from the mat's frame to that of the poses, if the photos agree on one."""
    if not sightings:
        return None
    seen = [(shot, _ideal(shot, sightings[shot.photo])) for shot in shots if shot.photo in sightings]
    seen = [(shot, markers) for shot, markers in seen if len(markers.numbers) >= FEWEST_MARKERS]
    if len(seen) >= FEWEST_PHOTOS and (fit := _fit(seen)):
        say(f"Mat: {fit[1]} photos give the real size and the level.")
        return fit[0]
    say(
        f"The mat is in {len(seen)} photos, but gives no size. It must lie flat, move as the subject does, and show "
        f"from several sides in {FEWEST_PHOTOS} or more."
    )
    return None


def _ideal(shot: Shot, markers: Markers) -> Markers:
    """With corners as directions (x, y, 1), free of the lens."""
    corners = np.stack(shot.lens.unproject(*(markers.corners * shot.lens.size).T), -1).swapaxes(0, 1)
    known = np.isfinite(corners).all((1, 2))
    return Markers(markers.numbers[known], corners[known])


def _pose_on_mat(markers: Markers) -> np.ndarray:
    """[3, 4] camera to mat."""
    points, directions = corners_on_mat(markers.numbers).reshape(-1, 3), markers.corners.reshape(-1, 2)
    _, turn, shift = cv2.solvePnP(points, directions, np.eye(3), None, flags=cv2.SOLVEPNP_SQPNP)  # type: ignore[call-overload]
    return np.linalg.inv(square(np.hstack([cv2.Rodrigues(turn)[0], shift])))[:3]


def _centres(markers: Markers) -> np.ndarray:
    """[M, 2] where the diagonals cross, which blur and spreading ink do not move as they do corners."""
    a, b, c, d = np.pad(markers.corners, ((0, 0), (0, 0), (0, 1)), constant_values=1).swapaxes(0, 1)
    crossing = np.cross(np.cross(a, c), np.cross(b, d))
    return crossing[:, :2] / crossing[:, 2:]


def _fit(seen: list[tuple[Shot, Markers]]) -> tuple[np.ndarray, int] | None:
    """The similarity, and how many photos it explains. It starts from each photo's own pose on the mat."""
    shots = [shot for shot, _ in seen]
    poses, lenses = np.stack([shot.pose for shot in shots]), [shot.lens for shot in shots]
    frame = choose_model_frame(poses[~stray_cameras(poses[..., 3])])
    on_mat = [replace(shot, pose=_pose_on_mat(markers)) for shot, markers in seen]
    own, cameras = cameras_in_model(on_mat, lenses, np.eye(4)), cameras_in_model(shots, lenses, frame)
    start = align(own, cameras)
    if not (start.inliers.any() and 0 < start.scale < np.inf):
        return None
    chosen = start.inliers.nonzero()[:, 0].numpy()
    views = np.concatenate([np.full(len(seen[view][1].numbers), view) for view in chosen])
    points = np.concatenate([corners_on_mat(seen[view][1].numbers).mean(1) for view in chosen])
    directions = np.concatenate([_centres(seen[view][1]) for view in chosen])
    eyes, axes = cameras.eyes.numpy()[views], cameras.rotations.numpy()[views]

    def similarity(x: np.ndarray) -> np.ndarray:
        linear = start.scale * np.exp(x[6]) * Rotation.from_rotvec(x[:3]).as_matrix() @ start.rotation.numpy()
        return np.column_stack([linear, start.shift.numpy() + x[3:6]])

    def misses(x: np.ndarray) -> np.ndarray:
        matrix = similarity(x)
        local = np.einsum("ni,nij->nj", points @ matrix[:, :3].T + matrix[:, 3] - eyes, axes)
        return (local[:, :2] / local[:, 2:] - directions).ravel()

    fit = least_squares(misses, np.zeros(7), loss="cauchy", f_scale=_NOISE)
    errors = np.linalg.norm(fit.fun.reshape(-1, 2), axis=1)
    places = own.eyes.numpy()[[view for view in chosen if np.median(errors[views == view]) < _MOST_MISS]]
    if len(places) < max(FEWEST_PHOTOS, _LEAST_SHARE * len(seen)):
        return None
    parallax = np.linalg.norm(np.ptp(places, axis=0)) / np.linalg.norm(places, axis=1).mean()
    return (frame @ square(similarity(fit.x)), len(places)) if parallax > _LEAST_PARALLAX else None
