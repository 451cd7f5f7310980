"""Silhouettes of the subject for photos that came without any. Each is found roughly, then in a close crop."""

from functools import cached_property

import cv2
import numpy as np
import torch
from PIL import Image
from scipy import ndimage
from torch import Tensor

from adele_ns.capture.lens import fitted
from adele_ns.capture.photos import read_photo
from adele_ns.capture.shots import Shot
from adele_ns.capture.split import evenly_spaced
from adele_ns.sources.segmenter import Segmenter
from adele_ns.sources.subject import learn_subject, nearest_mask, rough_mask
from adele_ns.utils.progress import counted

ROUGH_SIDE, FINE_SIDE, MASK_SIDE = 384, 512, 1600
KEY_PHOTOS = 12
_MARGIN = 0.1  # around the subject in a crop, in shares of its sides
_SPECK = 0.004  # of the subject's area: smaller islands and holes are the network's noise


class Masker:
    def __init__(self, model: str, device: torch.device) -> None:
        self.model, self.device = model, device
        self.fine = Segmenter(model, FINE_SIDE, device)

    @cached_property
    def rough(self) -> Segmenter:
        return Segmenter(self.model, ROUGH_SIDE, self.device)

    def write_all(self, shots: list[Shot], pointed: tuple[Shot, Tensor] | None) -> None:
        """Write each shot's `found_mask`. `pointed` is a photo, and a point [2] on the subject in it."""
        known = {key: self.rough.embed(_picture(shots[key])) for key in evenly_spaced(len(shots), KEY_PHOTOS)}
        first = [self.rough.embed(_picture(pointed[0]))] if pointed else []
        likeness = learn_subject(self.rough, [*first, *known.values()], pointed[1] if pointed else None)
        for index in counted("Finding the subject", len(shots)):
            picture = _picture(shots[index])
            embedding = known.pop(index, None) or self.rough.embed(picture)
            guess = rough_mask(self.rough, embedding, likeness)
            write_mask(shots[index], self.refined(shots[index], Image.fromarray(guess.numpy()).convert("L"), picture))

    def refined(self, shot: Shot, guess: Image.Image, picture: Image.Image | None = None) -> Image.Image:
        """The silhouette that is most like a guess, which is a grey picture of any size and not all black."""
        picture = picture or _picture(shot)
        guess = guess.resize(picture.size, Image.Resampling.BILINEAR)
        low, high = np.array(guess.getbbox()).reshape(2, 2)
        margin = _MARGIN * (high - low)
        (left, top), (right, bottom) = np.clip([low - margin, high + margin], 0, picture.size).astype(int).tolist()
        box = left, top, right, bottom
        small = np.asarray(guess.crop(box).resize((FINE_SIDE // 4,) * 2, Image.Resampling.BOX))
        logits = nearest_mask(self.fine, self.fine.embed(picture.crop(box)), torch.from_numpy(small > small.max() / 2))
        inside = cv2.resize(logits.numpy(), (right - left, bottom - top), interpolation=cv2.INTER_CUBIC) > 0
        if not inside.any():
            return guess
        least = _SPECK * inside.sum()
        mask = Image.new("L", picture.size)
        mask.paste(Image.fromarray(~_without_specks(~_without_specks(inside, least), least)), box)
        return mask


def write_mask(shot: Shot, mask: Image.Image) -> None:
    assert shot.found_mask
    mask.save(shot.found_mask, compress_level=3)


def _picture(shot: Shot) -> Image.Image:
    return read_photo(shot, fitted(shot.lens.size, MASK_SIDE))[0]


def _without_specks(mask: np.ndarray, least: float) -> np.ndarray:
    labels = ndimage.label(mask)[0]
    return mask & (np.bincount(labels.ravel()) >= least)[labels]
