"""Batch, grid and hash sizes for the device at hand. The presets' own are a CPU's."""

from __future__ import annotations

from copy import deepcopy
from functools import reduce
from typing import Any

from adele_ns.settings import Settings

LARGE_GPU = 7 * 2**30
"""Bytes from which a card takes the larger sizes."""
_FACTORS = {
    # For a small card, and for a large one.
    "mesh.pixels": (4, 8),
    "mesh.steps_per_mesh": (0.5, 0.5),
    "volume.samples_per_step": (4, 8),
    "grid.start_points": (1, 1.5),
    "grid.max_points": (1.5, 2),
}
_STEPS = {"networks.shape_grid.log2_size": (1, 2), "networks.colour_grid.log2_size": (1, 2)}


def _read(settings: Settings, path: list[str]) -> Any:
    return reduce(lambda part, name: getattr(part, name, None), path, settings)


def fitted(settings: Settings, preset: Settings, gpu_bytes: int | None) -> Settings:
    """Settings that hold the sizes for a card's memory (None for a CPU), wherever they had the preset's."""
    result = deepcopy(settings)
    result.fit_to_device = False
    if gpu_bytes is None or not settings.fit_to_device:
        return result
    large = gpu_bytes >= LARGE_GPU
    changes: dict[str, Any] = {"grid.overlap": lambda _: True}
    changes |= {name: lambda size, by=by: round(size * by[large]) for name, by in _FACTORS.items()}
    changes |= {name: lambda size, by=by: size + by[large] for name, by in _STEPS.items()}
    for name, change in changes.items():
        path = name.split(".")
        if (value := _read(settings, path)) is not None and value == _read(preset, path):
            setattr(_read(result, path[:-1]), path[-1], change(value))
    return result
