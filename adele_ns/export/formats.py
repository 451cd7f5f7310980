"""The file formats."""

from pathlib import Path

import numpy as np
import trimesh
from PIL import Image

from adele_ns.export.glb import write_glb
from adele_ns.export.ownership import BLANK_SEAL, sealed
from adele_ns.export.painted import Painted

PLY_HEADER = """ply
format binary_little_endian 1.0
comment {}
element vertex {}
property double x
property double y
property double z
property float nx
property float ny
property float nz
property uchar red
property uchar green
property uchar blue
element face {}
property list uchar int vertex_indices
end_header
"""
MATERIAL = """newmtl surface
Kd 1 1 1
Ks 0 0 0
illum 1
map_Kd mesh_colour.png
norm mesh_normal.png
map_Bump mesh_normal.png
"""
"""`norm` names a normal map in MTL's physically based extension; Blender looks for it under `map_Bump`."""


def write_ply(mesh: Painted, path: Path) -> None:
    """Positions are doubles, which trimesh cannot write: surveyed frames lie millions of units from their origin."""
    vertices = np.empty(len(mesh.vertices), "(3,)<f8, (3,)<f4, (3,)u1")
    vertices["f0"], vertices["f1"], vertices["f2"] = mesh.vertices, mesh.normals, mesh.looks
    faces = np.empty(len(mesh.faces), "u1, (3,)<i4")
    faces["f0"], faces["f1"] = 3, mesh.faces
    header = PLY_HEADER.format(BLANK_SEAL, len(vertices), len(faces)).encode()
    path.write_bytes(sealed(header + vertices.tobytes() + faces.tobytes()))


def write_stl(mesh: Painted, path: Path) -> None:
    trimesh.Trimesh(mesh.vertices, mesh.faces, process=False).export(path)


def write_obj(mesh: Painted, path: Path) -> None:
    """Positions and texture coordinates are indexed apart, unlike trimesh's, so that seams do not cut the mesh."""
    assert not isinstance(mesh.looks, np.ndarray)
    atlas = mesh.looks.atlas
    Image.fromarray(mesh.looks.colour).save(path.with_name("mesh_colour.png"))
    Image.fromarray(mesh.looks.normal).save(path.with_name("mesh_normal.png"))
    path.with_name("mesh.mtl").write_text(MATERIAL)
    with path.open("w") as file:
        file.write("mtllib mesh.mtl\nusemtl surface\n")
        np.savetxt(file, mesh.vertices, "v %.15g %.15g %.15g")
        np.savetxt(file, atlas.uvs, "vt %.7f %.7f")
        np.savetxt(file, mesh.normals, "vn %.6f %.6f %.6f")
        np.savetxt(file, np.stack([mesh.faces, atlas.faces, mesh.faces], -1).reshape(-1, 9) + 1, "f" + " %d/%d/%d" * 3)


WRITERS = {"ply": write_ply, "glb": write_glb, "obj": write_obj, "stl": write_stl}
