"""A material for new light: the base colour without the photos' shading, roughness, metalness and occlusion."""

import numpy as np

from adele_ns.export.detail import Detail
from adele_ns.export.gloss import finishes, hue_cells
from adele_ns.export.lighting import Lighting
from adele_ns.export.paint import WELL_SEEN, Painter, completed
from adele_ns.utils.progress import announce
from adele_ns.utils.srgb import decoded, encoded

PROBES = (3000, 30_000)
"""The fewest and the most points at which the light is estimated. Between these, one for every 16 texels."""
GLOSS_PROBES = 8000
METAL = 0.7
"""A metal's typical base colour has at least this in its strongest channel: it is dark only where its room is."""
WHITEST = 0.95
"""All but a hundredth of the base colours stay below this."""
TOO_BRIGHT = (0.95, 1.3)
"""A base colour from here on is a highlight or a shadow that was not there, and gives way to its surroundings."""


def material(
    surface: Detail,
    painter: Painter,
    points: np.ndarray,
    normals: np.ndarray,
    colours: np.ndarray,
    clarity: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """For points with colours as `Painter.colours` gives them, two sets of uint8 [N, 3] in glTF's layout.

    These are the sRGB base colours; and the occlusion, roughness and metalness.
    """
    announce("Estimating the light and the material")
    probes, probe_normals = surface.sample(int(np.clip(len(points) // 16, *PROBES)))
    probe_colours, probe_clarity = painter.colours(probes, probe_normals)
    lighting = Lighting(surface, probes, probe_normals, decoded(probe_colours), probe_clarity > WELL_SEEN)
    few = probes[:GLOSS_PROBES], probe_normals[:GLOSS_PROBES]
    table = finishes(painter.observe(surface, *few), few[1])

    light, (shading, openness) = decoded(colours), lighting.at(points, normals)
    finish = table[hue_cells(light)]
    light /= shading
    some = np.flatnonzero(clarity >= clarity.max() / 2)
    some = some[:: 1 + len(some) // PROBES[1]]
    light *= np.interp(finish[:, 1], [0, 1], _gains(light[some], finish[some, 1] > 0.5))[:, None]
    # Seen from the side, a metal shows its room's colours and not its own. Only more frontal views will do.
    clarity = clarity ** (1 + 2 * finish[some, 1].mean())
    peaks = np.maximum(np.maximum(light[:, 0], light[:, 1]), light[:, 2])
    clarity *= np.interp(peaks, TOO_BRIGHT, [1, 0.01])
    light /= np.maximum(peaks, 1)[:, None]
    values = completed(points, np.hstack([encoded(light), finish]), clarity)
    return values[:, :3], np.column_stack([(255 * openness).round().astype(np.uint8), values[:, 3:]])


def _gains(light: np.ndarray, metal: np.ndarray) -> tuple[float, float]:
    """Factors that bring base colours [N, 3] into the range of real materials: for non-metals, and for metals [N]."""
    peaks = light.max(1) + 1e-4
    for_others = 1 if metal.all() else min(WHITEST / np.percentile(peaks[~metal], 99), 1)
    return for_others, max(METAL / np.median(peaks[metal]), 1) if metal.any() else for_others
