"""Poses for a folder that holds only photos."""

import math
from pathlib import Path

import numpy as np
import torch

from adele_ns.capture.files import Finder
from adele_ns.capture.layouts import EXPECTED
from adele_ns.capture.layouts.bare import bare_photos, solved_file
from adele_ns.capture.lens import Lens
from adele_ns.capture.masks import understand_masks
from adele_ns.capture.mat import find_markers
from adele_ns.capture.options import CaptureOptions
from adele_ns.capture.photos import read_header, turned
from adele_ns.capture.reading import FEWEST_PHOTOS, MOST_PHOTOS
from adele_ns.capture.shots import Capture, Listing, Shot
from adele_ns.errors import AdeleError
from adele_ns.sources.mat import locate_mat
from adele_ns.sources.registration import colmap_poses
from adele_ns.sources.vggt.registration import vggt_poses
from adele_ns.utils.console import say
from adele_ns.utils.files import write_whole

ADVICE = (
    "Take sharp photos of a textured subject or scene, moving by 10 to 20 degrees between them. If you turn "
    "the subject over, take a round of photos in between that shows what both others do."
)


def solve_poses(capture: Capture, destination: Path, options: CaptureOptions, device: torch.device) -> bool:
    """Writes what `read_solved` reads, for a capture from `unposed_capture`. True if that is in the mat's frame."""
    shots, data = capture.train, capture.listing.source
    solver = {"colmap": "COLMAP", "vggt": "VGGT"}[options.poses]
    say(f"{data} has no camera poses. Finding them for its {len(shots)} photos with {solver}.")
    needed, sightings = max(FEWEST_PHOTOS, math.ceil(len(shots) / 2)), find_markers(shots)
    if options.poses == "vggt":
        solution = vggt_poses(shots, options.vggt_weights, device)
    else:
        solution = colmap_poses(shots, understand_masks(capture, options.masks), sightings)
    registered = f"{len(solution.shots)} of {len(shots)} photos"
    if len(solution.shots) < needed:
        raise AdeleError(f"{solver} registered only {registered} in {data}, and {needed} are needed. {ADVICE}")
    say(f"Registered: {registered}")
    mat = locate_mat(solution.shots, sightings)
    write_whole(destination, solved_file(solution, data, solver, mat))
    return mat is not None


def unposed_capture(data: Path, masks: str) -> Capture:
    """The photos as they are displayed, each with a placeholder for its camera."""
    photos = bare_photos(Finder(data))
    if not FEWEST_PHOTOS <= len(photos) <= MOST_PHOTOS:
        raise AdeleError(
            f"Found no camera poses in {data} ({EXPECTED}), and finding them takes a video or {FEWEST_PHOTOS} to "
            f"{MOST_PHOTOS} photos, not {len(photos)}."
        )
    shots = []
    for photo, mask in photos.items():
        header = read_header(photo)
        width, height = size = turned(header.size, header.orientation)
        lens = Lens(size, max(size), max(size), width / 2, height / 2)
        mask = None if masks == "none" else mask
        shots.append(Shot(photo, np.eye(4)[:3], lens, mask, header.has_alpha, header.orientation, True))
    return Capture(Listing("photos", data, []), shots, [], np.eye(4))
