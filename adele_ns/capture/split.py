"""Choosing among photos: those to hold out for evaluation, and a few to stand for all."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from adele_ns.capture.shots import Entry

HELD_OUT_SPLITS = ("test", "val", "validation")
"""Evaluation uses the first of these that the data names."""


def apply_named_split(entries: list[Entry], lists: dict[str, set[Path | None]]) -> list[Entry]:
    """Splits by the data's own lists of photos. Where only one side is listed, the other is the rest."""
    photos = {entry.photo for entry in entries}
    others = [lists[name] for name in HELD_OUT_SPLITS if lists.get(name)]
    train = lists.get("train", photos.difference(*others))
    held_out = (others[0] if others else photos) - train
    return [
        replace(entry, held_out=entry.photo in held_out)
        for entry in entries
        if entry.photo is None or entry.photo in train or entry.photo in held_out
    ]


def hold_out_every(entries: list[Entry], interval: int) -> list[Entry]:
    """Holds out every n-th photo by name, starting with the first, in place of any split that the data names."""
    ordered = sorted(entries, key=lambda entry: entry.name)
    return [replace(entry, held_out=index % interval == 0) for index, entry in enumerate(ordered)]


def evenly_spaced(count: int, most: int) -> list[int]:
    """At most `most` of the indices below `count`, evenly spaced."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()
