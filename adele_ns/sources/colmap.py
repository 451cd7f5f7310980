"""Poses from COLMAP, which works on small upright copies of the photos in a process of its own."""

import json
import math
import subprocess
import sys
import tempfile
from collections import defaultdict
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageChops

from adele_ns.capture.files import read_json
from adele_ns.capture.layouts.bare import Solution
from adele_ns.capture.lens import Lens, Size, fitted
from adele_ns.capture.photos import in_threads, read_mask, read_photo
from adele_ns.capture.shots import Shot
from adele_ns.errors import AdeleError
from adele_ns.utils.console import say

MANY_PHOTOS = 100
SIDES, FEATURES = {False: 1200, True: 800}, {False: 4096, True: 2048}
"""For each photo, by whether there are many."""
FILM_DIAGONAL = math.hypot(36, 24)


def colmap_poses(shots: list[Shot], masks: str, needed: int) -> Solution:
    """Mask files come first, since a turntable's surroundings mislead. A plain subject needs those surroundings."""
    if find_spec("pycolmap") is None:
        raise AdeleError("Finding poses needs pycolmap: pip install pycolmap")
    solution = _solve(shots, masks)
    if len(solution.shots) < needed and any(shot.mask for shot in shots):
        say(f"Within the masks only {len(solution.shots)} photos were registered. Trying the whole photos.")
        return _solve([replace(shot, mask=None) for shot in shots], masks)
    return solution


def _solve(shots: list[Shot], masks: str) -> Solution:
    many = len(shots) > MANY_PHOTOS
    named = {f"{index:04}.png": shot for index, shot in enumerate(shots)}
    sizes = {name: fitted(shot.lens.size, SIDES[many]) for name, shot in named.items()}
    with tempfile.TemporaryDirectory(prefix="adele-") as temporary:
        folder = Path(temporary)
        (folder / "images").mkdir()
        (folder / "masks").mkdir()
        in_threads(lambda name: _write_copy(named[name], sizes[name], masks, folder, name), named)
        job = {"features": FEATURES[many], "cameras": _cameras(named, sizes)}
        (folder / "job.json").write_text(json.dumps(job))
        command = [sys.executable, str(Path(__file__).with_name("colmap_worker.py")), temporary]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, errors="replace")
        if done.returncode:
            raise AdeleError(f"COLMAP stopped with status {done.returncode}. {done.stderr.strip()[-400:]}")
        result = read_json(folder / "result.json")
    posed = []
    for name, (pose, (focal, cx, cy, k1)) in sorted(result["images"].items()):
        lens = Lens(sizes[name], focal, focal, cx, cy, (k1,)).resized(named[name].lens.size)
        posed.append(replace(named[name], pose=np.array(pose), lens=lens))
    return Solution(posed, np.array(result["points"]).reshape(-1, 3))


def _write_copy(shot: Shot, size: Size, masks: str, folder: Path, name: str) -> None:
    colour, alpha = read_photo(shot, size)
    grey = colour.convert("L")
    mask = read_mask(shot.mask, shot, size) if shot.mask else alpha if masks != "none" else None
    if mask and masks == "inverted":
        mask = ImageChops.invert(mask)
    kept = mask.point(lambda value: 255 * (value > 127)) if mask else Image.new("L", size, 255)
    grey.save(folder / "images" / name, compress_level=1)
    kept.save(folder / "masks" / f"{name}.png", compress_level=1)


def _cameras(named: dict[str, Shot], sizes: dict[str, Size]) -> list[dict[str, object]]:
    """Photos share a lens if they have one size and their EXIF data names one camera and focal length."""
    groups = defaultdict(list)
    for name, shot in named.items():
        with Image.open(shot.photo) as image:
            exif = Image.Image.getexif(image)
            details = exif.get_ifd(ExifTags.IFD.Exif)
        camera = str((exif.get(ExifTags.Base.Model), details.get(ExifTags.Base.FocalLength)))
        groups[shot.lens.size, camera, details.get(ExifTags.Base.FocalLengthIn35mmFilm)].append(name)
    cameras: list[dict[str, object]] = []
    for (*_, film_focal), names in groups.items():
        width, height = sizes[names[0]]
        guess = ""
        if isinstance(film_focal, int) and film_focal > 0:
            guess = f"{film_focal / FILM_DIAGONAL * math.hypot(width, height)},{width / 2},{height / 2},0"
        cameras.append({"names": names, "guess": guess})
    return cameras
