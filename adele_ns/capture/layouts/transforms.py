"""The transforms.json family: nerfstudio, instant-ngp, Blender and Stanford-ORB."""

import math
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from adele_ns.capture.files import Finder, read_json, reading
from adele_ns.capture.lens import Lens, Size
from adele_ns.capture.shots import FLIP_YZ, Entry, Listing
from adele_ns.capture.split import HELD_OUT_SPLITS, apply_named_split
from adele_ns.errors import AdeleError

PERSPECTIVE_MODELS = ("OPENCV", "PINHOLE", "SIMPLE_PINHOLE", "SIMPLE_RADIAL", "RADIAL", "FULL_OPENCV")
FISHEYE_MODELS = ("OPENCV_FISHEYE", "SIMPLE_RADIAL_FISHEYE", "RADIAL_FISHEYE", "SIMPLE_FISHEYE", "FISHEYE")
METASHAPE_TRANSFORM = [[0, 0, 1, 0], [1, 0, 0, 0], [0, 1, 0, 0]]
"""The `applied_transform` that `ns-process-data metashape` writes, and no other converter of nerfstudio."""
METASHAPE_NOTE = "The lenses come from ns-process-data metashape, which swaps p1 and p2. They are swapped back."


def has_metashapes_tangentials(meta: dict[str, Any]) -> bool:
    """Metashape's p1 is OpenCV's p2 and vice versa, and nerfstudio's converter copies them into each frame by name."""
    converted = meta.get("applied_transform") == METASHAPE_TRANSFORM
    return converted and any(frame.get("p1") != frame.get("p2") for frame in meta["frames"])


def read_transforms(source: Path, finder: Finder) -> Listing:
    """The poses are taken as they are written, without undoing `applied_transform` and `applied_scale`."""
    meta = read_json(source)
    blender = source.name == "transforms_train.json"
    # Blender's splits reuse names, so they cannot share one folder of masks.
    entries = _entries(meta, finder, None if blender else finder.mask_folder())
    posed = [entry.photo for entry in entries]
    if blender:
        layout = "Blender"
        others = [path for name in HELD_OUT_SPLITS if (path := source.with_name(f"transforms_{name}.json")).exists()]
        for unused in others[1:]:
            with suppress(AdeleError), reading(unused):
                posed += [finder.image(frame["file_path"]) for frame in read_json(unused)["frames"]]
        for other in others[:1]:
            trained = {entry.photo for entry in entries} - {None}
            with reading(other):
                held_out = _entries(read_json(other), finder, None)
            entries += [replace(entry, held_out=True) for entry in held_out if entry.photo not in trained]
    else:
        layout = "instant-ngp" if "aabb_scale" in meta or "camera_angle_x" in meta else "nerfstudio"
        keys = {name: f"{name}_filenames" for name in ("train", *HELD_OUT_SPLITS)}
        lists = {name: set(map(finder.image, meta[key])) for name, key in keys.items() if meta.get(key)}
        entries = apply_named_split(entries, lists)
    cloud = finder.root / (meta.get("ply_file_path") or "").replace("\\", "/")
    depth_unit = meta.get("depth_unit_scale_factor") or meta.get("integer_depth_scale") or Listing.depth_unit
    return Listing(
        layout,
        source,
        entries,
        read_points=partial(_read_cloud, cloud) if cloud.is_file() else None,
        masks_are_silhouettes=blender and not any(frame.get("mask_path") for frame in meta["frames"]),
        depth_unit=float(depth_unit) * float(meta.get("applied_scale") or 1),
        notes=(METASHAPE_NOTE,) if has_metashapes_tangentials(meta) else (),
        also_posed=tuple(filter(None, posed)),
    )


def _entries(meta: dict[str, Any], finder: Finder, masks: Path | None) -> list[Entry]:
    entries, swapped = [], has_metashapes_tangentials(meta)
    for frame in meta["frames"]:
        photo = finder.image(frame["file_path"])
        if named := frame.get("mask_path"):
            mask: Path | None = finder.image(named) or finder.root / named
        else:
            mask = photo and finder.mask(photo, masks or photo.parent.parent / f"{photo.parent.name}_mask")
        pose = np.array(frame["transform_matrix"], dtype=float).reshape(-1, 4) * FLIP_YZ
        fields = {key: value for key, value in (*meta.items(), *frame.items()) if value is not None}
        if swapped:
            fields["p1"], fields["p2"] = fields.get("p2", 0), fields.get("p1", 0)
        depth = frame.get("depth_file_path") or frame.get("depth_path")
        depth = finder.image(depth) if depth else None
        entries.append(Entry(frame["file_path"], photo, pose, partial(_lens, fields), mask, depth=depth))
    return entries


def _lens(fields: dict[str, Any], photo_size: Size) -> Lens:
    model = fields.get("camera_model", "").strip().upper() or "OPENCV"
    if model not in PERSPECTIVE_MODELS + FISHEYE_MODELS:
        raise ValueError(f"the camera model {model} is not supported; use perspective or fisheye photos.")
    width, height = (round(float(fields.get(key, side))) for key, side in zip("wh", photo_size, strict=True))
    fx = _focal(fields, "x", width)
    if fx is None and (fx := _focal(fields, "y", height)) is None:
        raise ValueError("it gives no focal length (fl_x or camera_angle_x).")
    named = [fields.get(key, 0) for key in ("k1", "k2", "k3", "k4", "p1", "p2")]
    k1, k2, k3, k4, p1, p2 = map(float, fields.get("distortion_params", named))
    rational = model == "FULL_OPENCV"
    return Lens(
        (width, height),
        fx,
        float(fields.get("fl_y", fx)),
        float(fields.get("cx", width / 2)),
        float(fields.get("cy", height / 2)),
        radial=(k1, k2, k3) if rational else (k1, k2, k3, k4),
        divisor=(k4, float(fields.get("k5", 0)), float(fields.get("k6", 0))) if rational else (),
        tangential=(p1, p2),
        fisheye=model in FISHEYE_MODELS or bool(fields.get("is_fisheye")),
    )


def _focal(fields: dict[str, Any], axis: str, pixels: int) -> float | None:
    if f"fl_{axis}" in fields:
        return float(fields[f"fl_{axis}"])
    angle = float(fields.get(f"camera_angle_{axis}", 0)) or math.radians(float(fields.get(f"{axis}_fov", 0)))
    return pixels / 2 / math.tan(angle / 2) if angle else None


def _read_cloud(path: Path) -> np.ndarray:
    import trimesh  # slow to import, and seldom needed

    with reading(path):
        return np.asarray(getattr(trimesh.load(path, process=False), "vertices", np.empty((0, 3))))
