"""The F-score of Tanks and Temples: align by the cameras, refine by ICP, crop, and count near points."""

from pathlib import Path

import numpy as np
import open3d as o3d
import trimesh

from adele_ns.capture.files import reading
from adele_ns.errors import AdeleError
from adele_ns.evaluation.clouds import cloud_distances, lattice_points
from adele_ns.evaluation.comparison import Comparison, Side
from adele_ns.evaluation.surface import read_surface

THRESHOLDS = {
    "Barn": 0.01,
    "Caterpillar": 0.005,
    "Church": 0.025,
    "Courthouse": 0.025,
    "Ignatius": 0.003,
    "Meetingroom": 0.01,
    "Truck": 0.005,
}
"""In metres."""
REFINEMENTS = ((1.0, 80), (0.5, 20), (0.0, 2))
"""Each round of ICP: the voxel that thins both clouds and the longest match, in thresholds."""
MOST_MATCHED = 4e6

registration = o3d.pipelines.registration


def tanks_and_temples(mesh: trimesh.Trimesh, truth_path: Path, eyes: np.ndarray) -> Comparison:
    """`truth_path` is the scan, such as Barn.ply, among the scene's other official files.

    `eyes` [V, 3] are the centres of all the cameras, in the mesh's frame and in the order of the photos' names.
    """
    if truth_path.stem not in THRESHOLDS:
        raise AdeleError(f"For Tanks and Temples, --truth is named after its scene: {', '.join(THRESHOLDS)}.")
    threshold, transform = THRESHOLDS[truth_path.stem], _align_cameras(eyes, truth_path)
    with reading(path := truth_path.with_suffix(".json")):
        volume = o3d.visualization.read_selection_polygon_volume(str(path))
    truth = volume.crop_point_cloud(_cloud(read_surface(truth_path).vertices))
    if truth.is_empty():
        raise AdeleError(f"{path} holds no crop volume around the scan.")

    near = _near(trimesh.transform_points(mesh.vertices, transform)[mesh.faces], volume, REFINEMENTS[0][1] * threshold)
    samples = lattice_points(mesh.vertices, mesh.faces[near], threshold / 2 / float(np.linalg.norm(transform[:3, 0])))
    for voxel, longest in REFINEMENTS:
        source = volume.crop_point_cloud(_cloud(samples).transform(transform))
        step = registration.registration_icp(
            *(_thinned(cloud, voxel * threshold) for cloud in (source, truth)),
            longest * threshold,
            estimation_method=registration.TransformationEstimationPointToPoint(with_scaling=True),
            criteria=registration.ICPConvergenceCriteria(max_iteration=20),
        )
        transform = step.transformation @ transform

    source = volume.crop_point_cloud(_cloud(samples).transform(transform))
    points, true_points = (np.array(_thinned(cloud, threshold / 2).points) for cloud in (source, truth))
    return Comparison(
        Side(mesh.copy().apply_transform(transform), points, cloud_distances(points, true_points)),
        Side(trimesh.PointCloud(true_points), true_points, cloud_distances(true_points, points)),
        "m",
        threshold,
        turn=transform[:3, :3],
    )


def _align_cameras(eyes: np.ndarray, truth_path: Path) -> np.ndarray:
    """[4, 4] the similarity that best takes the cameras to the reference ones, in the scan's frame."""
    with reading(path := truth_path.with_name(f"{truth_path.stem}_trans.txt")):
        to_scan = np.loadtxt(path).reshape(4, 4)
    with reading(path := truth_path.with_name(f"{truth_path.stem}_COLMAP_SfM.log")):
        entries = np.array(path.read_text().split(), float).reshape(-1, 3 + 16)  # three integers, then a pose
    reference = trimesh.transform_points(entries[:, 3:].reshape(-1, 4, 4)[:, :3, 3], to_scan)
    if len(reference) != len(eyes):
        raise AdeleError(f"{path} has {len(reference)} cameras, but the capture has {len(eyes)}.")
    o3d.utility.random.seed(0)
    fit = registration.registration_ransac_based_on_correspondence(
        _cloud(eyes),
        _cloud(reference),
        o3d.utility.Vector2iVector(np.arange(len(eyes), dtype=np.int32).repeat(2).reshape(-1, 2)),
        max_correspondence_distance=0.2,
        estimation_method=registration.TransformationEstimationPointToPoint(with_scaling=True),
        ransac_n=6,
    )
    misses = np.linalg.norm(trimesh.transform_points(eyes, fit.transformation) - reference, axis=-1)
    if not np.median(misses) < 0.2:
        raise AdeleError(f"The capture's cameras, in the order of their photos' names, do not match {path}.")
    return fit.transformation


def _near(triangles: np.ndarray, volume: o3d.visualization.SelectionPolygonVolume, reach: float) -> np.ndarray:
    """[F] which triangles [F, 3, 3] come within `reach` of the crop volume's bounding box: only those need samples."""
    polygon, axis = np.array(volume.bounding_polygon), "xyz".index(volume.orthogonal_axis.lower())
    lower, upper = polygon.min(0), polygon.max(0)
    lower[axis], upper[axis] = volume.axis_min, volume.axis_max
    return ((triangles.max(1) > lower - reach) & (triangles.min(1) < upper + reach)).all(-1)


def _cloud(points: np.ndarray) -> o3d.geometry.PointCloud:
    return o3d.geometry.PointCloud(o3d.utility.Vector3dVector(np.array(points, float)))


def _thinned(cloud: o3d.geometry.PointCloud, voxel: float) -> o3d.geometry.PointCloud:
    if voxel:
        return cloud.voxel_down_sample(voxel)
    return cloud.uniform_down_sample(max(1, round(len(cloud.points) / MOST_MATCHED)))
