"""The default protocol: exact distances between surfaces, in pixels, on what two training views see."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import trimesh

from adele_ns.capture.files import read_json, reading
from adele_ns.errors import AdeleError
from adele_ns.evaluation.clouds import cloud_distances, cloud_normals
from adele_ns.evaluation.comparison import ELSEWHERE, Comparison, Figures, Side
from adele_ns.evaluation.surface import read_surface
from adele_ns.evaluation.visibility import seen
from adele_ns.geometry.cameras import Pinholes
from adele_ns.geometry.quality import topology
from adele_ns.geometry.tracer import Tracer

SAMPLES = 60_000
THRESHOLD_PX, CLIP_PX = 0.5, 20.0
THRESHOLD_OF_DIAGONAL = 0.005


@dataclass(frozen=True)
class Subject:
    """Where the object is. One that stands on something counts within `radius` and above `floor` along `up`."""

    centre: np.ndarray
    radius: float = np.inf
    up: np.ndarray | None = None
    floor: float = -np.inf

    @staticmethod
    def read(path: Path) -> Subject:
        with reading(path):
            entries = read_json(path)
            centre = np.array(entries["centre"], float).reshape(3)
            if "up" not in entries:
                return Subject(centre)
            up = np.array(entries["up"], float).reshape(3)
            return Subject(centre, float(entries["radius"]), up, float(entries["floor"]))

    def holds(self, points: np.ndarray) -> np.ndarray:
        offsets = points - self.centre
        near = np.linalg.norm(offsets, axis=-1) < self.radius
        return near if self.up is None else near & (offsets @ self.up > self.floor)


def standard(mesh: trimesh.Trimesh, truth_path: Path, cameras: Pinholes | None) -> Comparison:
    """Without cameras, all of both surfaces counts, and distances are in the mesh's units and are not clipped."""
    truth, region_path = read_surface(truth_path), truth_path.with_name("region.json")
    subject = Subject.read(region_path) if region_path.exists() else Subject(truth.bounds.mean(0))
    if cameras is None:
        unit, length, threshold, clip = "mesh units", 1.0, THRESHOLD_OF_DIAGONAL * float(truth.scale), np.inf
    else:
        widths = np.linalg.norm(cameras.eyes.numpy() - subject.centre, axis=-1) / cameras.intrinsics[:, 0].numpy()
        unit, length, threshold, clip = "px", float(np.median(widths)), THRESHOLD_PX, CLIP_PX

    tracer = Tracer(mesh)
    points, normals, seen_share = _scored_samples(tracer, subject, cameras, "the mesh")
    extras: Figures = {"seen_share": seen_share}
    if isinstance(truth, trimesh.Trimesh):
        true_tracer, true_topology = Tracer(truth), topology(truth)
        true_points = _scored_samples(true_tracer, subject, cameras, "the true surface")[0]
        accuracy, true_normals = true_tracer.nearest(points)
        cosines = (normals * true_normals).sum(-1)
        extras |= {"true_bodies": true_topology["bodies"], "true_euler": true_topology["euler"]}
    else:
        true_points = truth.vertices[subject.holds(truth.vertices)]
        accuracy = cloud_distances(points, truth.vertices)
        cosines = np.abs((normals * cloud_normals(points, truth.vertices)).sum(-1))
    if accuracy.min() > clip * length:
        raise AdeleError(ELSEWHERE)
    return Comparison(
        Side(mesh, points, np.minimum(accuracy / length, clip)),
        Side(truth, true_points, np.minimum(tracer.nearest(true_points)[0] / length, clip)),
        unit,
        threshold,
        extras={"normal_error_deg": float(np.degrees(np.arccos(cosines.clip(-1, 1))).mean()), **extras},
    )


def _scored_samples(
    tracer: Tracer, subject: Subject, cameras: Pinholes | None, name: str
) -> tuple[np.ndarray, np.ndarray, float]:
    """Points that count, spread by area; their normals; and their share of the subject's surface."""
    mesh = tracer.mesh
    share = subject.holds(trimesh.sample.sample_surface(mesh, SAMPLES, seed=0)[0]).mean()
    points, faces = trimesh.sample.sample_surface(mesh, int(SAMPLES / max(share, 0.01)), seed=0)
    held = np.flatnonzero(subject.holds(points))
    scored = held if cameras is None else held[seen(points[held], tracer, cameras)]
    if len(scored) <= 0.05 * len(held):
        raise AdeleError(f"Almost none of {name} is in view and near the object: is it in the frame of the poses?")
    return points[scored], mesh.face_normals[faces[scored]], len(scored) / len(held)
