"""COLMAP's sparse models, in text or binary."""

import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.polynomial import Polynomial
from scipy.spatial.transform import Rotation

from adele_ns.capture.files import Finder, read_lines, reading
from adele_ns.capture.lens import Lens, Size
from adele_ns.capture.shots import Entry, Listing
from adele_ns.capture.split import HELD_OUT_SPLITS, apply_named_split
from adele_ns.errors import AdeleError

USUAL_MODEL_FILES, OTHER_MODEL_FILES = (
    tuple(f"{folder}/images.{suffix}" for folder in folders for suffix in ("bin", "txt"))
    for folders in (("sparse/0", "sparse", "colmap/sparse/0"), ("sparse/*", "colmap/sparse", "colmap/sparse/*"))
)
CAMERA_MODELS = (
    *("SIMPLE_PINHOLE", "PINHOLE", "SIMPLE_RADIAL", "RADIAL", "OPENCV", "OPENCV_FISHEYE", "FULL_OPENCV", "FOV"),
    *("SIMPLE_RADIAL_FISHEYE", "RADIAL_FISHEYE", "THIN_PRISM_FISHEYE", "RAD_TAN_THIN_PRISM_FISHEYE"),
    *("SIMPLE_DIVISION", "DIVISION", "SIMPLE_FISHEYE", "FISHEYE", "EUCM", "EQUIRECTANGULAR"),
)
"""By their numbers in cameras.bin."""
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
    "SIMPLE_DIVISION": "f cx cy k",
    "DIVISION": "fx fy cx cy k",
    "SIMPLE_FISHEYE": "f cx cy",
    "FISHEYE": "fx fy cx cy",
}


def _models(root: Path) -> dict[str, Path]:
    """Each model's images.bin or images.txt, by its folder."""
    models: dict[str, Path] = {}
    for path in (path for pattern in USUAL_MODEL_FILES + OTHER_MODEL_FILES for path in sorted(root.glob(pattern))):
        models.setdefault(path.parent.relative_to(root).as_posix(), path)
    return models


def _photo_count(model: Path) -> int:
    with reading(model), model.open("rb") as file:
        return _take(file, "Q")[0] if model.suffix == ".bin" else sum(1 for _ in _read_images(model))


def largest_model(root: Path) -> Path:
    """COLMAP makes a model for each group of photos that it cannot join to the others, in no order of size."""
    return max(_models(root).values(), key=_photo_count)


def named_model(root: Path, choice: str) -> Path | None:
    """The model in the folder that the colmap-model option names, if it names one."""
    if choice in ("largest", "first"):
        return None
    models, name = _models(root), choice.replace("\\", "/")
    for folder in (root / name, root / "sparse" / name, root / "colmap/sparse" / name, Path(name)):
        for model in models.values():
            if model.parent.resolve() == folder.resolve():
                return model
    raise AdeleError(f"{root} has no COLMAP model '{choice}'. It has {', '.join(models) or 'none'}.")


def other_models_note(listing: Listing, root: Path) -> list[str]:
    """Also for poses that were converted from one of several models: `ns-process-data` takes the first."""
    if len(models := _models(root)) < 2:
        return []
    sizes = []
    for folder, model in models.items():
        with suppress(AdeleError):  # it is not the one in use
            sizes.append(f"{folder} has {_photo_count(model)} photos{' and is used' * (model == listing.source)}")
    return [f"COLMAP made {len(models)} models: {'; '.join(sizes)}. The colmap-model option chooses one."]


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
    posed = tuple(entry.photo for entry in entries if entry.photo)
    return Listing("COLMAP", source, apply_named_split(entries, lists), read_points, also_posed=posed)


def _read_lenses(path: Path) -> dict[int, Lens]:
    with reading(path):
        rows = _camera_records(path) if path.suffix == ".bin" else (line.split() for line in _rows(path))
        return {int(row[0]): _lens(row[1], (int(row[2]), int(row[3])), list(map(float, row[4:]))) for row in rows}


