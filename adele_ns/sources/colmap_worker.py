"""COLMAP's incremental mapping on a folder that `colmap.py` prepared: job.npz in, result.json out.

It runs as a script, which keeps pycolmap's OpenMP, signal handlers, log and aborts out of the training process.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pycolmap


def main(folder: Path, thorough: bool) -> None:
    pycolmap.logging.logtostderr, pycolmap.logging.minloglevel = True, int(pycolmap.logging.ERROR)
    job, database = np.load(folder / "job.npz"), folder / "database.db"
    with pycolmap.Database.open(database) as opened, pycolmap.DatabaseTransaction(opened):
        for width, height, focal, known in job["lenses"]:
            lens = {"width": int(width), "height": int(height), "params": [focal, width / 2, height / 2, 0]}
            opened.write_camera(pycolmap.Camera(model="SIMPLE_RADIAL", has_prior_focal_length=bool(known), **lens))
        for photo, lens in enumerate(job["lens_of"].tolist()):
            opened.write_image(pycolmap.Image(name=str(photo), camera_id=lens + 1))
            opened.write_keypoints(photo + 1, job[f"pixels {photo}"])
        for first, second in job["pairs"].tolist():
            opened.write_matches(first + 1, second + 1, job[f"matches {first} {second}"].astype(np.uint32))
    (folder / "pairs.txt").write_text("".join(f"{first} {second}\n" for first, second in job["pairs"]))
    geometry = pycolmap.TwoViewGeometryOptions(detect_watermark=False)
    geometry.ransac.random_seed, geometry.ransac.max_num_trials = 0, 300  # the matches are sifted already
    pycolmap.verify_matches(database, folder / "pairs.txt", geometry)
    mapping = pycolmap.IncrementalPipelineOptions(
        random_seed=0,
        num_threads=1,  # sums in several threads would differ from run to run
        min_model_size=3,
        max_num_models=6,
        init_num_trials=30,
        extract_colors=False,
        structure_less_registration_fallback=thorough,  # which is slow to fail
        ba_local_max_num_iterations=10,
        ba_global_max_num_iterations=30,
        ba_global_frames_ratio=1.5,
        ba_global_points_ratio=1.5,
        ba_global_max_refinements=2,
        ba_local_max_refinements=1,
        ba_local_function_tolerance=1e-4,
        ba_global_function_tolerance=1e-5,
    )
    mapping.mapper.abs_pose_min_num_inliers, mapping.mapper.init_min_num_inliers = 15, 60
    models = pycolmap.incremental_mapping(database, folder, folder, mapping).values()
    if largest := max(models, key=lambda model: model.num_reg_images(), default=None):
        _adjust_robustly(largest)
    (folder / "result.json").write_text(json.dumps([_result(model) for model in models]))


def _adjust_robustly(model: pycolmap.Reconstruction) -> None:
    """Reflections slide over a glossy subject. By least squares, as in the mapper, they bend the lens to suit them."""
    options = pycolmap.BundleAdjustmentOptions(print_summary=False)
    options.ceres.loss_function_type, options.ceres.loss_function_scale = pycolmap.LossFunctionType.CAUCHY, 0.5
    options.ceres.solver_options.max_num_iterations, options.ceres.solver_options.num_threads = 25, 1
    pycolmap.bundle_adjustment(model, options)


def _result(model: pycolmap.Reconstruction) -> dict[str, Any]:
    images = {
        image.name: (image.cam_from_world().inverse().matrix().tolist(), model.camera(image.camera_id).params.tolist())
        for image in map(model.image, model.reg_image_ids())
    }
    points = [point for _, point in sorted(model.points3D.items()) if point.track.length() > 2 and point.error < 2]
    return {"images": images, "points": [point.xyz.tolist() for point in points]}


if __name__ == "__main__":
    main(Path(sys.argv[1]), "thorough" in sys.argv[2:])
