"""The Chamfer distances of DTU, BlendedMVS and Stanford-ORB, each as its public evaluation defines it."""

import re
from pathlib import Path

import numpy as np
import trimesh
from scipy.io import loadmat

from adele_ns.capture.files import reading
from adele_ns.errors import AdeleError
from adele_ns.evaluation.clouds import cloud_distances, lattice_points, thinned
from adele_ns.evaluation.comparison import Comparison, Side
from adele_ns.evaluation.surface import read_mesh, read_surface
from adele_ns.evaluation.visibility import seen
from adele_ns.geometry.cameras import Pinholes
from adele_ns.geometry.tracer import Tracer

SPACING, CUT_OFF, MARGIN = 0.2, 20.0, 60.0
"""DTU's, in mm. The BlendedMVS evaluation borrows the first two."""
ORB_SAMPLES = 30_000


def dtu(mesh: trimesh.Trimesh, truth_path: Path, cameras: Pinholes) -> Comparison:
    """`truth_path` is Points/stl/stlNNN_total.ply in the official layout, which has ObsMask/ beside Points/."""
    name = re.fullmatch(r"stl(\d+)_total\.ply", truth_path.name)
    if name is None:
        raise AdeleError(f"For DTU, --truth is a scan's Points/stl/stlNNN_total.ply, not {truth_path}.")
    folder = truth_path.absolute().parent.parent.with_name("ObsMask")
    with reading(path := folder / f"ObsMask{int(name[1])}_10.mat"):
        contents = loadmat(path)
        observed, (lower, upper), cell = contents["ObsMask"], contents["BB"].astype(float), contents["Res"].item()
    with reading(path := folder / f"Plane{int(name[1])}.mat"):
        plane = loadmat(path)["P"].reshape(4)
    truth = read_surface(truth_path)

    faces = mesh.faces[seen(mesh.triangles_center, Tracer(mesh), cameras)]
    points = thinned(lattice_points(mesh.vertices, faces, SPACING), SPACING)
    points = points[((points >= lower - MARGIN) & (points < upper + 2 * MARGIN)).all(-1)]
    cells = np.round((points - lower) / cell).astype(int)
    counts = ((cells >= 0) & (cells < observed.shape)).all(-1)
    counts[counts] = observed[tuple(cells[counts].T)]
    above = truth.vertices[truth.vertices @ plane[:3] + plane[3] > 0]
    return Comparison(
        Side(mesh, points[counts], cloud_distances(points[counts], truth.vertices, CUT_OFF)),
        Side(truth, above, cloud_distances(above, points, CUT_OFF)),
        "mm",
        threshold=1.0,
    )


def blended_mvs(mesh: trimesh.Trimesh, truth_path: Path) -> Comparison:
    """`truth_path` is gt_pts.ply. It is in the unit sphere's frame, which cameras.npz beside it gives."""
    with reading(path := truth_path.with_name("cameras.npz")), np.load(path) as matrices:
        to_sphere = np.linalg.inv(matrices["scale_mat_0"].astype(float))
    mesh, truth = mesh.copy().apply_transform(to_sphere), read_surface(truth_path)
    points = lattice_points(mesh.vertices, mesh.faces, SPACING)  # at this scale, little but the vertices
    return Comparison(
        Side(mesh, points, 1000 * cloud_distances(points, truth.vertices, CUT_OFF / 1000)),
        Side(truth, truth.vertices, 1000 * cloud_distances(truth.vertices, points, CUT_OFF / 1000)),
        "thousandths of the scene's radius",
        threshold=2.0,
        turn=to_sphere[:3, :3],
    )


def stanford_orb(mesh: trimesh.Trimesh, truth_path: Path, cameras: Pinholes) -> Comparison:
    """Mean squared distances between samples of the mesh and the scan's vertices, where a training view sees them."""
    truth = read_mesh(truth_path)
    points = trimesh.sample.sample_surface(mesh, ORB_SAMPLES, seed=0)[0]
    points = points[seen(points, Tracer(mesh), cameras, least=1)]
    true_points = truth.vertices[seen(truth.vertices, Tracer(truth), cameras, least=1)]
    return Comparison(
        Side(mesh, points, cloud_distances(points, true_points)),
        Side(truth, true_points, cloud_distances(true_points, points)),
        "mesh units",
        threshold=0.01 * float(truth.scale),
        power=2,
    )
