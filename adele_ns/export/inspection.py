"""The figures of report.json, from the meshes as they are written."""

from typing import Any

import numpy as np
import torch
import trimesh

from adele_ns.export.painted import Painted
from adele_ns.export.vectors import unit
from adele_ns.geometry.quality import topology
from adele_ns.geometry.tracer import Tracer, interpolate
from adele_ns.geometry.views import Views
from adele_ns.utils.image_metrics import psnr

SCORED_PIXELS = 200_000
"""PSNR is estimated from about this many pixels, drawn evenly from the views."""
SUBPIXELS = torch.tensor([[0.25, 0.25], [0.25, 0.75], [0.75, 0.25], [0.75, 0.75]])


def measure(mesh: Painted) -> dict[str, Any]:
    """Genus and volume are None unless the mesh is watertight."""
    solid = trimesh.Trimesh(mesh.vertices - mesh.vertices.mean(0), mesh.faces, process=False)
    facts = topology(solid)
    return {
        **{name: facts[name] for name in ("triangles", "watertight", "bodies")},
        "genus": facts["bodies"] - facts["euler"] // 2 if facts["watertight"] else None,
        "size": solid.extents.tolist(),
        "area": float(solid.area),
        "volume": float(solid.volume) if facts["watertight"] else None,
    }


class Inspector:
    """Shows a mesh in the world frame as an unlit renderer would."""

    def __init__(self, mesh: Painted) -> None:
        self.mesh, self.tracer = mesh, Tracer(trimesh.Trimesh(mesh.vertices, mesh.faces, process=False))

    def colours_at(self, faces: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """[N, 3] in 0..255, at barycentric weights [N, 3] in triangles [N]."""
        if isinstance(self.mesh.looks, np.ndarray):
            return interpolate(self.mesh.looks, self.mesh.faces[faces], weights)
        return self.mesh.looks.colours_at(faces, weights)

    def normals_at(self, faces: np.ndarray, weights: np.ndarray) -> np.ndarray:
        if isinstance(self.mesh.looks, np.ndarray):
            return unit(interpolate(self.mesh.normals, self.mesh.faces[faces], weights))
        return self.mesh.looks.normals_at(self.mesh.normals, faces, weights)

    def psnr(self, views: Views | None) -> float | None:
        """Over the pixels that the mesh covers and the photos' masks include; None if there are none."""
        if views is None:
            return None
        random = np.random.default_rng(0)
        pairs = torch.from_numpy(np.hstack([self._sample(views, view, random) for view in range(len(views))])) / 255
        return psnr(pairs[0], pairs[1]) if pairs.numel() else None

    def _sample(self, views: Views, view: int, random: np.random.Generator) -> np.ndarray:
        """[2, N, 3] the mesh's colours and the photo's, at this view's share of the scored pixels."""
        rgba = views.rgba[view].numpy()
        rows, columns = np.nonzero(views.usable[view].numpy() & (rgba[..., 3] == 255))
        chosen = np.sort(random.choice(len(rows), min(len(rows), SCORED_PIXELS // len(views)), replace=False))
        rows, columns = rows[chosen], columns[chosen]
        places = (torch.from_numpy(np.stack([columns, rows], -1))[:, None] + SUBPIXELS).flatten(0, 1)
        directions = views.cameras.directions(torch.full((len(places),), view), places)
        hit, faces, weights = self.tracer.cast(views.cameras.eyes[view].numpy(), directions.numpy())
        covered = hit.reshape(-1, len(SUBPIXELS)).all(1)
        used = covered.repeat(len(SUBPIXELS))[hit]
        colours = self.colours_at(faces[used], weights[used]).reshape(-1, len(SUBPIXELS), 3)
        return np.stack([colours.mean(1), rgba[rows[covered], columns[covered], :3]])
