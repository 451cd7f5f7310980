"""From a folder to a checked capture. Only the photos' headers are read."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from statistics import mode

import numpy as np

from adele_ns.capture.files import Finder, reading
from adele_ns.capture.frame import choose_model_frame
from adele_ns.capture.inventory import accounted
from adele_ns.capture.layouts import read_listing
from adele_ns.capture.layouts.bare import read_solved
from adele_ns.capture.layouts.colmap import named_model
from adele_ns.capture.lens import Lens, Size, same_shape
from adele_ns.capture.options import ParsingOptions
from adele_ns.capture.photos import Header, read_header, turned
from adele_ns.capture.shots import Capture, Entry, Listing, Shot
from adele_ns.capture.split import hold_out_every
from adele_ns.errors import AdeleError
from adele_ns.geometry.cameras import stray_cameras

FEWEST_PHOTOS = 3
MOST_PHOTOS = 2000


def read_capture(data: Path, options: ParsingOptions, solved: Path | None = None) -> Capture:
    """Recognises the layout of a folder and reads it. `solved` holds poses that were found for its bare photos."""
    finder = Finder(data)
    if solved is None:
        capture = check_listing(accounted(read_listing(data, options.colmap_model), finder.root), options)
    else:
        named_model(finder.root, options.colmap_model)  # a name that fits no model must not pass unnoticed
        capture = check_listing(read_solved(solved, finder), replace(options, exif_rotation="apply"))
    masks = finder.mask_folder()
    if masks and not any(shot.mask for shot in capture.train):
        capture.notes.append(f"Nothing in {masks} is used: no mask there could be matched to a photo.")
    return capture


def check_listing(listing: Listing, options: ParsingOptions, model_to_input: np.ndarray | None = None) -> Capture:
    """Skips missing photos, validates the cameras and fits them to the photos."""
    source, entries, notes = listing.source, listing.entries, list(listing.notes)
    if options.eval_interval is not None:
        if options.eval_interval < 2:
            raise AdeleError(f"eval-interval must be at least 2, not {options.eval_interval}.")
        entries = hold_out_every(entries, options.eval_interval)
    if missing := [entry.name for entry in entries if entry.photo is None]:
        notes.append(f"Skipped {len(missing)} of {len(entries)} frames whose photo is missing, such as {missing[0]}.")
    if absent := [entry.mask for entry in entries if entry.photo and entry.mask and not entry.mask.is_file()]:
        notes.append(f"{len(absent)} of the mask files that {source} names are missing, such as {absent[0]}.")
        lost = set(absent)
        entries = [replace(entry, mask=None) if entry.mask in lost else entry for entry in entries]
    count = sum(entry.photo is not None and not entry.held_out for entry in entries)
    if not FEWEST_PHOTOS <= count <= MOST_PHOTOS:
        needs = f"{source} gives {count} photos to train on, but {FEWEST_PHOTOS} to {MOST_PHOTOS} are needed."
        raise AdeleError(" ".join([needs, *notes]))

    # Every listed camera counts, so that the frame of a run outlasts the loss of a photo or a change of split.
    poses = np.stack([_rigid_pose(entry, source) for entry in listing.entries])
    if np.ptp(poses[..., 3], axis=0).max() <= 1e-12 * np.abs(poses[..., 3]).max():
        raise AdeleError(f"All cameras in {source} are at the same place, so the photos show no depth.")

    present = [(entry, entry.photo, read_header(entry.photo)) for entry in entries if entry.photo]
    shots: dict[bool, list[Shot]] = {False: [], True: []}
    with reading(source):
        rotated = [(entry, header) for entry, _, header in present if header.orientation > 1]
        evident = any(_fits_better_displayed(entry, header) for entry, header in rotated)
        displayed = evident if options.exif_rotation == "auto" else options.exif_rotation == "apply"
        for entry, photo, header in present:
            lens = _fitted_lens(entry, turned(header.size, header.orientation if displayed else 1), source)
            pose = _rigid_pose(entry, source)
            shot = Shot(photo, pose, lens, entry.mask, header.has_alpha, header.orientation, displayed, entry.depth)
            shots[entry.held_out].append(shot)
    if rotated:
        how = "after that rotation" if displayed else "as they are stored, without it"
        notes.append(f"{len(rotated)} photos have an EXIF rotation. The poses are taken to describe them {how}.")
    if model_to_input is None:
        orientation = 1 if displayed else mode(header.orientation for *_, header in present)
        counted = ~stray_cameras(poses[..., 3]) | options.strays_set_the_frame
        model_to_input = choose_model_frame(poses[counted], orientation)
    return Capture(listing, shots[False], shots[True], model_to_input, notes)


def _rigid_pose(entry: Entry, source: Path) -> np.ndarray:
    """[3, 4] without the scale that exporters leave in a rotation."""
    if len(entry.pose) not in (3, 4) or not np.isfinite(entry.pose[:3]).all():
        raise AdeleError(f"The pose of {entry.name} in {source} is not a finite 4x4 matrix.")
    left, stretches, right = np.linalg.svd(entry.pose[:3, :3])
    if stretches[2] <= 0.95 * stretches[0] or np.linalg.det(left @ right) < 0:
        raise AdeleError(f"The pose of {entry.name} in {source} is not a rotation: it is mirrored, sheared or empty.")
    if np.abs(entry.pose[3:, :3]).max(initial=0) > 1e-4:
        raise AdeleError(f"The pose of {entry.name} in {source} is transposed: its last row must be 0 0 0 1.")
    return np.column_stack([left @ right, entry.pose[:3, 3]])


def _fits_better_displayed(entry: Entry, header: Header) -> bool:
    """By the stated size or, failing that, by the principal point."""

    def misfit(size: Size) -> tuple[bool, float]:
        lens = entry.lens_for(size)
        return not same_shape(lens.size, size), abs(lens.cx / lens.size[0] - 0.5) + abs(lens.cy / lens.size[1] - 0.5)

    return misfit(turned(header.size, header.orientation)) < misfit(header.size)


def _fitted_lens(entry: Entry, size: Size, source: Path) -> Lens:
    lens = entry.lens_for(size)
    numbers = (lens.fx, lens.fy, lens.cx, lens.cy, *lens.coefficients)
    if not np.isfinite(numbers).all() or min(lens.fx, lens.fy, *lens.size) <= 0:
        raise AdeleError(f"The lens of {entry.name} in {source} needs finite values and a positive focal length.")
    if not same_shape(lens.size, size):
        raise AdeleError(
            f"{entry.photo} is {size[0]}x{size[1]}, but {source} describes it as {lens.size[0]}x{lens.size[1]}. "
            "Was it cropped or rotated after the poses were found?"
        )
    return lens.resized(size)