def _camera_records(path: Path) -> Iterator[list[Any]]:
    for file in _records(path):
        camera, number, width, height = _take(file, "IiQQ")
        model = camera_model_name(number)
        yield [camera, model, width, height, *_take(file, f"{len(_parameters(model))}d")]


def camera_model_name(number: int) -> str:
    return CAMERA_MODELS[number] if 0 <= number < len(CAMERA_MODELS) else f"number {number}"


def _parameters(model: str) -> list[str]:
    if model == "EQUIRECTANGULAR":
        raise ValueError(f"the camera model {model} is not supported; use perspective or fisheye photos.")
    if model not in PARAMETERS:
        raise ValueError(f"the camera model {model} is not supported; run COLMAP's image_undistorter first.")
    return PARAMETERS[model].split()


def _lens(model: str, size: Size, values: list[float]) -> Lens:
    names = _parameters(model)
    if len(values) != len(names):
        raise ValueError(f"a {model} camera has {len(names)} parameters, not {len(values)}.")

    def group(letter: str) -> tuple[float, ...]:
        return tuple(value for name, value in zip(names, values, strict=True) if name[0] == letter)

    focals, (cx, cy), (p1, p2), (s1, s2) = group("f"), group("c"), group("p") or (0, 0), group("s") or (0, 0)
    radial, divisor = _division_as_ratio(*group("k")) if model.endswith("DIVISION") else (group("k"), group("d"))
    fisheye = model.endswith("FISHEYE")
    return Lens(size, focals[0], focals[-1], cx, cy, radial, divisor, (p1, p2), (s1, s2), fisheye=fisheye)


def _division_as_ratio(k: float) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """The division model's gain solves g = 1 / (1 - k r^2 g). That continued fraction is a ratio of polynomials."""
    above = below = Polynomial([1.0])
    for _ in range(16):
        above, below = below, below - Polynomial([0, k]) * above
    return tuple(above.coef[1:].tolist()), tuple(below.coef[1:].tolist())


def _read_images(path: Path) -> Iterator[tuple[str, int, np.ndarray, np.ndarray]]:
    """Each photo's name, camera, and quaternion and translation from the world to the camera."""
    if path.suffix == ".bin":
        for file in _records(path):
            _, *pose, camera = _take(file, "I7dI")
            name = b"".join(iter(lambda file=file: _take(file, "c")[0], b"\0")).decode(errors="surrogateescape")  # type: ignore[misc]
            file.seek(24 * _take(file, "Q")[0], 1)
            yield name, camera, np.array(pose[:4]), np.array(pose[4:])
        return
    # The row of 2D points after each photo ends in a number.
    for line in _rows(path):
        if not re.fullmatch(r"[-+.\de]+", line.rsplit(maxsplit=1)[-1]):
            _, *numbers, camera, name = line.split(maxsplit=9)
            values = np.array(numbers, dtype=float).reshape(7)
            yield name, int(camera), values[:4], values[4:]


def _read_points(path: Path) -> np.ndarray:
    with reading(path):
        rows: list[Any] = []
        if path.suffix == ".bin":
            for file in _records(path):
                *point, track_length = _take(file, "8x3d11xQ")
                file.seek(8 * track_length, 1)
                rows.append(point)
        else:
            rows = [line.split(maxsplit=4)[1:4] for line in _rows(path)]
        return np.array(rows, dtype=float).reshape(-1, 3)


def _records(path: Path) -> Iterator[BinaryIO]:
    """The file, once for each record that it announces."""
    with path.open("rb") as file:
        for _ in range(_take(file, "Q")[0]):
            yield file
        if file.tell() > path.stat().st_size:
            raise EOFError("it is cut short.")


def _take(file: BinaryIO, layout: str) -> tuple[Any, ...]:
    size = struct.calcsize(f"<{layout}")
    if len(content := file.read(size)) < size:
        raise EOFError("it is cut short.")
    return struct.unpack(f"<{layout}", content)


def _rows(path: Path) -> list[str]:
    return [line for line in read_lines(path) if line and not line.startswith("#")]
