"""The distances between two surfaces, which every protocol ends in, and the figures drawn from them."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import trimesh

from adele_ns.errors import AdeleError

Figures = dict[str, Any]
ELSEWHERE = "The mesh is nowhere near the true surface: is it in the frame and units of the poses?"


@dataclass(frozen=True)
class Side:
    """One surface, the points [N, 3] of it that count, and their distances [N] to the other surface."""

    surface: trimesh.Trimesh | trimesh.PointCloud
    points: np.ndarray
    distances: np.ndarray

    def __post_init__(self) -> None:
        if not np.isfinite(self.distances).any():
            raise AdeleError(ELSEWHERE)

    def mean(self, power: int) -> float:
        """Infinite distances, which lie beyond a protocol's cut-off, are left out."""
        return float((self.distances[np.isfinite(self.distances)] ** power).mean())


@dataclass(frozen=True)
class Comparison:
    """Distances and the F-score's threshold are in `unit`. Points are in the truth's frame."""

    mesh: Side
    truth: Side
    unit: str
    threshold: float
    power: int = 1
    """Of the distances, in the means."""
    extras: Figures = field(default_factory=dict)
    turn: np.ndarray = field(default_factory=lambda: np.eye(3))
    """From directions in the cameras' frame to the truth's, up to scale."""

    def figures(self) -> Figures:
        accuracy, completeness = self.mesh.mean(self.power), self.truth.mean(self.power)
        precision, recall = (float((side.distances < self.threshold).mean()) for side in (self.mesh, self.truth))
        return {
            "unit": self.unit,
            "chamfer": (accuracy + completeness) / 2,
            "accuracy": accuracy,
            "completeness": completeness,
            "threshold": self.threshold,
            "precision": precision,
            "recall": recall,
            "fscore": 2 * precision * recall / (precision + recall) if precision + recall else 0.0,
            **self.extras,
        }
