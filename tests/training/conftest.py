import copy
from dataclasses import replace

import pytest

from adele_ns.priors import start
from adele_ns.settings import PRESETS, HashGridSettings, MeshSettings
from adele_ns.training import pose_refinement


def tiny_settings(preset):
    """A preset with every feature that it has, and sizes for a few seconds' run."""
    settings = copy.deepcopy(PRESETS[preset].settings)
    grid = HashGridSettings(levels=4, log2_size=13, coarsest=8, finest=48)
    settings.networks.shape_grid = replace(grid, falloff=settings.networks.shape_grid.falloff)
    settings.networks.colour_grid = settings.networks.colour_grid and grid
    settings.volume = replace(settings.volume, occupancy_resolution=24, samples_per_ray=64, samples_per_step=4000)
    settings.grid = replace(settings.grid, start_points=3000, max_points=6000)
    settings.mesh = replace(settings.mesh, views=2) if preset == "adele-paper" else MeshSettings(4, 2, 512)
    return settings


@pytest.fixture(scope="session")
def tiny():
    return tiny_settings


@pytest.fixture
def hasty_start(monkeypatch):
    for name, value in {"DEPTH_SAMPLES": 10_000, "VOXELS": 32**3, "_DISTIL_STEPS": 60, "_DISTIL_POINTS": 2048}.items():
        monkeypatch.setattr(start, name, value)
    monkeypatch.setattr(pose_refinement, "_PATCHES", 1000)
