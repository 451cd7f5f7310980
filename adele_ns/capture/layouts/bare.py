"""A folder of photos without poses, and the file in which a run keeps the poses that were found for them."""

import json
import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from adele_ns.capture.files import Finder, folded, images_in, mask_key, read_json, reading
from adele_ns.capture.frame import choose_model_frame, square
from adele_ns.capture.layouts.transforms import read_transforms
from adele_ns.capture.shots import FLIP_YZ, Listing, Shot

MOST_POINTS = 50_000


@dataclass(frozen=True)
class Solution:
    """The photos that were given a camera, which describes them as they are displayed, and sparse points [N, 3]."""

    shots: list[Shot]
    points: np.ndarray


def bare_photos(finder: Finder) -> dict[Path, Path | None]:
    """Each photo with its mask, from the folder of masks or from beside it. `9.jpg` comes before `10.jpg`."""
    images = images_in(finder.photo_folder()) or images_in(finder.root)
    plain = {path: mask_key(path.name) for path in images if mask_key(path.name) == folded(path.stem).lstrip("0")}
    keys = set(plain.values())
    beside = {mask_key(path.name): path for path in images if path not in plain and mask_key(path.name) in keys}
    photos = sorted(set(images) - set(beside.values()), key=_in_counting_order)
    masks = finder.mask_folder()
    return {photo: finder.mask(photo, masks) or beside.get(mask_key(photo.name)) for photo in photos}


def _in_counting_order(path: Path) -> tuple[str, str]:
    return re.sub(r"\d+", lambda number: number[0].zfill(20), path.name), path.name


def solved_file(solution: Solution, root: Path, solver: str) -> bytes:
    """A transforms.json that also holds the points. Its frame is upright, and centred on what the cameras look at."""
    to_upright = np.linalg.inv(choose_model_frame(np.stack([shot.pose for shot in solution.shots])))
    frames = []
    for shot in solution.shots:
        lens, pose = shot.lens, to_upright @ square(shot.pose) * FLIP_YZ
        pose[:3, :3] /= np.linalg.norm(pose[:3, 0])
        values = (*lens.size, lens.fx, lens.fy, lens.cx, lens.cy, *lens.radial)
        camera = dict(zip(("w", "h", "fl_x", "fl_y", "cx", "cy", "k1", "k2"), values, strict=False))
        name = shot.photo.relative_to(root).as_posix()
        frames.append({"file_path": name, **camera, "transform_matrix": pose.tolist()})
    points = solution.points[:: len(solution.points) // MOST_POINTS + 1] @ to_upright[:3, :3].T + to_upright[:3, 3]
    return json.dumps({"solver": solver, "frames": frames, "points": points.round(6).tolist()}).encode()


def read_solved(source: Path, finder: Finder) -> Listing:
    with reading(source):
        listing, meta = read_transforms(source, finder), read_json(source)
        points, layout = np.array(meta["points"], dtype=float).reshape(-1, 3), f"photos posed by {meta['solver']}"
    masks = bare_photos(finder)
    entries = [replace(entry, mask=entry.photo and masks.get(entry.photo)) for entry in listing.entries]
    posed = {entry.photo for entry in entries}
    left = [photo for photo in masks if photo not in posed]
    notes = (f"Skipped {len(left)} of {len(masks)} photos that have no pose, such as {left[0]}.",) if left else ()
    return Listing(layout, finder.root, entries, lambda: points, notes=notes)
