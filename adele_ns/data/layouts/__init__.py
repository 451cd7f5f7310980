"""One reader for each way in which posed photos are laid out in a folder."""

from __future__ import annotations

from pathlib import Path

from adele_ns.data.capture import Listing
from adele_ns.data.files import Finder, reading
from adele_ns.data.layouts.colmap import read_colmap
from adele_ns.data.layouts.idr import read_idr
from adele_ns.data.layouts.llff import read_llff
from adele_ns.data.layouts.sdfstudio import read_sdfstudio
from adele_ns.data.layouts.transforms import read_transforms
from adele_ns.errors import AdeleError

READERS = {
    "transforms_train.json": read_transforms,
    "transforms.json": read_transforms,
    "meta_data.json": read_sdfstudio,
    "cameras_sphere.npz": read_idr,
    "cameras*.npz": read_idr,
    **{
        f"{folder}/images.{suffix}": read_colmap
        for folder in ("sparse/0", "sparse", "colmap/sparse/0")
        for suffix in ("bin", "txt")
    },
    "poses_bounds.npy": read_llff,
}
"""The file that gives each layout away. Where a folder holds several, the first wins."""

READERS_BY_SUFFIX = {".json": read_transforms, ".npz": read_idr, ".npy": read_llff}


def read_listing(data: Path) -> Listing:
    """Reads a capture's folder, or the file in it that holds the poses."""
    if not data.exists():
        raise AdeleError(f"{data} does not exist.")
    if data.is_file():
        root, found = data.parent, [(data, READERS.get(data.name) or READERS_BY_SUFFIX.get(data.suffix.lower()))]
    else:
        root, found = data, [(path, read) for pattern, read in READERS.items() for path in sorted(data.glob(pattern))]
    for source, read in found:
        if read:
            with reading(source):
                return read(source, Finder(root))
    raise AdeleError(
        f"Found no camera poses in {data}. Expected transforms.json, transforms_train.json, meta_data.json, "
        "cameras*.npz, poses_bounds.npy, or a COLMAP model in sparse/ or sparse/0. "
        "For bare photos or a video, run ns-process-data first."
    )
