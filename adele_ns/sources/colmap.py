"""Poses from COLMAP's mapper, which runs in a process of its own."""

import math
import subprocess
import sys
import tempfile
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from adele_ns.capture.files import read_json
from adele_ns.capture.layouts.bare import Solution
from adele_ns.capture.lens import Lens
from adele_ns.capture.photos import read_exif
from adele_ns.capture.shots import Shot
from adele_ns.errors import AdeleError
from adele_ns.sources.view_graph import Pair, ViewGraph

FILM_DIAGONAL = math.hypot(36, 24)


def require_colmap() -> None:
    if find_spec("pycolmap") is None:
        raise AdeleError("Finding poses needs pycolmap: pip install pycolmap")


def map_photos(shots: list[Shot], graph: ViewGraph, matches: dict[Pair, np.ndarray], thorough: bool) -> list[Solution]:
    """The groups of photos that the matches connect, each in a frame of its own. The largest comes first.

    If `thorough`, photos that see too few known points are placed by their matches alone.
    """
    if not (matches := {pair: found for pair, found in matches.items() if len(found)}):
        return []
    arrays = _lenses(shots, graph) | {"pairs": np.array(list(matches))}
    arrays |= {f"pixels {photo}": pixels for photo, pixels in enumerate(graph.pixels)}
    arrays |= {f"matches {first} {second}": found for (first, second), found in matches.items()}
    with tempfile.TemporaryDirectory(prefix="adele-") as folder:
        np.savez(Path(folder, "job.npz"), **arrays)
        command = [sys.executable, str(Path(__file__).with_name("colmap_worker.py")), folder, *["thorough"] * thorough]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, errors="replace")
        if done.returncode:
            raise AdeleError(f"COLMAP stopped with status {done.returncode}. {done.stderr.strip()[-400:]}")
        models = read_json(Path(folder, "result.json"))

    def posed(index: int, pose: list, lens: list[float]) -> Shot:
        (focal, cx, cy, k1), shot = lens, shots[index]
        found = Lens(graph.sizes[index], focal, focal, cx, cy, (k1,))
        return replace(shot, pose=np.array(pose), lens=found.resized(shot.lens.size))

    solutions = []
    for model in sorted(models, key=lambda model: -len(model["images"])):
        own = [posed(index, *model["images"][str(index)]) for index in sorted(map(int, model["images"]))]
        solutions.append(Solution(own, np.array(model["points"]).reshape(-1, 3)))
    return solutions


def _lenses(shots: list[Shot], graph: ViewGraph) -> dict[str, np.ndarray]:
    """Photos share a lens if they have one size and their EXIF data names one camera and focal length."""
    lenses: dict[tuple, tuple[float, ...]] = {}
    lens_of = []
    for shot, size in zip(shots, graph.sizes, strict=True):
        exif = read_exif(shot.photo)
        key, film_focal = (
            (shot.lens.size, exif.camera, exif.focal_length, exif.focal_length_35mm),
            exif.focal_length_35mm,
        )
        focal = film_focal / FILM_DIAGONAL * math.hypot(*size) if film_focal else 1.2 * max(size)
        lenses.setdefault(key, (*size, focal, bool(film_focal)))
        lens_of.append(list(lenses).index(key))
    return {"lenses": np.array(list(lenses.values())), "lens_of": np.array(lens_of)}
