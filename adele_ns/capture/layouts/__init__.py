"""One reader for each way in which posed photos are laid out in a folder."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from adele_ns.capture.files import Finder, reading
from adele_ns.capture.layouts.colmap import (
    OTHER_MODEL_FILES,
    USUAL_MODEL_FILES,
    largest_model,
    named_model,
    other_models_note,
    read_colmap,
)
from adele_ns.capture.layouts.idr import read_idr
from adele_ns.capture.layouts.llff import read_llff
from adele_ns.capture.layouts.sdfstudio import read_sdfstudio
from adele_ns.capture.layouts.transforms import read_transforms
from adele_ns.capture.shots import Listing
from adele_ns.errors import AdeleError

READERS = {
    "transforms_train.json": read_transforms,
    "transforms.json": read_transforms,
    "meta_data.json": read_sdfstudio,
    "cameras_sphere.npz": read_idr,
    "cameras*.npz": read_idr,
    **dict.fromkeys(USUAL_MODEL_FILES, read_colmap),
    "poses_bounds.npy": read_llff,
    **dict.fromkeys(OTHER_MODEL_FILES, read_colmap),
}
"""The file that gives each layout away. Where a folder holds several, the first wins."""

READERS_BY_SUFFIX = {".json": read_transforms, ".npz": read_idr, ".npy": read_llff}
EXPECTED = (
    "transforms.json, transforms_train.json, meta_data.json, cameras*.npz, poses_bounds.npy, "
    "or a COLMAP model in sparse/ or below it"
)


def find_poses(data: Path) -> Path | None:
    """The file that holds the poses. `data` is a capture's folder, or that file."""
    if not data.exists():
        raise AdeleError(f"{data} does not exist.")
    if data.is_file():
        return data
    return next((path for pattern in READERS for path in sorted(data.glob(pattern))), None)


def read_listing(data: Path, colmap_model: str = "largest") -> Listing:
    finder = Finder(data)
    if source := named_model(finder.root, colmap_model) or find_poses(data):
        readers = (read for pattern, read in READERS.items() if source.match(pattern))
        if read := next(readers, READERS_BY_SUFFIX.get(source.suffix.lower())):
            if read is read_colmap and colmap_model == "largest" and data.is_dir():
                source = largest_model(data)
            with reading(source):
                listing = read(source, finder)
            return replace(listing, notes=(*listing.notes, *other_models_note(listing, finder.root)))
    raise AdeleError(f"Found no camera poses in {data}. Expected {EXPECTED}.")
