"""Where the mesh stands in the files: frames, the crop box, the size and units. Matrices are [4, 4] similarities."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from manifold3d import Manifold
from trimesh import transform_points
from trimesh.bounds import oriented_bounds
from trimesh.transformations import compose_matrix

from adele_ns.capture.frame import Bearings, decompose
from adele_ns.errors import AdeleError
from adele_ns.export.clean import largest_body
from adele_ns.export.lengths import METRES
from adele_ns.export.options import TEXTURED_FORMATS, ExportOptions, Format, Frame
from adele_ns.export.solids import from_solid, to_solid
from adele_ns.export.stance import Evidence, Stance, heading, levelling, refitted, stand
from adele_ns.geometry.mesh import Mesh

Z_UP_TO_Y_UP = np.array([[1.0, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0], [0, 0, 0, 1]])
BASE = 0.01
"""What lies within this share of the height from the floor is the base, whose middle is the origin."""


class Target(NamedTuple):
    """A file's frame."""

    matrix: np.ndarray
    """From the model frame."""
    unit: str | None
    """None unless the real size is known."""
    floor_axis: int | None
    """The coordinate that is zero on the floor, if the mesh stands."""


class Placement:
    """Crops and stands the finished mesh `whole`, and gives each format its frame."""

    def __init__(
        self, options: ExportOptions, model_to_input: np.ndarray, bearings: Bearings, evidence: Evidence, whole: Mesh
    ) -> None:
        self._options, self._model_to_input, self._bearings = options, model_to_input, bearings
        self._evidence, length = evidence, options.length()
        has_mat = bearings.mat_to_input is not None
        # Coordinates are read off an export without a size, so a size must not change their frame.
        self._read_in: Frame = options.frame or ("input" if bearings.poses_are_users and not has_mat else "standing")
        self.frame: Frame = options.frame or ("standing" if length and length.has_unit else self._read_in)
        self.is_input = self.frame == "input" and not length
        self._is_metric = length.has_unit if length else has_mat and self.frame == "standing"

        mesh = self._cropped(whole)
        self._stance = self._stood(self.frame, largest_body(mesh) if options.largest_body else mesh)
        self.solid = self._stance.mesh
        """The closed mesh, in full detail and in the model frame."""
        matrix = self._frame_matrix(self.frame, self._stance)
        self._matrix = np.diag([length.value / self._measured(matrix)] * 3 + [1]) @ matrix if length else matrix

    def target(self, name: Format) -> Target:
        unit = ("mm" if name == "stl" else "m") if self._is_metric else None
        matrix, up = np.diag([1 / METRES[unit or "m"]] * 3 + [1]) @ self._matrix, 2
        if name in TEXTURED_FORMATS and self.frame in ("standing", "upright"):
            matrix, up = Z_UP_TO_Y_UP @ matrix, 1
        return Target(matrix, unit, up if self.frame == "standing" else None)

    def summary(self) -> str:
        """One line for the log."""
        if self.frame == "input" and self._options.frame is None:
            return "Frame: that of your poses. --frame standing stands the mesh up, and --height also gives it a size."
        line = f"Frame: {self.frame}{', on a flat base' * self._stance.is_flat}."
        if self._is_metric:
            sides = np.ptp(self.solid.vertices.numpy() @ self.target("stl").matrix[:3, :3].T, axis=0)
            source = "" if self._options.length() else ", by the mat"
            return f"{line} Size: {' x '.join(f'{side:.1f}' for side in sides)} mm{source}."
        sized = self._bearings.poses_are_users or self._options.length()
        return line if sized else f"{line} Photos alone give no size: --height does."

    def refitted(self, simplified: Mesh) -> Mesh:
        """As tall as the solid, and on the same base, where that is promised."""
        promised = self.frame == "standing" or self._options.height is not None
        return refitted(simplified, self._stance, self._evidence.pixel_width) if promised else simplified

    def _stood(self, frame: Frame, mesh: Mesh) -> Stance:
        return stand(mesh, self._evidence) if frame == "standing" else Stance(mesh, np.array([0.0, 0, 1]), False)

    def _frame_matrix(self, frame: Frame, stance: Stance) -> np.ndarray:
        """Standing or upright, the footprint's long side lies along x."""
        if frame in ("input", "model"):
            return self._model_to_input if frame == "input" else np.eye(4)
        vertices, level = stance.mesh.vertices.numpy(), levelling(stance.up)
        angle = heading(stance.mesh, level) if frame == "standing" else _rectangle(vertices)
        matrix = compose_matrix(angles=[0, 0, -angle])
        matrix[:3, :3] = matrix[:3, :3] @ level * self._scale(frame)
        turned = vertices @ matrix[:3, :3].T
        heights = turned[:, 2]
        if frame == "standing":
            turned = turned[heights <= heights.min() + BASE * np.ptp(heights)]
            turned[:, 2] = heights.min()
        matrix[:3, 3] = -(turned.min(0) + turned.max(0)) / 2
        return matrix

    def _scale(self, frame: Frame) -> float:
        """The length of the model frame's unit in that frame."""
        scale, mat = decompose(self._model_to_input)[0], self._bearings.mat_to_input
        if frame == "standing" and mat is not None:
            return scale / decompose(mat)[0]
        return 1.0 if frame == "model" else scale

    def _measured(self, matrix: np.ndarray) -> float:
        """What the options give a length for, before they do."""
        if between := self._options.known_between:
            return math.dist(between[:3], between[3:]) * self._scale(self.frame) / self._scale(self._read_in)
        vertices = self.solid.vertices.numpy() @ matrix[:3, :3].T
        return oriented_bounds(vertices)[1].max() if self._options.height is None else np.ptp(vertices[:, 2])

    def _cropped(self, whole: Mesh) -> Mesh:
        """The part of a closed mesh inside the options' boxes, closed where it is cut."""
        mesh, options = whole, self._options
        if options.crop:
            model_to_box = self._frame_matrix(self._read_in, self._stood(self._read_in, whole))
            mesh = _crop(mesh, options.crop, model_to_box, f"the --crop box. In the {self._read_in} frame")
        if options.obb_center and options.obb_scale:
            model_to_box = np.linalg.inv(compose_matrix(angles=options.obb_rotation, translate=options.obb_center))
            box = tuple(sign * side / 2 for sign in (-1, 1) for side in options.obb_scale)
            mesh = _crop(mesh, box, model_to_box, "the oriented crop box. From its centre, along its axes,")
        return mesh


def _rectangle(vertices: np.ndarray) -> float:
    """The angle of the long side of the least rectangle around the footprint."""
    _, (width, depth), degrees = cv2.minAreaRect(vertices[:, :2].astype(np.float32))
    return math.radians(degrees + 90 * (width < depth))


def _crop(mesh: Mesh, box: tuple[float, ...], model_to_box: np.ndarray, where: str) -> Mesh:
    """`box` is three least coordinates and three greatest. `where` names it and its frame, if it is empty."""
    vertices = transform_points(mesh.vertices.numpy(), model_to_box)
    least, greatest = vertices.min(0), vertices.max(0)
    margin = (greatest - least).max()
    low, high = np.maximum(box[:3], least - margin), np.minimum(box[3:], greatest + margin)
    if (low < high).all():
        cutter = Manifold.cube(high - low).translate(low).transform(np.linalg.inv(model_to_box)[:3])
        if len((cut := from_solid(to_solid(mesh) ^ cutter)).faces):
            return cut
    span = " ".join(f"{value:.9g}" for value in (*least, *greatest))
    raise AdeleError(f"Nothing lies in {where} the mesh spans {span}.")
