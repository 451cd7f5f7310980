"""sdfstudio's layout: meta_data.json."""

from pathlib import Path

import numpy as np

from adele_ns.capture.files import Finder, read_json
from adele_ns.capture.lens import Lens
from adele_ns.capture.shots import Entry, Listing


def read_sdfstudio(source: Path, finder: Finder) -> Listing:
    """The poses are stored normalised, and `worldtogt` leads back to the frame that they were measured in."""
    meta = read_json(source)
    to_input = np.array(meta.get("worldtogt", np.eye(4)), dtype=float)
    entries = []
    for frame in meta["frames"]:
        k = np.array(frame["intrinsics"], dtype=float)
        lens = Lens((int(meta["width"]), int(meta["height"])), k[0, 0], k[1, 1], k[0, 2], k[1, 2])
        pose = to_input @ np.array(frame["camtoworld"], dtype=float)
        named = frame.get("foreground_mask")
        mask = (finder.image(named) or finder.root / named) if named else None
        entries.append(Entry(frame["rgb_path"], finder.image(frame["rgb_path"]), pose, lens, mask))
    return Listing("sdfstudio", source, entries, masks_are_silhouettes=True)
