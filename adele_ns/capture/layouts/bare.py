"""A folder of photos without poses, and the file in which a run keeps the poses that were found for them."""

import json
import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from adele_ns.capture.files import Finder, folded, images_in, mask_key, read_json, reading
from adele_ns.capture.frame import choose_model_frame, square
from adele_ns.capture.inventory import accounted, originals, possible_photos
from adele_ns.capture.layouts.transforms import read_transforms
from adele_ns.capture.shots import FLIP_YZ, Listing, Shot
from adele_ns.geometry.cameras import stray_cameras

MOST_POINTS = 50_000


@dataclass(frozen=True)
class Solution:
    """The photos that were given a camera, which describes them as they are displayed, and sparse points [N, 3]."""

    shots: list[Shot]
    points: np.ndarray


def bare_photos(finder: Finder) -> dict[Path, Path | None]:
    """Each photo below the folder with its mask, folder by folder. `9.jpg` comes before `10.jpg`."""
    return _with_masks(sorted(originals(possible_photos(finder.root)), key=_in_counting_order), finder)


def _in_counting_order(path: Path) -> tuple[list[str], str, Path]:
    *folders, name = (re.sub(r"\d+", lambda number: number[0].zfill(20), part) for part in path.parts)
    return folders, name, path


def _with_masks(photos: list[Path], finder: Finder) -> dict[Path, Path | None]:
    """From the nearest folder of masks that repeats the photo's subfolders, from beside it, or by a unique name."""
    namesakes, finder_of = Counter(mask_key(photo.name) for photo in photos), cache(Finder)

    @cache
    def beside(folder: Path) -> dict[str, Path]:
        masks = (path for path in images_in(folder) if mask_key(path.name) != folded(path.stem).lstrip("0"))
        return {mask_key(path.name): path for path in masks}

    def mask_of(photo: Path) -> Path | None:
        parts = photo.parent.relative_to(finder.root).parts if photo.is_relative_to(finder.root) else ()
        for depth in reversed(range(len(parts) + 1)):
            above, below = finder_of(finder.root.joinpath(*parts[:depth])), parts[depth:]
            if below and above.root / below[0] == above.photo_folder():
                below = below[1:]
            if mask := above.mask(photo, above.mask_folder(), Path(*below)):
                return mask
        key = mask_key(photo.name)
        if (mask := beside(photo.parent).get(key)) and mask != photo:
            return mask
        return finder.mask(photo, finder.mask_folder()) if namesakes[key] == 1 else None

    return {photo: mask_of(photo) for photo in photos}


def solved_file(solution: Solution, root: Path, solver: str, mat: np.ndarray | None) -> bytes:
    """A transforms.json that also holds the points.

    Its frame is the mat's, which `mat` [4, 4] takes to the solution's, or else upright about what the cameras look at.
    """
    poses = np.stack([shot.pose for shot in solution.shots])
    to_upright = np.linalg.inv(choose_model_frame(poses[~stray_cameras(poses[..., 3])]) if mat is None else mat)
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
    photos = originals(possible_photos(finder.root))
    masks = _with_masks([*{*photos, *listing.also_posed}], finder)
    entries = [replace(entry, mask=entry.photo and masks[entry.photo]) for entry in listing.entries]
    return accounted(Listing(layout, finder.root, entries, lambda: points), finder.root, photos)
