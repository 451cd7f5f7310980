"""Measuring how far a video's view has moved, and choosing sharp frames at even steps along the way."""

from __future__ import annotations

import cv2
import numpy as np

STEP = 9.0
"""Degrees round the subject between chosen frames."""
FEWEST_FRAMES, MOST_FRAMES = 50, 150
"""The step shrinks or grows to stay between these, for all videos together."""
SMALLEST_STEP = 1.5
LEEWAY = 0.25
"""The share of a step by which a frame may be early or late, for being sharper."""

TRACKED_SIZE = 320
"""The longer side of the picture in which corners are tracked. Lengths below are in its pixels."""
SMOOTHING = 1.0
CORNERS = 200
FAINTEST_CORNER = 1e-4
"""Of `cv2.cornerMinEigenVal`. Sensor noise stays below it."""
FEWEST_TRACKS = 8
STILL = 0.75
"""A corner that moved less belongs to a still background."""
LEG = 4.0
"""Degrees after which corners are found afresh. Less than this, to and fro, is a shaking hand and does not add up."""
SUBJECT, SCENE = (3.0, 16), (0.7, 90)
"""The turn for a parallax as large as the points' spread, and the least spread that is believed.

A ball's parallax is a third of its angle. A floor with walls is deeper, and fills the picture wherever its corners are.
"""


class Odometer:
    """Takes a video's frames in order. It holds one earlier frame, the anchor, and tracks corners from there."""

    def __init__(self) -> None:
        self.degrees: list[float] = []
        """How far the view had travelled at each frame."""
        self.sharpness: list[float] = []
        self._anchor: np.ndarray = np.empty((0, 0), np.uint8)
        self._corners = self._tracks = np.empty((0, 2), np.float32)
        self._at_anchor = self._turn = self._speed = 0.0

    def add(self, grey: np.ndarray) -> None:
        """`grey` is at most twice `TRACKED_SIZE`, or it would alias."""
        self.sharpness.append(cv2.norm(cv2.Laplacian(grey, cv2.CV_16S)))
        scale = TRACKED_SIZE / max(grey.shape)
        small = cv2.GaussianBlur(cv2.resize(grey, None, fx=scale, fy=scale), (0, 0), SMOOTHING)
        found = self._track(small)
        moved = found & _moved(self._corners, self._tracks)
        lost = int((~found).sum())
        turn = _view_turn(self._corners[found], self._tracks[found], small.shape)
        broken = found.sum() < FEWEST_TRACKS or lost > max(2 * FEWEST_TRACKS, moved.sum())
        if broken:  # by blur or haste: the view presumably goes on as it did
            turn = max(turn, self._turn + min(self._speed, LEG))
            self._speed *= 0.9
        else:
            self._speed = max(turn - self._turn, 0.0)
        self._turn = turn
        self.degrees.append(max([self._at_anchor + turn, *self.degrees[-1:]]))
        if broken or turn >= LEG:
            self._anchor, self._at_anchor, self._turn = small, self._at_anchor + turn, 0.0
            self._corners = self._tracks = _corners(small)

    def _track(self, small: np.ndarray) -> np.ndarray:
        """Moves the tracks into this frame, and returns which of them lead back to their corners."""
        if not len(self._corners):
            return np.zeros(0, bool)
        tracks, there = _flow(self._anchor, small, self._corners, self._tracks)
        returned, back = _flow(small, self._anchor, tracks, tracks - (self._tracks - self._corners))
        found = there & back & ~_moved(self._corners, returned)
        self._tracks = np.where(found[:, None], tracks, self._tracks)
        return found


def _corners(small: np.ndarray) -> np.ndarray:
    distinct = (cv2.cornerMinEigenVal(small, 3) > FAINTEST_CORNER).astype(np.uint8)
    corners = cv2.goodFeaturesToTrack(small, CORNERS, 0.001, 7, mask=distinct)
    return np.empty((0, 2), np.float32) if corners is None else corners[:, 0]


def _flow(source: np.ndarray, target: np.ndarray, points: np.ndarray, guess: np.ndarray) -> tuple[np.ndarray, ...]:
    tracks, status, _ = cv2.calcOpticalFlowPyrLK(
        source,
        target,
        points,
        guess.copy(),
        winSize=(11, 11),
        criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.03),
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
    )
    return tracks, status[:, 0] == 1


def _moved(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    return np.linalg.norm(after - before, axis=1) > STILL


def _view_turn(before: np.ndarray, after: np.ndarray, shape: tuple[int, ...]) -> float:
    """The whole scene may have turned, or only the subject, before a backdrop that shakes with the hand at most."""
    scene = _turn(before, after, *SCENE)
    outer = np.linalg.norm(before / shape[::-1] - 0.5, axis=1) > 0.45
    if outer.sum() >= FEWEST_TRACKS:
        steadied, fits = cv2.estimateAffinePartial2D(after[outer], before[outer], ransacReprojThreshold=STILL / 2)
        if steadied is None or fits.mean() < 0.7:
            return scene
        after = after @ steadied[:, :2].T + steadied[:, 2]
    elif _moved(before, after)[outer].sum() > max(outer.sum() / 2, 1):
        return scene
    return max(scene, _turn(before, after, *SUBJECT))


def _turn(before: np.ndarray, after: np.ndarray, gain: float, least_spread: float) -> float:
    """Roughly the degrees between two views of some points, however large they are in the picture.

    Seen from above, a subject turns in the picture. Seen from the side, it shows parallax: motion that no shift, turn
    or zoom of the picture explains. A hand's shaking is nearly all shift, which counts for little.
    """
    moved = _moved(before, after)
    if moved.sum() < FEWEST_TRACKS:
        return 0.0
    start, end = before[moved] @ np.array([1, 1j]), after[moved] @ np.array([1, 1j])
    kept = np.ones(len(start), bool)
    for _ in range(2):  # the second fit is without stray tracks
        shift = (end - start)[kept].mean()
        offset, motion = start - start[kept].mean(), end - start - shift
        spread = max(np.sqrt(np.mean(abs(offset[kept]) ** 2)), SUBJECT[1])
        zoom_and_roll = np.mean((motion * offset.conj())[kept]) / spread**2
        residual = abs(motion - zoom_and_roll * offset)
        kept = residual <= 4 * np.median(residual)
    parallax = np.sqrt(np.mean(residual[kept] ** 2)) / max(spread, least_spread)
    return float(np.degrees(np.linalg.norm([gain * parallax, zoom_and_roll, shift / TRACKED_SIZE / 4])))


def choose(videos: list[Odometer]) -> list[list[int]]:
    """For each video, the places of the chosen frames among those that were added."""
    total = sum(video.degrees[-1] for video in videos)
    step = max(min(STEP, total / FEWEST_FRAMES), SMALLEST_STEP, total / max(MOST_FRAMES - len(videos), 1))
    return [_sharpest_at_steps(np.array(video.degrees), np.array(video.sharpness), step) for video in videos]


def _sharpest_at_steps(degrees: np.ndarray, sharpness: np.ndarray, step: float) -> list[int]:
    chosen = set()
    for target in np.linspace(0, degrees[-1], int(degrees[-1] / step) + 1):
        distance = abs(degrees - target)
        near = np.flatnonzero(distance <= max(LEEWAY * step, distance.min()))
        chosen.add(int(near[sharpness[near].argmax()]))
    return sorted(chosen)
