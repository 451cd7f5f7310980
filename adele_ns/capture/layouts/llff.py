"""LLFF's layout: poses_bounds.npy, with one row for each photo in the order of their names."""

from pathlib import Path

import numpy as np

from adele_ns.capture.files import Finder, images_in
from adele_ns.capture.lens import Lens
from adele_ns.capture.shots import Entry, Listing


def read_llff(source: Path, finder: Finder) -> Listing:
    rows = np.load(source).astype(float)
    folder, masks = finder.photo_folder(), finder.mask_folder()
    photos = images_in(folder)
    if len(photos) != len(rows):
        raise ValueError(f"it has {len(rows)} poses, but {folder} has {len(photos)} photos.")
    entries = []
    for photo, row in zip(photos, rows, strict=True):
        down, right, backward, eye, (height, width, focal) = row[:15].reshape(3, 5).T
        lens = Lens((round(width), round(height)), focal, focal, width / 2, height / 2)
        pose = np.column_stack([right, down, -backward, eye])
        entries.append(Entry(photo.name, photo, pose, lens, finder.mask(photo, masks)))
    return Listing("LLFF", source, entries)
