"""The mesh, the grid's points and the region, as objects that the browser draws."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from nerfstudio.viewer.viewer import VISER_NERFSTUDIO_SCALE_RATIO
from torch import Tensor
from viser import ViserServer

from adele_ns.geometry.mesh import Mesh
from adele_ns.geometry.region import EDGES
from adele_ns.training.reconstruction import Reconstruction

MESH_COLOUR, GRID_COLOUR, REGION_COLOUR = (90, 170, 255), (255, 90, 30), (30, 200, 90)


class Overlays:
    """Three checkboxes. Nothing is computed or sent for one that is off."""

    def __init__(self, server: ViserServer, reconstruction: Reconstruction, on_toggle: Callable[[], None]) -> None:
        self.scene, self.reconstruction = server.scene, reconstruction
        self.boxes = {
            name: server.gui.add_checkbox(f"Show {name}", False) for name in ("mesh", "grid points", "region")
        }
        self.nodes: dict[str, Any] = {}
        for box in self.boxes.values():
            box.on_update(lambda _: on_toggle())

    @property
    def shows_mesh(self) -> bool:
        return self.boxes["mesh"].value

    def draw(self, mesh: Mesh) -> None:
        painters: list[Callable[[], Any]] = [partial(self._add_mesh, mesh), self._add_grid, self._add_region]
        for (name, box), paint in zip(self.boxes.items(), painters, strict=True):
            if box.value:
                self.nodes[name] = paint()
            elif name in self.nodes:
                self.nodes.pop(name).remove()

    def _add_mesh(self, mesh: Mesh) -> Any:
        vertices, faces = in_viewer_units(mesh.vertices), mesh.faces.numpy(force=True)
        return self.scene.add_mesh_simple("/mesh", vertices, faces, color=MESH_COLOUR, flat_shading=True)

    def _add_grid(self) -> Any:
        points = in_viewer_units(self.reconstruction.grid_points())
        size = float(in_viewer_units(self.reconstruction.region.scale)) / 200
        return self.scene.add_point_cloud("/grid", points, GRID_COLOUR, point_size=size)

    def _add_region(self) -> Any:
        parent = self.scene.add_frame("/region", show_axes=False)
        corners = in_viewer_units(self.reconstruction.region.corners())
        for a, b in EDGES:
            self.scene.add_spline_catmull_rom(f"/region/{a}{b}", corners[[a, b]], line_width=2, color=REGION_COLOUR)
        return parent


def in_viewer_units(lengths: Tensor) -> np.ndarray:
    return lengths.numpy(force=True).astype(float) * VISER_NERFSTUDIO_SCALE_RATIO
