"""What a run derives from the user's files and keeps in its folder: frames, poses, masks and the mat's place."""

import json
import os
import shutil
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from adele_ns.capture.files import Finder, folded, read_json, reading
from adele_ns.capture.frame import Bearings
from adele_ns.capture.layouts import find_poses
from adele_ns.capture.layouts.bare import bare_photos
from adele_ns.capture.masks import understand_masks
from adele_ns.capture.mat import find_markers
from adele_ns.capture.options import CaptureOptions, ParsingOptions
from adele_ns.capture.photos import as_posed
from adele_ns.capture.reading import FEWEST_PHOTOS, read_capture
from adele_ns.capture.shots import Capture, Shot
from adele_ns.capture.split import evenly_spaced
from adele_ns.capture.video import VIDEO_SUFFIXES, extract_frames
from adele_ns.errors import AdeleError
from adele_ns.sources.mask_consensus import reconcile
from adele_ns.sources.masking import Masker
from adele_ns.sources.mat import locate_mat
from adele_ns.sources.segmenter import ModelUnavailableError
from adele_ns.sources.sfm import solve_poses, unposed_capture
from adele_ns.utils.console import say
from adele_ns.utils.files import write_whole
from adele_ns.utils.progress import Stage

DERIVED = FRAMES, POSES, MASKS, MAT = "video_frames", "poses.json", "subject_masks", "mat.json"
MOST_SEGMENTED = 100
"""Of photos that have poses. The hull of their masks outlines the rest."""
MOST_SEARCHED = 60
"""Of those, for the mat."""
_WITHOUT = "Going on without masks, so the mesh will include the surroundings."
Watcher = Callable[[Capture, bool], None]
"""Is shown the capture before each slow stage, and told whether it has its poses yet."""


