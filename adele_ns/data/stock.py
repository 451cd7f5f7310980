"""Captures read by one of nerfstudio's own dataparsers, when the user names one."""

from __future__ import annotations

import traceback
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from nerfstudio.cameras.cameras import CameraType
from nerfstudio.data.dataparsers.base_dataparser import DataParser, DataParserConfig, DataparserOutputs
from nerfstudio.data.dataparsers.colmap_dataparser import ColmapDataParserConfig
from nerfstudio.data.dataparsers.nerfstudio_dataparser import NerfstudioDataParserConfig
from nerfstudio.data.dataparsers.sdfstudio_dataparser import SDFStudioDataParserConfig

from adele_ns.capture.files import Finder, read_json, reading
from adele_ns.capture.frame import decompose, points_in_input, square
from adele_ns.capture.inventory import accounted
from adele_ns.capture.layouts.colmap import camera_model_name
from adele_ns.capture.layouts.transforms import METASHAPE_NOTE, has_metashapes_tangentials
from adele_ns.capture.lens import Lens
from adele_ns.capture.options import ParsingOptions
from adele_ns.capture.reading import check_listing
from adele_ns.capture.shots import FLIP_YZ, Capture, Entry, Listing
from adele_ns.errors import AdeleError

LEGACY_APPLIED_TRANSFORM = [[0, 1, 0, 0], [1, 0, 0, 0], [0, 0, -1, 0]]
"""What the nerfstudio parser assumes of a transforms.json that has a COLMAP model beside it and states none."""


def read_with_stock_parser(config: DataParserConfig) -> Capture:
    """Keeps the parser's split and model frame."""
    config, name = unprompted(config), type(config).__name__.removesuffix("DataParserConfig")
    try:
        with reading(config.data):
            parser = config.setup()
            train = _train_outputs(parser)
            to_input = _model_to_input(config, train)
    except (AssertionError, RuntimeError, NotImplementedError) as error:
        raise AdeleError(f"The {name} dataparser cannot read {config.data}: {str(error).strip()}") from error
    swapped = isinstance(config, NerfstudioDataParserConfig) and has_metashapes_tangentials(_transforms(config))
    entries, others = _entries(train, to_input, swapped), []
    for split in ("test", "val"):
        with suppress(RuntimeError, OSError):  # the data does not name this split
            others.append(_entries(parser.get_dataparser_outputs(split), to_input, swapped))
    trained = {entry.name for entry in entries}
    entries += [replace(entry, held_out=True) for split in others[:1] for entry in split if entry.name not in trained]
    points = train.metadata.get("points3D_xyz")
    read_points = None if points is None else partial(points_in_input, points, to_input)
    depth_unit = train.metadata.get("depth_unit_scale_factor", 1) * train.dataparser_scale * decompose(to_input)[0]
    listing = Listing(
        f"as read by the {name} dataparser",
        config.data,
        entries,
        read_points,
        depth_unit=depth_unit,
        notes=(METASHAPE_NOTE,) if swapped else (),
        also_posed=tuple(entry.photo for split in others for entry in split if entry.photo),
    )
    return check_listing(accounted(listing, Finder(config.data).root), ParsingOptions(), to_input)


def _train_outputs(parser: DataParser) -> DataparserOutputs:
    try:
        return parser.get_dataparser_outputs("train")
    except KeyError as error:
        if isinstance(parser.config, ColmapDataParserConfig) and _is_raised_in(error, "read_cameras_binary"):
            raise NotImplementedError(f"it does not know the camera model {camera_model_name(*error.args)}.") from error
        raise


def _is_raised_in(error: Exception, function: str) -> bool:
    return traceback.extract_tb(error.__traceback__)[-1].name == function


def _transforms(config: DataParserConfig) -> dict[str, Any]:
    return read_json(config.data if config.data.suffix == ".json" else config.data / "transforms.json")


def unprompted(config: DataParserConfig) -> DataParserConfig:
    """A copy without the options that would ask a question, and then write into the user's folder."""
    config = copy(config)
    if isinstance(config, ColmapDataParserConfig):
        config.downscale_factor = 1
    elif isinstance(config, NerfstudioDataParserConfig):
        config.load_3D_points = False
    return config


def _model_to_input(config: DataParserConfig, outputs: DataparserOutputs) -> np.ndarray:
    """Two parsers record a transform that does not lead to the frame of the poses in their file."""
    transform, scale = square(outputs.dataparser_transform), float(outputs.dataparser_scale)
    if isinstance(config, NerfstudioDataParserConfig):
        meta = _transforms(config)
        assumed = LEGACY_APPLIED_TRANSFORM if (config.data / "colmap/sparse/0").exists() else np.eye(4)
        transform = transform @ np.linalg.inv(square(meta.get("applied_transform", assumed)))
        scale /= float(meta.get("applied_scale", 1))
    elif isinstance(config, SDFStudioDataParserConfig):
        oriented = square(outputs.metadata["transform"]) if config.auto_orient else np.eye(4)
        to_measured = square(read_json(config.data / "meta_data.json").get("worldtogt", np.eye(4)))
        transform = oriented @ np.linalg.inv(to_measured)
    return np.linalg.inv(np.diag([scale, scale, scale, 1]) @ transform)


def _entries(outputs: DataparserOutputs, to_input: np.ndarray, swapped: bool) -> list[Entry]:
    """`swapped` says that p1 and p2 are in each other's place."""
    entries, depths = [], outputs.metadata.get("depth_filenames")
    for index, photo in enumerate(map(Path, outputs.image_filenames)):
        camera = outputs.cameras[index]
        kind = CameraType(int(camera.camera_type))
        if kind not in (CameraType.PERSPECTIVE, CameraType.FISHEYE):
            raise AdeleError(f"{photo} has a camera of type {kind.name}; use perspective or fisheye photos.")
        *radial, p1, p2 = [0.0, 0.0] if camera.distortion_params is None else camera.distortion_params.tolist()
        fx, fy, cx, cy = map(float, (camera.fx, camera.fy, camera.cx, camera.cy))
        size, fisheye = (int(camera.width), int(camera.height)), kind == CameraType.FISHEYE
        lens = Lens(size, fx, fy, cx, cy, tuple(radial), tangential=(p2, p1) if swapped else (p1, p2), fisheye=fisheye)
        pose = to_input @ square(camera.camera_to_worlds) * FLIP_YZ
        mask = outputs.mask_filenames[index] if outputs.mask_filenames else None
        depth = Path(depths[index]) if depths and Path(depths[index]).is_file() else None
        entries.append(Entry(str(photo), photo if photo.is_file() else None, pose, lens, mask, depth=depth))
    return entries
