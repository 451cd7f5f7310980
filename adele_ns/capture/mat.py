"""The printed mat: where its ArUco markers lie, and finding them in photos.

Sheets that people have printed must keep working, so the codes and the layout are a stored format.
"""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from adele_ns.capture.lens import fitted
from adele_ns.capture.photos import in_threads, read_photo
from adele_ns.capture.shots import Shot
from adele_ns.capture.split import evenly_spaced

COLUMNS, ROWS = 8, 5
MARKERS = COLUMNS * ROWS
CELLS = 6, 8
"""A marker's side with its black border, and the distance from one to the next, in cells."""
CELL_MM = 4.0, 5.5
"""On the small sheet and on the large one. Each has its own markers, so that photos tell which was printed."""
FEWEST_MARKERS = 4
_SIDE, _PROBES = 1600, 8

# Every third code, backwards: no calibration board has these side by side.
DICTIONARY = cv2.aruco.Dictionary(
    cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_250).bytesList[::-3][: MARKERS * len(CELL_MM)].copy(), 4, 0
)


class Markers(NamedTuple):
    """Those that one photo shows."""

    numbers: np.ndarray
    """[M]"""
    corners: np.ndarray
    """[M, 4, 2] in shares of the photo's width and height."""


Sightings = dict[Path, Markers]
"""By photo, for those that show the mat."""


def corners_on_mat(numbers: np.ndarray) -> np.ndarray:
    """[M, 4, 3] of markers [M], clockwise from the top left. In metres from the middle, with x right and z up."""
    (sheet, place), (side, pitch) = np.divmod(numbers, MARKERS), CELLS
    row, column = np.divmod(place, COLUMNS)
    centres = pitch * np.column_stack([column - (COLUMNS - 1) / 2, (ROWS - 1) / 2 - row, 0 * row])
    square = side / 2 * np.array([[-1, 1, 0], [1, 1, 0], [1, -1, 0], [-1, -1, 0]])
    return (centres[:, None] + square) * np.take(CELL_MM, sheet)[:, None, None] / 1000


def find_markers(shots: list[Shot]) -> Sightings:
    """A few photos are tried first, so that a capture without the mat costs little."""

    def search(some: list[Shot]) -> Sightings:
        return {shot.photo: found for shot, found in zip(some, in_threads(_markers, some), strict=True) if found}

    return search([shots[index] for index in evenly_spaced(len(shots), _PROBES)]) and search(shots)


def _markers(shot: Shot) -> Markers | None:
    photo = read_photo(shot, fitted(shot.lens.size, _SIDE))[0].convert("L")
    parameters = cv2.aruco.DetectorParameters()
    parameters.cornerRefinementMethod = cv2.aruco.CORNER_REFINE_SUBPIX
    quads, numbers, _ = cv2.aruco.ArucoDetector(DICTIONARY, parameters).detectMarkers(np.asarray(photo))
    if len(quads) < FEWEST_MARKERS:
        return None
    # Only markers that lie as on the sheet count: not another board's, a second sheet's or a chance pattern.
    numbers, corners = numbers.ravel(), np.concatenate(quads) + 0.5
    tolerance = np.median(np.linalg.norm(corners[:, 0] - corners[:, 2], axis=1)) / 8
    flat = corners_on_mat(numbers)[..., :2]
    kept = (
        cv2.findHomography(flat.reshape(-1, 2), corners.reshape(-1, 2), cv2.RANSAC, tolerance)[1].reshape(-1, 4).all(1)
    )
    return Markers(numbers[kept], corners[kept] / photo.size) if kept.sum() >= FEWEST_MARKERS else None