@dataclass(frozen=True)
class Inputs:
    data: Path
    """What the user named."""
    folder: Path | None
    """The run's, if there is a run."""
    parser: ParsingOptions | Callable[[], Capture]
    """Options for our own reader, or another that stands in for it."""

    def _kept(self, name: str) -> Path | None:
        return self.folder / name if self.folder and (self.folder / name).exists() else None

    @property
    def photos(self) -> Path:
        return self._kept(FRAMES) or self.data

    @property
    def bearings(self) -> Bearings:
        mat = None
        if path := self._kept(MAT):
            with reading(path):
                mat = np.array(read_json(path)["mat_to_input"], float).reshape(4, 4)
                if not 0 < np.linalg.det(mat) < np.inf:
                    raise ValueError("its matrix is no similarity.")
        return Bearings(not self._kept(POSES), mat)

    def read(self) -> Capture:
        """The capture, with whatever was derived for it."""
        if not isinstance(self.parser, ParsingOptions):
            return self._with_masks(self.parser())
        if self.folder and not (self._kept(POSES) or find_poses(self.photos)):
            raise AdeleError(f"{self.data} has no camera poses, and {self.folder / POSES} is missing.")
        return self._with_masks(read_capture(self.photos, self.parser, self._kept(POSES)))

    def inherit(self, earlier: Path) -> None:
        """Copy what another run derived."""
        folder = self._cleared()
        for path in filter(Path.exists, (earlier / name for name in DERIVED)):
            (shutil.copytree if path.is_dir() else shutil.copyfile)(path, folder / path.name)

    def derive(
        self, options: CaptureOptions, finds_subject: bool, device: torch.device, watcher: Watcher | None = None
    ) -> None:
        """Supply what the user's files lack."""
        folder, ours = self._cleared(), isinstance(self.parser, ParsingOptions)
        show = watcher or (lambda capture, posed: None)
        if ours and (videos := _videos(self.data)):
            with Stage("Choosing the video's frames"):
                extract_frames(videos, folder / FRAMES)
        bare = ours and not find_poses(self.photos)
        capture = unposed_capture(self.photos, options.masks) if bare else self.read()
        wanted = finds_subject and not (options.surroundings or options.region or options.masks == "none")
        masker = None
        if wanted and not understand_masks(capture, options.masks).has_silhouettes:
            show(capture, not bare)
            with Stage("Finding the subject"):
                masker = self._find_masks(capture, options, device, bare)
        elif options.subject_at:
            raise AdeleError("subject-at is for adele and adele-fast, without silhouettes, a region or surroundings.")
        if bare:
            show(capture := self._with_masks(capture), False)
            with Stage("Finding the camera poses"):
                mat = np.eye(4) if solve_poses(capture, folder / POSES, options, device) else None
        else:
            shots = [capture.train[index] for index in evenly_spaced(len(capture.train), MOST_SEARCHED)]
            with Stage("Looking for the mat"):
                mat = locate_mat(shots, find_markers(shots))
        if mat is not None:
            write_whole(folder / MAT, json.dumps({"mat_to_input": mat.tolist()}).encode())
        if masker:
            show(capture := self.read(), True)
            with Stage("Comparing the masks in 3D"):
                if not reconcile(capture, masker):
                    say(f"The photos show no one subject that can be outlined in all of them. {_WITHOUT}")
                    shutil.rmtree(folder / MASKS)

    def _cleared(self) -> Path:
        """The run's folder, without what an attempt that saved no checkpoint left there."""
        assert self.folder
        for path in filter(None, map(self._kept, DERIVED)):
            (shutil.rmtree if path.is_dir() else os.unlink)(path)
        return self.folder

    def _find_masks(self, capture: Capture, options: CaptureOptions, device: torch.device, bare: bool) -> Masker | None:
        assert self.folder
        pointed = options.subject_at and _pointed(capture.train + capture.held_out, *options.subject_at)
        try:
            masker = Masker(options.segmentation_model, device)
        except ModelUnavailableError as error:
            if pointed or options.segmentation_model != CaptureOptions.segmentation_model:
                raise
            say(f"{error}\n{_WITHOUT}")
            return None
        (self.folder / MASKS).mkdir()
        capture = self._with_masks(capture)
        shots = capture.train
        if not bare:
            splits = shots, capture.held_out
            shots = [split[index] for split in splits for index in evenly_spaced(len(split), MOST_SEGMENTED)]
        masker.write_all(shots, pointed)
        return masker

    def _with_masks(self, capture: Capture) -> Capture:
        if not (masks := self._kept(MASKS)):
            return capture
        root = Finder(self.photos).root

        def masked(shot: Shot) -> Shot:
            place = Path(os.path.relpath(shot.photo, root)).as_posix()  # photos in different folders may share a name
            return replace(shot, found_mask=masks / f"{shot.photo.stem}-{zlib.crc32(os.fsencode(place)):08x}.png")

        return replace(capture, train=list(map(masked, capture.train)), held_out=list(map(masked, capture.held_out)))


def _videos(data: Path) -> list[Path]:
    """The one that was named, or those of a folder that has no poses and too few photos."""
    paths = [data] if data.is_file() else sorted(data.glob("[!.]*"))
    videos = [path for path in paths if path.suffix.lower() in VIDEO_SUFFIXES]
    if videos and data.is_dir() and (find_poses(data) or len(bare_photos(Finder(data))) >= FEWEST_PHOTOS):
        say(f"Using the photos in {data}, and not its {len(videos)} videos. To use a video, name it with --data.")
        return []
    return videos


def _pointed(shots: list[Shot], name: str, x: float, y: float) -> tuple[Shot, Tensor]:
    named = [shot for shot in shots if folded(f"/{shot.photo.as_posix()}").endswith(folded(f"/{name}"))]
    if len(named) != 1:
        example = f"{shots[0].photo.parent.name}/{shots[0].photo.name}"
        raise AdeleError(f"subject-at must name one photo, such as {example}, but {name} fits {len(named)}.")
    if not (0 <= x <= 1 and 0 <= y <= 1):
        raise AdeleError(f"subject-at takes shares of the photo's width and height, from 0 to 1, not {x} and {y}.")
    return named[0], torch.from_numpy(as_posed((x, y), named[0])).float()
