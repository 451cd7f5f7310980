"""Batch, grid and hash sizes for the device at hand. The presets' own are a CPU's."""

from collections.abc import Callable
from copy import deepcopy
from functools import reduce
from typing import Any

from adele_ns.settings import Settings

LARGE_GPU = 7 * 2**30
"""Bytes from which a card takes the larger sizes."""
_SIZES: dict[str, Callable[[Any, bool], Any]] = {
    # From the preset's value, and whether the card is large.
    "mesh.pixels": lambda count, large: count * (8 if large else 4),
    "mesh.steps_per_mesh": lambda count, _: -(-count // 2),
    "volume.samples_per_step": lambda count, large: count * (8 if large else 4),
    "grid.start_points": lambda count, large: count * 3 // 2 if large else count,
    "grid.max_points": lambda count, large: count * 2 if large else count,
    "grid.overlap": lambda *_: True,
    "networks.shape_grid.log2_size": lambda size, large: size + 1 + large,
    "networks.colour_grid.log2_size": lambda size, large: size + 1 + large,
}


def _read(settings: Any, path: list[str]) -> Any:
    return reduce(lambda part, name: getattr(part, name, None), path, settings)


def fitted(settings: Settings, preset: Settings, gpu_bytes: int | None) -> Settings:
    """Settings that hold the sizes for a card's memory (None for a CPU), wherever they had the preset's."""
    result = deepcopy(settings)
    result.fit_to_device = False
    if gpu_bytes is None or not settings.fit_to_device:
        return result
    for name, resize in _SIZES.items():
        path = name.split(".")
        if (value := _read(settings, path)) is not None and value == _read(preset, path):
            setattr(_read(result, path[:-1]), path[-1], resize(value, gpu_bytes >= LARGE_GPU))
    return result
