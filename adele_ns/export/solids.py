"""Closed meshes to and from Manifold, which cuts them and closes the cuts."""

import numpy as np
import torch
from manifold3d import Manifold, Mesh64

from adele_ns.geometry.mesh import Mesh


def to_solid(mesh: Mesh) -> Manifold:
    return Manifold(Mesh64(mesh.vertices.double().numpy(), mesh.faces.numpy().astype(np.uint64)))


def from_solid(solid: Manifold) -> Mesh:
    mesh = solid.to_mesh64()
    return Mesh(torch.tensor(mesh.vert_properties).float(), torch.tensor(mesh.tri_verts.astype(np.int64)))
