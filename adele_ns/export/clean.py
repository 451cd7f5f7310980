"""From the raw surface of a reconstruction to the mesh that users get."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch

from adele_ns.errors import AdeleError
from adele_ns.export.halfedges import label_bodies
from adele_ns.export.simplify import simplify
from adele_ns.geometry.mesh import Mesh
from adele_ns.geometry.region import voxel_values
from adele_ns.priors.bodies import shown_bodies

if TYPE_CHECKING:
    from adele_ns.training.reconstruction import Reconstruction

TOLERANCE_PIXELS = 0.02
"""Triangles are merged for as long as the surface moves by less than this."""


class Finished(NamedTuple):
    mesh: Mesh
    """In the world frame, on the CPU."""
    removed: list[float]
    """The area of each body that the photos do not show, as a share of what is kept."""
    cavities: int
    """How many were filled."""


def finished_mesh(reconstruction: Reconstruction) -> Finished:
    """The bodies that the photos show, without cavities or whatever floats in them, within the triangle budget."""
    raw, region = reconstruction.mesh(), reconstruction.region
    mesh = Mesh(raw.vertices.detach().cpu().float(), raw.faces.cpu().long())
    labels, volumes = _measure_bodies(mesh)
    if not (volumes > 0).any():
        raise AdeleError("The reconstruction has no surface. Check the poses and masks with `adele check`.")
    shown = voxel_values(reconstruction.shown, region.extent, region.to_local(raw.vertices))[raw.faces[:, 0]]
    pixels = mesh.area_normals().norm(dim=-1).numpy() * (volumes > 0)[labels] / reconstruction.pixel_width**2
    areas = np.bincount(labels, pixels)
    kept = shown_bodies(areas, np.bincount(labels, pixels * shown.cpu().numpy()))
    anchors = np.empty(len(volumes), np.int64)
    anchors[labels] = mesh.faces[:, 0].numpy()
    for cavity in np.flatnonzero(volumes < -volumes[kept].min()):
        shell = select_faces(mesh, labels == cavity)
        for body in np.flatnonzero(kept & (volumes < -volumes[cavity])):
            kept[body] = not _encloses(shell, mesh.vertices[anchors[body]])
    mesh, max_faces = select_faces(mesh, kept[labels]), reconstruction.settings.max_faces
    if max_faces is not None:
        mesh = simplify(mesh, max_faces, TOLERANCE_PIXELS * reconstruction.pixel_width)
    return Finished(mesh, (areas[~kept & (volumes > 0)] / areas[kept].sum()).tolist(), int((volumes < 0).sum()))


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
