"""COLMAP's sparse models, in text or binary."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from nerfstudio.data.utils import colmap_parsing_utils as host
from scipy.spatial.transform import Rotation

from adele_ns.capture.files import Finder, read_lines, reading
from adele_ns.capture.lens import Lens, Size
from adele_ns.capture.shots import Entry, Listing
from adele_ns.capture.split import HELD_OUT_SPLITS, apply_named_split

PARAMETERS = {
    "SIMPLE_PINHOLE": "f cx cy",
    "PINHOLE": "fx fy cx cy",
    "SIMPLE_RADIAL": "f cx cy k1",
    "RADIAL": "f cx cy k1 k2",
    "OPENCV": "fx fy cx cy k1 k2 p1 p2",
    "FULL_OPENCV": "fx fy cx cy k1 k2 p1 p2 k3 d1 d2 d3",
    "SIMPLE_RADIAL_FISHEYE": "f cx cy k1",
    "RADIAL_FISHEYE": "f cx cy k1 k2",
    "OPENCV_FISHEYE": "fx fy cx cy k1 k2 k3 k4",
    "THIN_PRISM_FISHEYE": "fx fy cx cy k1 k2 p1 p2 k3 k4 s1 s2",
}


def read_colmap(source: Path, finder: Finder) -> Listing:
    """`source` is the model's images.bin or images.txt."""
    lenses = _read_lenses(source.with_stem("cameras"))
    photos, masks = finder.photo_folder(), finder.mask_folder()
    entries = []
    for name, camera, quaternion, translation in sorted(_read_images(source), key=lambda image: image[0]):
        if camera not in lenses:
            raise ValueError(f"{name} uses camera {camera}, which cameras{source.suffix} does not list.")
        rotation = Rotation.from_quat(np.roll(quaternion, -1)).as_matrix().T
        photo = finder.image(name, photos) or finder.image(name)
        mask = photo and finder.mask(photo, masks, Path(name.replace("\\", "/")).parent)
        entries.append(Entry(name, photo, np.column_stack([rotation, -rotation @ translation]), lenses[camera], mask))
    lists = {}
    for split in ("train", *HELD_OUT_SPLITS):
        if (path := finder.root / f"{split}_list.txt").exists():
            with reading(path):
                lists[split] = {finder.image(name, photos) for name in read_lines(path) if name}
    points = source.with_stem("points3D")
    read_points = partial(_read_points, points) if points.exists() else None
    return Listing("COLMAP", source, apply_named_split(entries, lists), read_points)


def _read_lenses(path: Path) -> dict[int, Lens]:
    with reading(path):
        if path.suffix == ".bin":
            rows = [(c.id, c.model, c.width, c.height, *c.params) for c in host.read_cameras_binary(path).values()]
        else:
            rows = [tuple(line.split()) for line in _rows(path)]
        return {int(row[0]): _lens(row[1], (int(row[2]), int(row[3])), list(map(float, row[4:]))) for row in rows}


def _lens(model: str, size: Size, values: list[float]) -> Lens:
    if model not in PARAMETERS:
        raise ValueError(f"the camera model {model} is not supported; run COLMAP's image_undistorter first.")
    names = PARAMETERS[model].split()
    if len(values) != len(names):
        raise ValueError(f"a {model} camera has {len(names)} parameters, not {len(values)}.")

    def group(letter: str) -> tuple[float, ...]:
        return tuple(value for name, value in zip(names, values, strict=True) if name[0] == letter)

    focals, (cx, cy), (p1, p2), (s1, s2) = group("f"), group("c"), group("p") or (0, 0), group("s") or (0, 0)
    fisheye = model.endswith("FISHEYE")
    return Lens(size, focals[0], focals[-1], cx, cy, group("k"), group("d"), (p1, p2), (s1, s2), fisheye=fisheye)


def _read_images(path: Path) -> Iterator[tuple[str, int, np.ndarray, np.ndarray]]:
    """Each photo's name, camera, and quaternion and translation from the world to the camera."""
    if path.suffix == ".bin":
        yield from ((i.name, i.camera_id, i.qvec, i.tvec) for i in host.read_images_binary(path).values())
        return
    # The host's text reader cuts names at a space. The row of 2D points after each photo ends in a number.
    for line in _rows(path):
        if not re.fullmatch(r"[-+.\de]+", line.rsplit(maxsplit=1)[-1]):
            _, *numbers, camera, name = line.split(maxsplit=9)
            pose = np.array(numbers, dtype=float).reshape(7)
            yield name, int(camera), pose[:4], pose[4:]


def _read_points(path: Path) -> np.ndarray:
    with reading(path):
        if path.suffix == ".bin":
            rows = [point.xyz for point in host.read_points3D_binary(path).values()]
        else:
            rows = [line.split(maxsplit=4)[1:4] for line in _rows(path)]
        return np.array(rows, dtype=float).reshape(-1, 3)


def _rows(path: Path) -> list[str]:
    return [line for line in read_lines(path) if line and not line.startswith("#")]
