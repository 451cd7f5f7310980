"""The mesh, the grid's points, the region and the crop box, as objects that the browser draws."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from nerfstudio.viewer.control_panel import ControlPanel
from nerfstudio.viewer.viewer import VISER_NERFSTUDIO_SCALE_RATIO
from torch import Tensor
from viser import ViserServer

from adele_ns.geometry.region import EDGES, Region
from adele_ns.training.reconstruction import Reconstruction
from adele_ns.viewing.snapshot import Snapshot

MESH_COLOUR, GRID_COLOUR, REGION_COLOUR, CROP_COLOUR = (90, 170, 255), (255, 90, 30), (30, 200, 90), (255, 0, 255)
MESH_OPACITY = 0.35
MOST_POINTS = 10_000
"""More would hide the picture, and each other."""


class Overlays:
    """Three checkboxes, and the crop box's outline. Nothing is computed or sent for one that is off or up to date."""

    def __init__(
        self, server: ViserServer, reconstruction: Reconstruction, panel: ControlPanel, snapshot: Callable[[], Snapshot]
    ) -> None:
        self.scene, self.reconstruction, self.panel, self.snapshot = server.scene, reconstruction, panel, snapshot
        self.boxes = {
            name: server.gui.add_checkbox(f"Show {name}", False) for name in ("mesh", "grid points", "region")
        }
        self.nodes: dict[str, Any] = {}
        self._drawn_from: dict[str, Any] = {}

    def update(self, step: int) -> None:
        """Draw what has changed. `step` is that of the snapshot."""
        panel, boxes = self.panel, self.boxes
        crop = panel.crop_viewport and (panel._crop_center.value, panel._crop_rot.value, panel._crop_scale.value)
        self._keep("crop", crop, lambda: self._add_outline("/crop box", self._crop_box(), CROP_COLOUR))
        self._keep("mesh", boxes["mesh"].value and (step, crop), self._add_mesh)
        self._keep("grid points", boxes["grid points"].value and (step, crop), self._add_grid)
        region = self.reconstruction.region
        self._keep("region", boxes["region"].value, lambda: self._add_outline("/region", region, REGION_COLOUR))

    def _keep(self, name: str, source: Any, draw: Callable[[], Any]) -> None:
        """`source` is what the overlay depends on, or False if it is off."""
        if source == self._drawn_from.get(name, False):
            return
        self._drawn_from[name] = source
        if source:
            self.nodes[name] = draw()
        else:
            self.nodes.pop(name).remove()

    def _crop_box(self) -> Region:
        box = self.panel.crop_obb
        return Region(box.T.float(), box.R.float(), box.S.float().abs().clamp(min=1e-6) / 2)

    def _in_crop(self, points: Tensor) -> Tensor:
        if not self.panel.crop_viewport:
            return torch.ones(len(points), dtype=torch.bool)
        box = self._crop_box()
        return (box.to_local(points).abs() <= box.extent).all(1)

    def _add_mesh(self) -> Any:
        mesh = self.snapshot().mesh
        vertices, faces = mesh.vertices.cpu(), mesh.faces.cpu()
        kept = faces[self._in_crop(vertices)[faces].all(1)].numpy()
        return self.scene.add_mesh_simple(
            "/mesh", in_viewer_units(vertices), kept, MESH_COLOUR, opacity=MESH_OPACITY, flat_shading=True
        )

    def _add_grid(self) -> Any:
        points = self.reconstruction.grid_points().cpu()
        kept = in_viewer_units(points[self._in_crop(points)])
        kept = np.random.default_rng(0).permutation(kept)[:MOST_POINTS]  # a stride would beat against the lattice
        size = float(in_viewer_units(self.reconstruction.region.scale)) / 400
        return self.scene.add_point_cloud("/grid", kept, GRID_COLOUR, point_size=size)

    def _add_outline(self, name: str, box: Region, colour: tuple[int, int, int]) -> Any:
        parent, corners = self.scene.add_frame(name, show_axes=False), in_viewer_units(box.corners())
        for a, b in EDGES:
            self.scene.add_spline_catmull_rom(f"{name}/{a}{b}", corners[[a, b]], line_width=2, color=colour)
        return parent


def in_viewer_units(lengths: Tensor) -> np.ndarray:
    return lengths.numpy(force=True).astype(float) * VISER_NERFSTUDIO_SCALE_RATIO
