"""The photos' features, on the subject and around it, and the matches between pairs of them."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from scipy.cluster.vq import vq

from adele_ns.capture.image_cache import ImageCache
from adele_ns.capture.lens import Size, fitted
from adele_ns.capture.masks import MaskMeanings
from adele_ns.capture.mat import Markers, Sightings
from adele_ns.capture.photos import in_threads
from adele_ns.capture.shots import Shot
from adele_ns.sources.features import Features, backdrop, detect, match, moving, rigid
from adele_ns.utils.progress import counted

SIDE = 1600
"""Pixel coordinates are those of the photos at this size, or at their own if that is smaller."""
Pair = tuple[int, int]
_DECODED_SIDE, _SUBJECT_SIDE, _WHOLE_SIDE = 3200, 800, 1000
_FEATURES, _TOLERANCE = 2500, 2.5
_ALIKE = 0.3  # of the subject's matches, which the surroundings' motion must explain. The rest may be reflections
_WORDS = 64
_AT_ONCE = 8
_NO_MARKERS = Markers(np.empty(0, int), np.empty((0, 4, 2)))


class PairMatches(NamedTuple):
    """Indices [M, 2] into two photos' features, of which the subject's come first and the mat's corners last."""

    subject: np.ndarray
    """Those that the subject's motion explains: on it, and around it if that moved alike. Empty if that is unknown."""
    anything: np.ndarray
    """Those that the commonest motion explains."""
    on_subject: int


def _describe(images: ImageCache, index: int, size: Size, has_subject: bool) -> tuple[Features, Features]:
    """The subject's features, from a crop that it fills, and the surroundings'."""
    colour, silhouette, usable = images.decode(index)
    grey, subject = cv2.cvtColor(colour, cv2.COLOR_RGB2GRAY), (silhouette > 127) & has_subject

    def within(allowed: np.ndarray, side: int) -> Features:
        left, top, width, height = cv2.boundingRect(allowed.view(np.uint8)) if allowed.any() else (0, 0, 16, 16)
        zoom = min(side / np.sqrt(width * height), 1.5)
        shape = max(round(width * zoom), 16), max(round(height * zoom), 16)
        method, crop = cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC, np.s_[top : top + height, left : left + width]
        inside = cv2.erode(cv2.resize(allowed[crop].astype(np.uint8), shape), np.ones((5, 5), np.uint8))
        found = detect(cv2.resize(grey[crop], shape, interpolation=method), inside, _FEATURES)
        pixels = (found.pixels * (width, height) / shape + (left, top)) * size / grey.shape[::-1]
        return found._replace(pixels=pixels.astype(np.float32))

    return within(usable & subject, _SUBJECT_SIDE), within(
        usable & ~subject, _WHOLE_SIDE * 3 // 4 if has_subject else _WHOLE_SIDE
    )


class ViewGraph:
    """Matches each pair when it is first asked for."""

    def __init__(self, shots: list[Shot], meanings: MaskMeanings, sightings: Sightings) -> None:
        self.sizes = [fitted(shot.lens.size, SIDE) for shot in shots]
        decoded = [fitted(shot.lens.size, _DECODED_SIDE) for shot in shots]
        images, self.has_subject = ImageCache(shots, decoded, np.eye(4), lambda: meanings), meanings.has_silhouettes
        self.features: list[tuple[Features, Features]] = _with_progress(
            "Detecting features", lambda i: _describe(images, i, self.sizes[i], self.has_subject), range(len(shots))
        )
        markers = [sightings.get(shot.photo, _NO_MARKERS) for shot in shots]
        self._corners = [(4 * each.numbers[:, None] + np.arange(4)).ravel() for each in markers]
        self.pixels = [
            np.concatenate([on.pixels, around.pixels, each.corners.reshape(-1, 2) * size], dtype=np.float32)
            for (on, around), each, size in zip(self.features, markers, self.sizes, strict=True)
        ]
        self.matches: dict[Pair, PairMatches] = {}

    def match(self, pairs: Iterable[Pair]) -> None:
        fresh = sorted(set(pairs) - set(self.matches))
        self.matches |= zip(fresh, _with_progress("Matching photos", self._match, fresh), strict=True)

    def _match(self, pair: Pair) -> PairMatches:
        (first, second), width = pair, max(self.sizes[pair[0]])

        def ends(matches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return self.pixels[first][matches[:, 0]], self.pixels[second][matches[:, 1]]

        on, around = map(match, self.features[first], self.features[second])
        corners = np.argwhere(self._corners[first][:, None] == self._corners[second])
        corners += [len(self.pixels[photo]) - len(self._corners[photo]) for photo in pair]
        around = np.concatenate([around + [len(self.features[photo][0].pixels) for photo in pair], corners])
        # Behind a turntable the background stands still, and so do highlights.
        on, around = (part[moving(*ends(part), width)] for part in (on, around))
        subject, both = on[rigid(*ends(on), _TOLERANCE)], np.concatenate([on, around])
        inliers = rigid(*ends(both), _TOLERANCE)
        alike = len(subject) > 0 and inliers[: len(on)].sum() >= _ALIKE * len(subject)
        alike = alike and not backdrop(*ends(both[len(on) :][inliers[len(on) :]]), width)
        return PairMatches(both[inliers] if alike else subject, both[inliers], len(subject))

    def likeness(self) -> np.ndarray:
        """[N, N] by VLAD (Jégou et al. 2010): how the photos' descriptors lie around a few that are drawn at random."""
        total = np.zeros((len(self.features),) * 2)
        for descriptors in zip(*([part.descriptors for part in both] for both in self.features), strict=True):
            if not len(pool := np.concatenate([own[::16] for own in descriptors])):
                continue
            words = np.random.default_rng(0).choice(pool, _WORDS)
            sums = np.zeros((len(descriptors), *words.shape), np.float32)
            for own_sums, own in zip(sums, descriptors, strict=True):
                nearest = vq(own, words)[0]
                np.add.at(own_sums, nearest, own - words[nearest])
            sums /= np.linalg.norm(sums, axis=2, keepdims=True) + 1e-9
            signatures = (sums - sums.mean(0)).reshape(len(sums), -1)  # the words are no centres of their cells
            signatures /= np.linalg.norm(signatures, axis=1, keepdims=True) + 1e-9
            total += signatures @ signatures.T
        return total


def _with_progress(step: str, job: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    results = []
    for part in counted(step, -(-len(items) // _AT_ONCE)):
        results += in_threads(job, items[part * _AT_ONCE : (part + 1) * _AT_ONCE])
    return results
