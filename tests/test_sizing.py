from copy import deepcopy
from dataclasses import replace

import pytest

from adele_ns.settings import PRESETS
from adele_ns.sizing import fitted

PRESET, GB = PRESETS["adele"].settings, 2**30


def test_sizes_grow_with_the_card_and_are_then_fixed():
    cpu, small, large = (fitted(PRESET, PRESET, memory) for memory in (None, 4 * GB, 80 * GB))
    assert cpu == replace(PRESET, fit_to_device=False)
    assert cpu.mesh.pixels < small.mesh.pixels < large.mesh.pixels
    assert cpu.grid.max_points < large.grid.max_points
    assert cpu.networks.shape_grid.log2_size < large.networks.shape_grid.log2_size
    assert fitted(cpu, PRESET, 80 * GB) == cpu


def test_what_the_user_chose_stays():
    chosen = deepcopy(PRESET)
    chosen.mesh.pixels, chosen.networks.colour_grid = 1000, None
    result = fitted(chosen, PRESET, 80 * GB)
    assert (result.mesh.pixels, result.networks.colour_grid) == (1000, None)
    assert result.grid.overlap


@pytest.mark.parametrize("memory", [None, 80 * GB])
def test_the_papers_settings_are_the_same_everywhere(memory):
    paper = PRESETS["adele-paper"].settings
    assert fitted(paper, paper, memory) == paper
