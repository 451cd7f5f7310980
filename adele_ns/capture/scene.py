"""A capture made ready for training: its views, its frame and the user's region."""

import os
from collections import Counter
from dataclasses import replace
from functools import cached_property

import numpy as np
import psutil
import torch

from adele_ns.capture.frame import box_in_model, points_in_model
from adele_ns.capture.image_cache import ImageCache
from adele_ns.capture.lens import Size
from adele_ns.capture.masks import MaskMeanings, understand_masks
from adele_ns.capture.options import LoadingOptions
from adele_ns.capture.reading import FEWEST_PHOTOS
from adele_ns.capture.resolution import automatic_limit, expected_bytes, shrunk
from adele_ns.capture.shots import Capture, Shot
from adele_ns.capture.sparse_depth import has_sparse_depth, sparse_depth_points
from adele_ns.errors import AdeleError
from adele_ns.geometry.region import Region
from adele_ns.geometry.views import Views

FEWEST_MEGAPIXELS = 0.001


class Scene:
    """Constructing it decodes no photo. Everything that it returns is in the model frame, on the CPU."""

    def __init__(self, capture: Capture, options: LoadingOptions, on_gpu: bool = False, downscale: float = 1) -> None:
        self.capture, self.options = capture, options
        if options.max_megapixels is None:
            limit = automatic_limit([shot.lens.size for shot in capture.train], on_gpu)
        elif options.max_megapixels >= FEWEST_MEGAPIXELS:
            limit = options.max_megapixels * 1e6
        else:
            raise AdeleError(f"max-megapixels must be at least {FEWEST_MEGAPIXELS}, not {options.max_megapixels}.")

        def images(shots: list[Shot]) -> ImageCache:
            sizes = [shot.lens.size for shot in shots]
            sizes = [shrunk(size, min(limit, size[0] * size[1] / downscale**2)) for size in sizes]
            return ImageCache(shots, sizes, capture.model_to_input, lambda: self.meanings)

        self.train = images(capture.train)
        self.eval = images(capture.held_out) if capture.held_out else self.train
        self.region = self._users_region()

    @cached_property
    def meanings(self) -> MaskMeanings:
        return understand_masks(self.capture, self.options.masks)

    def load_train_views(self) -> tuple[Views, list[str]]:
        """Decodes the training photos. Also returns, line by line, what was understood."""
        needed, installed = expected_bytes([lens.size for lens in self.train.lenses]), psutil.virtual_memory().total
        if needed > installed:
            raise AdeleError(
                f"Training on {self.capture.listing.source} at this resolution needs about {needed / 1e9:.1f} GB, "
                f"and this machine has {installed / 1e9:.1f} GB. Lower max-megapixels."
            )
        views, notes = self._without_useless(self.train.views())
        views = replace(views, points=self._sparse_points(notes))
        self.notes = [*self.capture.notes, *notes]
        """What was skipped or assumed."""
        return views, [*self._summary(views), f"Memory: about {needed / 1e9:.1f} GB", *self.notes]

    @property
    def names(self) -> list[str]:
        """Of the training views' photos, below the folder that holds them all."""
        photos = [self.train.shots[index].photo for index in self.useful]
        root = os.path.commonpath([photo.absolute().parent for photo in photos])
        return [photo.absolute().relative_to(root).as_posix() for photo in photos]

    def _sparse_points(self, notes: list[str]) -> torch.Tensor | None:
        """The capture's own or, without any, those of its sparse depth maps."""
        if read_points := self.capture.listing.read_points:
            points = points_in_model(read_points(), self.capture.model_to_input)
            if len(points := points[points.isfinite().all(-1)]):
                return points
        try:
            if has_sparse_depth(self.capture):
                return sparse_depth_points(self.capture)
        except AdeleError as error:  # a run can do without them
            notes.append(f"The depth maps give no sparse points. {error}")
        return None

    @cached_property
    def useful(self) -> list[int]:
        """The training photos, less those that are hidden entirely or have a missing or blank silhouette."""

        def is_useful(index: int) -> bool:
            rgba, usable = self.train.picture(index)
            alpha = np.ascontiguousarray(rgba[..., 3])
            return bool(usable.any()) and not (silhouettes and (alpha.min() == 255 or alpha.max() == 0))

        silhouettes = self.meanings.has_silhouettes
        return list(filter(is_useful, range(len(self.train.shots))))

    def _without_useless(self, views: Views) -> tuple[Views, list[str]]:
        if not (useless := set(range(len(views))).difference(self.useful)):
            return views, []
        example = self.train.shots[min(useless)].photo
        note = f"Skipped {len(useless)} photos whose mask is missing or blank, such as {example}."
        keep = torch.tensor(self.useful)
        if len(keep) < FEWEST_PHOTOS:
            raise AdeleError(f"{note} That leaves too few; set the masks option to 'none' to train without masks.")
        return views[keep], [note]

    def _users_region(self) -> Region | None:
        if (box := self.options.region) is None:
            return None
        if not (np.isfinite(box).all() and np.less(box[:3], box[3:]).all()):
            raise AdeleError(f"The region {box} must be the lowest x, y and z, then the highest x, y and z.")
        region, cameras = box_in_model(box, self.capture.model_to_input), self.train.cameras
        steps = torch.linspace(-1, 1, 7)
        lattice = region.to_world(torch.cartesian_prod(steps, steps, steps) * region.extent)
        if cameras.contain(*cameras.project(lattice)).sum(0).max() < 2:
            raise AdeleError(f"No two cameras see the region {box}. Is it in the frame of the poses?")
        return region

    def _summary(self, views: Views) -> list[str]:
        capture, held_out = self.capture, len(self.capture.held_out)
        split = f"{held_out} held out for evaluation" if held_out else "none held out, so evaluation uses these"
        lenses = Counter(lens.kind for lens in {shot.lens for shot in capture.train})
        original, working = _sizes([shot.lens.size for shot in capture.train]), _sizes(views.cameras.sizes.tolist())
        return [
            f"Layout: {capture.listing.layout}, from {capture.listing.source}",
            f"Views: {len(views)} for training; {split}",
            f"Lenses: {', '.join(f'{count} {kind}' for kind, count in sorted(lenses.items()))}",
            f"Resolution: {working}" + ("" if working == original else f", shrunk from {original}"),
            f"Masks: {self.meanings}",
            f"Sparse points: {'none' if views.points is None else len(views.points)}",
            f"Depth maps: {sum(shot.depth is not None for shot in capture.train) or 'none'}",
        ]


def _sizes(sizes: list[Size]) -> str:
    ordered = [f"{width}x{height}" for width, height in sorted(sizes, key=lambda size: (size[0] * size[1], size[0]))]
    return ordered[0] if ordered[0] == ordered[-1] else f"{ordered[0]} to {ordered[-1]}"
