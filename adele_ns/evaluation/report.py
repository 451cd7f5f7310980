"""Gathers every figure that the inputs allow."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
import trimesh

from adele_ns.capture.files import Finder
from adele_ns.capture.options import ParsingOptions
from adele_ns.capture.reading import read_capture
from adele_ns.capture.shots import Capture
from adele_ns.errors import AdeleError
from adele_ns.evaluation.comparison import Comparison, Figures
from adele_ns.evaluation.datasets import blended_mvs, dtu, stanford_orb
from adele_ns.evaluation.picture import write_picture
from adele_ns.evaluation.standard import standard
from adele_ns.evaluation.surface import read_mesh
from adele_ns.evaluation.tanks import tanks_and_temples
from adele_ns.geometry.cameras import Pinholes
from adele_ns.geometry.quality import topology, triangle_quality

if TYPE_CHECKING:
    from adele_ns.host.run import Run

TRAINING_VIEWS = 8
"""About how many are rendered when none were held out."""


def report(
    mesh_path: Path,
    data: Path | None,
    truth: Path | None,
    protocol: str,
    threshold: float | None,
    config: Path | None,
    picture: Path,
) -> Figures:
    """The arguments are those of `adele evaluate`. With a true surface, this also writes the picture."""
    mesh, run = read_mesh(mesh_path), None
    if config is None:
        capture = None if data is None else read_capture(data, ParsingOptions())
    else:
        from adele_ns.host.run import open_run

        run = open_run(config, data)
        capture, data = run.datamanager.scene.capture, run.config.pipeline.datamanager.data
    if truth is None and data is not None:
        own = Finder(data).root / "truth/mesh.ply"
        truth = own if own.exists() else None

    figures: Figures = {}
    if truth is not None:
        comparison = _compare(mesh, truth, protocol, capture)
        comparison = replace(comparison, threshold=threshold or comparison.threshold)
        picture.parent.mkdir(parents=True, exist_ok=True)
        write_picture(picture, comparison, None if capture is None else training_cameras(capture).rotations.numpy())
        figures |= {"protocol": protocol, **comparison.figures(), "picture": str(picture)}
    elif protocol != "standard" or threshold is not None:
        raise AdeleError("--protocol and --threshold need --truth.")
    return {**figures, **topology(mesh), **triangle_quality(mesh), **({} if run is None else _likeness(run, mesh))}


def training_cameras(capture: Capture) -> Pinholes:
    """In float64, in the frame of the poses, at the photos' full size and without their distortion."""
    poses, lenses = torch.tensor(np.stack([shot.pose for shot in capture.train])), [shot.lens for shot in capture.train]
    intrinsics = poses.new_tensor([(lens.fx, lens.fy, lens.cx, lens.cy) for lens in lenses])
    return Pinholes(intrinsics, poses[..., :3], poses[..., 3], torch.tensor([lens.size for lens in lenses]))


def _compare(mesh: trimesh.Trimesh, truth: Path, protocol: str, capture: Capture | None) -> Comparison:
    if protocol == "standard":
        return standard(mesh, truth, None if capture is None else training_cameras(capture))
    if protocol == "blendedmvs":
        return blended_mvs(mesh, truth)
    if capture is None:
        raise AdeleError(f"The {protocol} protocol needs the cameras: give --data.")
    if protocol == "tanks-and-temples":
        shots = sorted(capture.train + capture.held_out, key=lambda shot: shot.photo.name)
        return tanks_and_temples(mesh, truth, np.stack([shot.pose[:, 3] for shot in shots]))
    return {"dtu": dtu, "stanford-orb": stanford_orb}[protocol](mesh, truth, training_cameras(capture))


def _likeness(run: Run, mesh: trimesh.Trimesh) -> Figures:
    from adele_ns.evaluation.renderings import rendering_scores

    views, held_out = run.eval_views(), run.datamanager.has_held_out_views
    in_model = mesh.copy().apply_transform(np.linalg.inv(np.asarray(run.model_to_input)))
    stride = 1 if held_out else max(len(views) // TRAINING_VIEWS, 1)
    scores = rendering_scores(run.reconstruction, in_model, views, stride)
    return {**scores, "psnr_views": "held-out" if held_out else "training"}
