"""Reading meshes and point clouds."""

import codecs
import io
from pathlib import Path
from typing import cast

import numpy as np
import trimesh
from trimesh.visual import ColorVisuals

from adele_ns.capture.files import reading
from adele_ns.errors import AdeleError

FORMATS = (".ply", ".obj", ".stl", ".glb", ".off", ".xyz")


def read_surface(path: Path) -> trimesh.Trimesh | trimesh.PointCloud:
    """A file's triangles, with the vertices that its format or an atlas split joined again, or else its points."""
    if path.suffix.lower() not in FORMATS or not path.is_file():
        raise AdeleError(f"{path} is not a file of one of these kinds: {', '.join(FORMATS)}.")
    with reading(path):
        file = io.BytesIO(path.read_bytes().removeprefix(codecs.BOM_UTF8))  # or an OBJ loses its first vertex
        scene = trimesh.load_scene(file, path.suffix[1:].lower(), process=False, skip_materials=True)
        parts = [part for part in scene.dump() if isinstance(part, trimesh.Trimesh | trimesh.PointCloud)]
    if any(map(_is_cut_short, parts)):
        raise AdeleError(f"{path} is cut short: it holds less than its header states.")
    meshes = [part for part in parts if isinstance(part, trimesh.Trimesh) and len(part.faces)]
    points = np.vstack([np.empty((0, 3)), *(part.vertices for part in meshes or parts)])
    if not len(points) or not np.isfinite(points).all():
        raise AdeleError(f"{path} is empty, or has coordinates that are not finite.")
    if not meshes:
        return trimesh.PointCloud(points)
    mesh = cast(trimesh.Trimesh, trimesh.util.concatenate(meshes))
    if mesh.faces.min() < 0 or mesh.faces.max() >= len(points) or not mesh.area > 0:
        raise AdeleError(f"{path} has no area, or triangles whose vertices do not exist.")
    if not mesh.is_watertight:
        _, first, inverse = np.unique(points, axis=0, return_index=True, return_inverse=True)
        mesh.update_vertices(first, inverse.ravel())
    mesh.remove_unreferenced_vertices()
    return mesh


def read_mesh(path: Path) -> trimesh.Trimesh:
    surface = read_surface(path)
    if not isinstance(surface, trimesh.Trimesh):
        raise AdeleError(f"{path} holds points, but a triangle mesh is needed.")
    return surface


def _is_cut_short(part: trimesh.Trimesh | trimesh.PointCloud) -> bool:
    """trimesh accepts a text PLY that ends early."""
    held = {"vertex": len(part.vertices), "face": len(getattr(part, "faces", ()))}
    return any(held.get(name, np.inf) < stated["length"] for name, stated in part.metadata.get("_ply_raw", {}).items())


def vertex_colours(mesh: trimesh.Trimesh) -> np.ndarray | None:
    """[N, 3] in 0..1, if the mesh has them."""
    visual = mesh.visual
    return visual.vertex_colors[:, :3] / 255 if isinstance(visual, ColorVisuals) and visual.kind == "vertex" else None
