"""The meshes of one export, in the model frame: cut, simplified, filtered and painted."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from adele_ns.capture.frame import Bearings, decompose
from adele_ns.errors import AdeleError
from adele_ns.export.clean import largest_body, select_faces
from adele_ns.export.detail import Detail
from adele_ns.export.frames import Placement
from adele_ns.export.options import ExportOptions
from adele_ns.export.paint import Painter
from adele_ns.export.painted import Painted
from adele_ns.export.photos import Photos
from adele_ns.export.simplify import simplify
from adele_ns.export.stance import Evidence, Plane
from adele_ns.export.textures import bake
from adele_ns.export.vectors import unit
from adele_ns.geometry.mesh import Mesh
from adele_ns.geometry.views import Views
from adele_ns.kernels.cpu.jit import array
from adele_ns.utils.progress import announce

if TYPE_CHECKING:
    from adele_ns.training.reconstruction import Reconstruction

SHOWING_PHOTOS = 3
"""Fewer also graze the surface that their own silhouettes made up."""


class Builder:
    """Holds what the plain and the textured mesh share. `whole` is the finished mesh."""

    def __init__(
        self,
        reconstruction: Reconstruction,
        whole: Mesh,
        model_to_input: np.ndarray,
        bearings: Bearings,
        options: ExportOptions,
        views: Views | None,
    ) -> None:
        self._reconstruction, self._whole, self._options, self._views = reconstruction, whole, options, views
        self.placement = Placement(options, model_to_input, bearings, self._evidence(model_to_input, bearings), whole)
        self.solid = self.placement.solid
        """The closed mesh, in full detail, that every file derives from."""

    def build(self, max_faces: int | None, textured: bool) -> tuple[Painted, float | None]:
        """A mesh for the files, and the share of its area that the photos saw."""
        mesh = self.solid if max_faces is None else self._simplified(max_faces)
        seen_share = None
        if self._photos is not None:
            mesh, seen_share = self._seen(mesh, self._photos)
        painter, options = Painter(self._reconstruction, self._photos), self._options
        if textured:
            with_material = options.material == "pbr" and "glb" in options.formats
            return Painted.of(mesh, bake(mesh, self._detail, painter, options.texture_size, with_material)), seen_share
        places = self._detail.project(array(mesh.vertices), unit(array(mesh.vertex_normals())))
        return Painted.of(mesh, painter.paint(*places)), seen_share

    @cached_property
    def _detail(self) -> Detail:
        return Detail(self.solid)

    @cached_property
    def _photos(self) -> Photos | None:
        """What was cropped away still hid things from the cameras."""
        return None if self._views is None else Photos(self._views, self._whole, self._reconstruction.pixel_width)

    def _evidence(self, model_to_input: np.ndarray, bearings: Bearings) -> Evidence:
        model, mat, support = self._reconstruction, None, None
        if bearings.mat_to_input is not None:
            _, axes, origin = decompose(np.linalg.solve(model_to_input, bearings.mat_to_input))
            mat = Plane(axes[:, 2], axes[:, 2] @ origin)
        if model.has_support:
            centre, axes, half_sides = (array(part.cpu(), float) for part in vars(model.region).values())
            support = Plane(axes[:, 2], axes[:, 2] @ centre - half_sides[2])
        eyes = None if self._views is None else self._views.cameras.eyes.numpy()
        return Evidence(model.pixel_width, bool(model.has_masks), self._shown, eyes, mat, support)

    def _shown(self, mesh: Mesh) -> np.ndarray:
        assert self._photos
        return self._photos.count(array(mesh.vertices), unit(array(mesh.vertex_normals()))) >= SHOWING_PHOTOS

    def _simplified(self, max_faces: int) -> Mesh:
        announce("Simplifying")
        mesh = simplify(self.solid, max_faces)
        if len(mesh.faces) > max_faces:
            raise AdeleError(
                f"Keeping this mesh's bodies and holes takes {len(mesh.faces)} triangles. "
                "Raise --target-num-faces, or try --largest-body."
            )
        return self.placement.refitted(mesh)

    def _seen(self, mesh: Mesh, photos: Photos) -> tuple[Mesh, float]:
        """Apply the filter by views; also returns the share of the remaining area that any photo sees."""
        areas = array(mesh.area_normals())
        counts = photos.count(*self._detail.project(array(mesh.vertices[mesh.faces].mean(1)), unit(areas)))
        if self._options.min_views == 0:
            return mesh, float(np.average(counts > 0, weights=np.linalg.norm(areas, axis=-1)))
        if counts.max() < self._options.min_views:
            raise AdeleError(f"--min-views leaves nothing: no triangle is seen by more than {counts.max():.0f} photos.")
        mesh = select_faces(mesh, counts >= self._options.min_views)
        return largest_body(mesh) if self._options.largest_body else mesh, 1.0
