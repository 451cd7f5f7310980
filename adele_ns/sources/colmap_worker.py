"""Structure from motion on a folder that `colmap.py` prepared: job.json in, result.json out.

It runs as a script, which keeps pycolmap's OpenMP, signal handlers, log and aborts out of the training process.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pycolmap
from scipy.cluster.vq import vq

PAIRS, FEWEST_PARTNERS, NEIGHBOURS = 600, 8, 3
"""Each photo is matched with the next few by name, and with those that look most alike: about PAIRS in all."""
WORDS = 64


def main(folder: Path) -> None:
    job, database, images = json.loads((folder / "job.json").read_text()), folder / "database.db", folder / "images"
    pycolmap.logging.logtostderr, pycolmap.logging.minloglevel = True, int(pycolmap.logging.ERROR)
    pycolmap.Database.open(database).close()
    # Importing first numbers the photos in a fixed order, which the threads that extract features would not.
    for camera in job["cameras"]:
        reader = pycolmap.ImageReaderOptions(camera_model="SIMPLE_RADIAL", camera_params=camera["guess"])
        pycolmap.import_images(database, images, pycolmap.CameraMode.SINGLE, camera["names"], reader)

    print("  Detecting features", flush=True)
    extraction = pycolmap.FeatureExtractionOptions(sift={"max_num_features": job["features"]})
    reader = pycolmap.ImageReaderOptions(mask_path=folder / "masks")
    pycolmap.extract_features(database, images, reader_options=reader, extraction_options=extraction)

    pairs = _pairs(database)
    print(f"  Matching {len(pairs)} pairs of photos", flush=True)
    (folder / "pairs.txt").write_text("".join(f"{first} {second}\n" for first, second in pairs))
    pycolmap.match_image_pairs(
        database,
        pairing_options=pycolmap.ImportedPairingOptions(match_list_path=folder / "pairs.txt"),
        verification_options=pycolmap.TwoViewGeometryOptions(ransac={"random_seed": 0}),
    )

    print("  Placing the cameras", flush=True)
    mapping = pycolmap.IncrementalPipelineOptions(
        random_seed=0,
        num_threads=1,  # sums in several threads would differ from run to run
        min_model_size=3,
        max_num_models=5,
        extract_colors=False,
        ba_global_frames_ratio=1.4,
        ba_global_points_ratio=1.4,
        ba_global_max_refinements=2,
    )
    models = pycolmap.incremental_mapping(database, images, folder, mapping).values()
    largest = max(models, key=lambda model: model.num_reg_images(), default=pycolmap.Reconstruction())
    (folder / "result.json").write_text(json.dumps(_result(largest)))


def _pairs(database: Path) -> list[tuple[str, str]]:
    with pycolmap.Database.open(database) as opened:
        images = sorted(opened.read_all_images(), key=lambda image: image.name)
        descriptors = [np.array(opened.read_descriptors(image.image_id).data).reshape(-1, 128) for image in images]
    return [(images[first].name, images[second].name) for first, second in likely_pairs(descriptors)]


def likely_pairs(descriptors: list[np.ndarray]) -> list[tuple[int, int]]:
    """Compares photos by VLAD: how their descriptors [N, 128] lie around a few that are drawn at random."""
    count, pool = len(descriptors), np.concatenate(descriptors)
    if not len(pool):
        return []
    words = np.random.default_rng(0).choice(pool, WORDS).astype(np.float32)
    sums = np.zeros((count, *words.shape), np.float32)
    for total, own in zip(sums, descriptors, strict=True):
        nearest = vq(own.astype(np.float32), words)[0]
        np.add.at(total, nearest, own - words[nearest])
    sums /= np.linalg.norm(sums, axis=2, keepdims=True) + 1e-9
    # The words are no centres of their cells, so all photos share an offset.
    signatures = (sums - sums.mean(0)).reshape(count, -1)
    signatures /= np.linalg.norm(signatures, axis=1, keepdims=True) + 1e-9
    ranks = (-signatures @ signatures.T).argsort(1).argsort(1)
    apart = np.abs(np.arange(count) - np.arange(count)[:, None])
    chosen = (ranks <= max(FEWEST_PARTNERS, PAIRS // count)) | (apart <= NEIGHBOURS)
    return [(int(first), int(second)) for first, second in np.argwhere(np.triu(chosen | chosen.T, 1))]


def _result(model: pycolmap.Reconstruction) -> dict[str, Any]:
    images = {
        image.name: (image.cam_from_world().inverse().matrix().tolist(), model.camera(image.camera_id).params.tolist())
        for image in map(model.image, model.reg_image_ids())
    }
    points = [point for _, point in sorted(model.points3D.items()) if point.track.length() > 2 and point.error < 2]
    return {"images": images, "points": [point.xyz.tolist() for point in points]}


if __name__ == "__main__":
    main(Path(sys.argv[1]))
