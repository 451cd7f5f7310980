"""Where the mesh stands in the files: frames, the crop box and the scale. Matrices are [4, 4] similarities."""

import math

import cv2
import numpy as np
import torch
from manifold3d import Manifold, Mesh64
from trimesh import transform_points
from trimesh.bounds import oriented_bounds
from trimesh.transformations import compose_matrix

from adele_ns.errors import AdeleError
from adele_ns.export.options import ExportOptions, Frame
from adele_ns.geometry.mesh import Mesh

Z_UP_TO_Y_UP = np.array([[1.0, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0], [0, 0, 0, 1]])


def frame_matrix(frame: Frame, model_to_input: np.ndarray, mesh: Mesh) -> np.ndarray:
    """From the model frame, whose z is up, to the named one. Upright, the footprint's long side lies along x."""
    if frame != "upright":
        return model_to_input if frame == "input" else np.eye(4)
    vertices = mesh.vertices.numpy()
    _, (width, depth), degrees = cv2.minAreaRect(vertices[:, :2].astype(np.float32))
    angle = math.radians(degrees + 90 * (width < depth))
    turn = np.array([[math.cos(angle), math.sin(angle), 0], [-math.sin(angle), math.cos(angle), 0], [0, 0, 1]])
    matrix = np.eye(4)
    matrix[:3, :3] = turn * np.cbrt(np.linalg.det(model_to_input[:3, :3]))
    turned = vertices @ matrix[:3, :3].T
    matrix[:3, 3] = -(turned.min(0) + turned.max(0)) / 2
    return matrix


def output_matrix(options: ExportOptions, model_to_input: np.ndarray, mesh: Mesh) -> np.ndarray:
    """From the model frame to the files', scaled about their origin to the known length."""
    matrix = frame_matrix(options.frame, model_to_input, mesh)
    if options.known_length is None:
        return matrix
    if options.known_between is None:
        measured = oriented_bounds(mesh.vertices.numpy() @ matrix[:3, :3].T)[1].max()
    else:
        measured = math.dist(options.known_between[:3], options.known_between[3:])
    return np.diag([options.known_length / measured] * 3 + [1]) @ matrix


def cropped(options: ExportOptions, model_to_input: np.ndarray, whole: Mesh) -> Mesh:
    """The part of a closed mesh inside the options' boxes, closed where it is cut."""
    mesh = whole
    if options.crop:
        model_to_box = frame_matrix(options.frame, model_to_input, whole)
        mesh = _crop(mesh, options.crop, model_to_box, "the --crop box. In this frame")
    if options.obb_center and options.obb_scale:
        model_to_box = np.linalg.inv(compose_matrix(angles=options.obb_rotation, translate=options.obb_center))
        box = tuple(sign * side / 2 for sign in (-1, 1) for side in options.obb_scale)
        mesh = _crop(mesh, box, model_to_box, "the oriented crop box. From its centre, along its axes,")
    return mesh


def _crop(mesh: Mesh, box: tuple[float, ...], model_to_box: np.ndarray, where: str) -> Mesh:
    """`box` is three least coordinates and three greatest. `where` names it and its frame, if it is empty."""
    vertices = transform_points(mesh.vertices.numpy(), model_to_box)
    least, greatest = vertices.min(0), vertices.max(0)
    margin = (greatest - least).max()
    low, high = np.maximum(box[:3], least - margin), np.minimum(box[3:], greatest + margin)
    if (low < high).all():
        cutter = Manifold.cube(high - low).translate(low).transform(np.linalg.inv(model_to_box)[:3])
        solid = Manifold(Mesh64(mesh.vertices.double().numpy(), mesh.faces.numpy().astype(np.uint64)))
        cut = (solid ^ cutter).to_mesh64()
        if len(cut.tri_verts):
            return Mesh(torch.tensor(cut.vert_properties).float(), torch.tensor(cut.tri_verts.astype(np.int64)))
    span = " ".join(f"{value:.9g}" for value in (*least, *greatest))
    raise AdeleError(f"Nothing lies in {where} the mesh spans {span}.")
