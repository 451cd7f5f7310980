"""From the raw surface of a reconstruction to the mesh that users get."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import torch

from adele_ns.errors import AdeleError
from adele_ns.export.halfedges import label_bodies
from adele_ns.export.simplify import simplify
from adele_ns.geometry.mesh import Mesh

if TYPE_CHECKING:
    from adele_ns.training.reconstruction import Reconstruction

TOLERANCE_PIXELS = 0.02
"""Triangles are merged for as long as the surface moves by less than this."""
SPECK_PIXELS = 12.0
"""A body with less volume than a cube of this side is a speck, within the limits below."""
SPECK_SHARES = (0.002, 0.02)
"""Of the largest body's volume: a body under the first is always a speck, and one over the second never."""


def finished_mesh(reconstruction: Reconstruction) -> Mesh:
    """The surface in the world frame, without cavities or specks and within its triangle budget. On the CPU."""
    raw = reconstruction.mesh()
    mesh = Mesh(raw.vertices.detach().cpu().float(), raw.faces.cpu().long())
    mesh = _solid_bodies(mesh, (SPECK_PIXELS * reconstruction.pixel_width) ** 3)
    max_faces = reconstruction.settings.max_faces
    return mesh if max_faces is None else simplify(mesh, max_faces, TOLERANCE_PIXELS * reconstruction.pixel_width)


def _solid_bodies(mesh: Mesh, speck_volume: float) -> Mesh:
    """Drop cavities, whatever floats in them, and specks."""
    labels, volumes = _measure_bodies(mesh)
    if not (volumes > 0).any():
        raise AdeleError("The reconstruction has no surface. Check the poses and masks with `adele check`.")
    kept = volumes >= np.clip(speck_volume, *(share * volumes.max() for share in SPECK_SHARES))
    anchors = np.empty(len(volumes), np.int64)
    anchors[labels] = mesh.faces[:, 0].numpy()
    for cavity in np.flatnonzero(volumes < -volumes[kept].min()):
        shell = select_faces(mesh, labels == cavity)
        for body in np.flatnonzero(kept & (volumes < -volumes[cavity])):
            kept[body] = not _encloses(shell, mesh.vertices[anchors[body]])
    return select_faces(mesh, kept[labels])


def largest_body(mesh: Mesh) -> Mesh:
    """The connected piece with the most area."""
    labels = label_bodies(mesh.faces.numpy(), len(mesh.vertices))
    return select_faces(mesh, labels == np.bincount(labels, mesh.area_normals().norm(dim=-1).numpy()).argmax())


def _measure_bodies(mesh: Mesh) -> tuple[np.ndarray, np.ndarray]:
    """Each face's body [F], and each closed body's volume [B], which is negative for a cavity."""
    labels = label_bodies(mesh.faces.numpy(), len(mesh.vertices))
    centred = Mesh(mesh.vertices.double() - mesh.vertices.double().mean(0), mesh.faces)
    cones = (centred.area_normals() * centred.vertices[mesh.faces[:, 0]]).sum(-1) / 3
    return labels, np.bincount(labels, cones.numpy())


def select_faces(mesh: Mesh, kept: np.ndarray) -> Mesh:
    """The faces where `kept` [F] is true, with only the vertices that they use."""
    faces = mesh.faces[torch.from_numpy(kept)]
    used = torch.bincount(faces.flatten(), minlength=len(mesh.vertices)) > 0
    return Mesh(mesh.vertices[used], (used.cumsum(0) - 1)[faces])


def _encloses(shell: Mesh, point: torch.Tensor) -> bool:
    """Whether a closed shell fills the whole solid angle around a point."""
    a, b, c = torch.nn.functional.normalize(shell.vertices - point, dim=-1)[shell.faces].unbind(1)
    halves = torch.atan2((a * torch.linalg.cross(b, c)).sum(-1), 1 + (a * b + b * c + c * a).sum(-1))
    return bool(halves.sum().abs() > torch.pi)
