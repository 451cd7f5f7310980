"""SIFT features (Lowe 2004) and their matches."""

from typing import NamedTuple

import cv2
import numpy as np
import torch

FEWEST_MATCHES = 15
_RATIO = 0.85
_FAINTEST = 0.008  # contrast: a fifth of the usual, since the strongest are taken anyway
_STILL = 0.002  # of the picture's width: a match that moves less has not moved
_SLIDING = 0.006  # of the same: matches whose shifts differ less show no parallax


class Features(NamedTuple):
    pixels: np.ndarray
    """[N, 2] float32, with the top left pixel's centre at (0.5, 0.5)."""
    descriptors: np.ndarray
    """[N, 128] of unit length, as in RootSIFT (Arandjelović and Zisserman 2012)."""


def detect(grey: np.ndarray, allowed: np.ndarray, count: int) -> Features:
    """The strongest features of a picture [H, W] at the pixels that are allowed [H, W]. Dark parts count as much."""
    even = cv2.createCLAHE(3.0, (4, 4)).apply(grey)
    sift = cv2.SIFT.create(contrastThreshold=_FAINTEST, enable_precise_upscale=True)
    points, descriptors = sift.detectAndCompute(even, allowed.astype(np.uint8))
    if not points:
        return Features(np.empty((0, 2), np.float32), np.empty((0, 128), np.float32))
    strongest = np.argsort([-point.response * point.size**0.5 for point in points], kind="stable")[:count]
    descriptors = descriptors[strongest]
    roots = np.sqrt(descriptors / descriptors.sum(1, keepdims=True).clip(min=1))
    return Features(np.asarray(cv2.KeyPoint.convert(points))[strongest] + 0.5, roots)


def match(first: Features, second: Features) -> np.ndarray:
    """[M, 2] the indices of features that are each other's nearest, and clearly so."""
    if min(len(first.pixels), len(second.pixels)) < FEWEST_MATCHES:
        return np.empty((0, 2), int)
    likeness = (torch.from_numpy(first.descriptors) @ torch.from_numpy(second.descriptors).T).numpy()
    rows, nearest, best_of_column = np.arange(len(likeness)), likeness.argmax(1), likeness.max(0)
    best = likeness[rows, nearest]
    likeness[rows, nearest] = -1
    clear = (1 - best < _RATIO**2 * (1 - likeness.max(1))) & (best == best_of_column[nearest])
    return np.column_stack([rows, nearest])[clear]


def moving(here: np.ndarray, there: np.ndarray, width: int) -> np.ndarray:
    """[M] the matches [M, 2] that are not in the same place twice, as a background is behind a turntable."""
    return np.linalg.norm(here - there, axis=1) > _STILL * width


def rigid(here: np.ndarray, there: np.ndarray, tolerance: float) -> np.ndarray:
    """[M] the matches [M, 2] that one motion of the camera explains to within some pixels; none if they are too few."""
    if len(here) >= FEWEST_MATCHES:
        inliers = cv2.findFundamentalMat(here, there, cv2.USAC_DEFAULT, tolerance, 0.999, 3000)[1]
        if inliers is not None and inliers.sum() >= FEWEST_MATCHES:
            return inliers[:, 0] > 0
    return np.zeros(len(here), bool)


def backdrop(here: np.ndarray, there: np.ndarray, width: int) -> bool:
    """Whether most matches [M, 2] slide as one, as a still background does behind a camera that wavers."""
    shifts = there - here
    return len(shifts) > 0 and np.median(np.linalg.norm(shifts - np.median(shifts, 0), axis=1)) < _SLIDING * width
