"""The figures of report.json and the picture in preview.png, from the meshes as they are written."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import torch
import trimesh
from PIL import Image

from adele_ns.evaluation.picture import AROUND
from adele_ns.evaluation.quality import topology
from adele_ns.evaluation.surface import Tracer
from adele_ns.export.painted import Painted
from adele_ns.geometry.cameras import Pinholes
from adele_ns.geometry.views import Views

SCORED_PIXELS = 200_000
"""PSNR is estimated from about this many pixels, drawn evenly from the views."""
SUBPIXELS = torch.tensor([[0.25, 0.25], [0.25, 0.75], [0.75, 0.25], [0.75, 0.75]])
TILE = 400
COLUMNS = 4


def measure(mesh: Painted) -> dict[str, Any]:
    """Genus and volume are None unless the mesh is watertight."""
    solid = trimesh.Trimesh(mesh.vertices - mesh.vertices.mean(0), mesh.faces, process=False)
    facts = topology(solid)
    return {
        **{name: facts[name] for name in ("triangles", "watertight", "bodies")},
        "genus": facts["bodies"] - facts["euler"] // 2 if facts["watertight"] else None,
        "area": float(solid.area),
        "volume": float(solid.volume) if facts["watertight"] else None,
    }


class Inspector:
    """Renders a mesh in the world frame, unlit."""

    def __init__(self, mesh: Painted) -> None:
        self._mesh = mesh
        self._tracer = Tracer(trimesh.Trimesh(mesh.vertices, mesh.faces, process=False))

    def psnr(self, views: Views | None) -> float | None:
        """Over the pixels that the mesh covers and the photos' masks include; None if there are none."""
        if views is None:
            return None
        random, errors = np.random.default_rng(0), [np.empty((0, 3))]
        for view in range(len(views)):
            rgba = views.rgba[view].numpy()
            rows, columns = np.nonzero(views.usable[view].numpy() & (rgba[..., 3] == 255))
            chosen = np.sort(random.choice(len(rows), min(len(rows), SCORED_PIXELS // len(views)), replace=False))
            pixels = torch.from_numpy(np.stack([columns[chosen], rows[chosen]], -1))
            hit, faces, weights = self._cast(views.cameras[view : view + 1], pixels)
            covered = np.broadcast_to(hit.all(1, keepdims=True), hit.shape)
            colours = self._mesh.colours_at(faces[covered[hit]], weights[covered[hit]]).reshape(-1, len(SUBPIXELS), 3)
            errors.append(colours.mean(1) - rgba[rows[chosen], columns[chosen], :3][covered[:, 0]])
        squares = np.concatenate(errors) ** 2
        return float(10 * np.log10(255**2 / max(squares.mean(), 1e-6))) if len(squares) else None

    def write_preview(self, views: Views | None, path: Path) -> None:
        """A column a view: the photo (if there are photos), the colours and the normals."""
        columns = []
        if views is None:
            cameras = self._cameras_around()
            columns = [self._render(cameras[view : view + 1]) for view in range(len(cameras))]
        else:
            for view in np.unique(np.arange(COLUMNS) * len(views) // COLUMNS).tolist():
                camera, photo = self._close_up(views, view)
                columns.append(np.vstack([photo, self._render(camera)]))
        Image.fromarray(np.hstack(columns).round().astype(np.uint8)).save(path)

    def _cast(self, camera: Pinholes, pixels: torch.Tensor) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """`Tracer.cast` of the [N, 4] rays through whole pixels [N, 2]."""
        places = (pixels[:, None] + SUBPIXELS).flatten(0, 1)
        directions = camera.directions(torch.zeros(len(places), dtype=torch.long), places)
        hit, faces, weights = self._tracer.cast(camera.eyes.numpy(), directions.numpy())
        return hit.reshape(-1, len(SUBPIXELS)), faces, weights

    def _render(self, camera: Pinholes) -> np.ndarray:
        """[2 TILE, TILE, 3] the colours above the normals, on white."""
        hit, faces, weights = self._cast(camera, torch.cartesian_prod(torch.arange(TILE), torch.arange(TILE)).flip(-1))
        samples = np.full((2, *hit.shape, 3), 255.0)
        samples[0, hit] = self._mesh.colours_at(faces, weights)
        facing = self._mesh.normals_at(faces, weights) @ camera.rotations[0].numpy() * [1, -1, -1]
        samples[1, hit] = 127.5 * (1 + facing)
        return samples.mean(2).reshape(2 * TILE, TILE, 3)

    def _close_up(self, views: Views, view: int) -> tuple[Pinholes, np.ndarray]:
        """The camera of a tile that frames the mesh in a view, and the photo in that tile, on white."""
        camera = views.cameras[view : view + 1]
        pixels, depths = camera.project(torch.from_numpy(self._mesh.vertices).float())
        shown = pixels[camera.contain(pixels, depths)] if camera.contain(pixels, depths).any() else camera.sizes / 2
        side = int(1.1 * (shown.amax(0) - shown.amin(0)).max()) + 8
        left, top = ((shown.amin(0) + shown.amax(0) - side) / 2).int().tolist()
        intrinsics = (camera.intrinsics - torch.tensor([0, 0, left, top])) * TILE / side
        rgba = views.rgba[view].numpy().copy()
        rgba[..., 3] *= views.usable[view].numpy()
        window = Image.fromarray(rgba).crop((left, top, left + side, top + side)).resize((TILE, TILE))
        tile = np.asarray(window, float)
        photo = 255 + tile[..., 3:] / 255 * (tile[..., :3] - 255)
        return Pinholes(intrinsics, camera.rotations, camera.eyes, torch.tensor([[TILE, TILE]])), photo

    def _cameras_around(self) -> Pinholes:
        whole, count = self._tracer.mesh, len(AROUND)
        eyes = whole.bounds.mean(0) - 2 * whole.scale * AROUND[..., 2]
        intrinsics = TILE * torch.tensor([2, 2, 0.5, 0.5]).expand(count, 4)
        return Pinholes(
            intrinsics, torch.tensor(AROUND).float(), torch.tensor(eyes).float(), torch.full((count, 2), TILE)
        )
