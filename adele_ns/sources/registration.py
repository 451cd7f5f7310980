"""Poses for photos of a subject that may stand still, turn before a still background, or be turned over.

Photos are first chained in their order. The chains then decide which distant pairs may match: a label that is printed
twice would otherwise fold the way round in two.
"""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from adele_ns.capture.frame import cameras_in_model, choose_model_frame
from adele_ns.capture.layouts.bare import Solution
from adele_ns.capture.masks import MaskMeanings
from adele_ns.capture.mat import Sightings
from adele_ns.capture.shots import Shot
from adele_ns.geometry.cameras import Pinholes
from adele_ns.geometry.similarity import align
from adele_ns.sources.colmap import map_photos, require_colmap
from adele_ns.sources.mask_consensus import silhouettes_agree
from adele_ns.sources.view_graph import Pair, ViewGraph
from adele_ns.utils.console import say

_WINDOW = 2  # following photos that each is matched with
_PAIRS, _PARTNERS = 250, 4  # distant pairs in all, and for each photo at least
_RETRIED_PAIRS = 300
_NEAR, _FAR = np.cos(np.radians([35, 75]))  # between two cameras' axes
_TEXTURED = 40  # matches on the subject between typical neighbours
_LONG_CHAIN = 8
_LEAST_PARALLAX = 0.02


def colmap_poses(shots: list[Shot], meanings: MaskMeanings, sightings: Sightings) -> Solution:
    """Of the sound solutions, one under which the silhouettes show one thing, and then the one with the most photos."""
    require_colmap()
    best, merit = Solution([], np.empty((0, 3))), (False, 0)
    for solution, chains in _attempts(shots, ViewGraph(shots, meanings, sightings)):
        count = len(solution.shots)
        if fault := _fault(solution, chains):
            say(f"  Rejected poses for {count} photos: {fault}.")
        elif (own := (2 * count >= len(shots) and _fits_silhouettes(solution, meanings), count)) > merit:
            best, merit = solution, own
        if merit >= (True, 0.98 * len(shots)):
            break
    return best


def _attempts(shots: list[Shot], graph: ViewGraph) -> Iterator[tuple[Solution, list[Solution]]]:
    """Ever more desperate solutions, each with the chains that it must agree with."""
    count, place = len(shots), {shot.photo: index for index, shot in enumerate(shots)}
    graph.match((first, second) for first, second in combinations(range(count), 2) if second - first <= _WINDOW)
    # A textured subject says for itself how it moved. A plain one must be taken to move with its surroundings.
    textured = np.median([graph.matches[index, index + 1].on_subject for index in range(count - 1)]) >= _TEXTURED

    def solve(by_subject: bool, thorough: bool = False) -> list[Solution]:
        say("  Placing the cameras")
        matches = {pair: each.subject if by_subject else each.anything for pair, each in graph.matches.items()}
        return map_photos(shots, graph, matches, thorough)

    chains = solve(textured)
    cosines = np.full((count, count), np.nan)
    for chain in chains:
        own, axes = [place[shot.photo] for shot in chain.shots], np.stack([shot.pose[:, 2] for shot in chain.shots])
        cosines[np.ix_(own, own)] = axes @ axes.T
    likeness, partners = np.where(cosines < _FAR, -np.inf, graph.likeness()), max(_PARTNERS, _PAIRS // count)
    graph.match(_best_pairs(graph, np.where(cosines > _NEAR, cosines, -np.inf), partners // 2))
    graph.match(_best_pairs(graph, likeness, partners))
    solutions = solve(textured)
    yield from ((solution, chains) for solution in solutions[:1])

    placed = np.isin(range(count), [place[shot.photo] for solution in solutions[:1] for shot in solution.shots])
    if not placed.all():
        say(f"  Trying {count - placed.sum()} photos again")
        retried = np.where(~placed[:, None] & (placed | ~placed.any()), likeness, -np.inf)
        graph.match(_best_pairs(graph, retried, max(_PARTNERS, _RETRIED_PAIRS // (count - placed.sum()))))
        yield from ((solution, chains) for solution in solve(textured)[:1])
    yield from ((solution, chains if textured else []) for solution in solve(False, thorough=True)[:1])
    if graph.has_subject and not textured:
        yield from ((solution, []) for solution in solve(True)[:1])
    yield from ((chain, []) for chain in chains[:1])


def _best_pairs(graph: ViewGraph, scores: np.ndarray, partners: int) -> set[Pair]:
    """For each photo, the partners with the highest finite scores [N, N] that it has not been matched with."""
    scores = scores.copy()
    firsts, seconds = np.transpose(list(graph.matches))
    scores[firsts, seconds] = scores[seconds, firsts] = -np.inf
    np.fill_diagonal(scores, -np.inf)
    best = np.argsort(-scores, axis=1, kind="stable")[:, :partners].tolist()
    return {(min(a, b), max(a, b)) for a, row in enumerate(best) for b in row if np.isfinite(scores[a, b])}


def _cameras(shots: list[Shot]) -> Pinholes:
    return cameras_in_model(shots, [shot.lens for shot in shots], np.eye(4))


def _fault(solution: Solution, chains: list[Solution]) -> str | None:
    eyes, posed = np.stack([shot.pose[:, 3] for shot in solution.shots]), {shot.photo: shot for shot in solution.shots}
    distance = np.median(np.linalg.norm(solution.points - eyes[0], axis=1)) if len(solution.points) else 0
    if np.linalg.norm(eyes - eyes[0], axis=1).max() <= _LEAST_PARALLAX * distance:
        return "the cameras have collapsed into one place"
    for chain in chains:
        if len(shared := [shot for shot in chain.shots if shot.photo in posed]) >= _LONG_CHAIN:
            similarity = align(_cameras(shared), _cameras([posed[shot.photo] for shot in shared]), scale=1)
            if similarity.inliers.float().mean() < 0.6:
                return "they fold the order in which the photos were taken"
    return None


def _fits_silhouettes(solution: Solution, meanings: MaskMeanings) -> bool:
    frame = choose_model_frame(np.stack([shot.pose for shot in solution.shots]))
    return not meanings.has_silhouettes or silhouettes_agree(solution.shots, frame, meanings)
