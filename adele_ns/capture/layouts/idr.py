"""The layout of IDR and NeuS: projection matrices in cameras*.npz, with image/ and mask/."""

import re
from functools import partial
from pathlib import Path

import numpy as np
from scipy.linalg import rq

from adele_ns.capture.files import Finder, images_in
from adele_ns.capture.lens import Lens
from adele_ns.capture.shots import Entry, Listing


def read_idr(source: Path, finder: Finder) -> Listing:
    """The frame is that of `world_mat`; `scale_mat` only normalises it."""
    with np.load(source) as archive:
        count = sum(bool(re.fullmatch(r"world_mat_\d+", key)) for key in archive)
        projections = [archive[f"world_mat_{index}"][:3].astype(float) for index in range(count)]
    folder, mask_folder = finder.photo_folder(), finder.mask_folder()
    if not (photos := _by_camera(folder, count)):
        raise ValueError(f"it has {count} cameras, but {folder} has {len(images_in(folder))} photos.")
    masks = _by_camera(mask_folder, count) if mask_folder else {}
    entries = []
    for index, projection in enumerate(projections):
        if not np.isfinite(projection).all():
            raise ValueError(f"world_mat_{index} is not finite.")
        k, rotation = rq(projection[:, :3] * np.sign(np.linalg.det(projection[:, :3])))
        signs = np.sign(np.diag(k))
        pose = np.column_stack([rotation.T * signs, -np.linalg.solve(projection[:, :3], projection[:, 3])])
        k = k * signs / abs(k[2, 2])
        # This layout has pixel centres at integers.
        lens = partial(Lens, fx=k[0, 0], fy=k[1, 1], cx=k[0, 2] + 0.5, cy=k[1, 2] + 0.5, skew=k[0, 1] / k[0, 0])
        photo = photos.get(index)
        name = photo.name if photo else f"the photo of world_mat_{index}"
        entries.append(Entry(name, photo, pose, lens, masks.get(index) or (photo and finder.mask(photo, mask_folder))))
    return Listing("IDR/NeuS", source, entries, masks_are_silhouettes=True)


def _by_camera(folder: Path, count: int) -> dict[int, Path]:
    """Images by the number that each is named, else in order if there is one for each camera, else none."""
    images = images_in(folder)
    numbered = {int(image.stem): image for image in images if image.stem.isdecimal()}
    if len(numbered) == len(images):
        if max(numbered, default=0) < count:
            return numbered
        images = [numbered[number] for number in sorted(numbered)]
    return dict(enumerate(images)) if len(images) == count else {}
