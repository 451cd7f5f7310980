"""The one rule for which pieces of a shape are kept: at the start, and in the finished mesh."""

import numpy as np

LEAST_SHOWN_PIXELS = 150.0
"""The area of a ball seven pixels across. Noise makes smaller specks."""
LEAST_SHOWN_SHARE = 0.3
MAJOR_SHARE = 0.015
"""Of the largest piece's area."""


def shown_bodies(areas: np.ndarray, shown: np.ndarray) -> np.ndarray:
    """[B] the major pieces, and the lesser ones that the photos show.

    `areas` [B] are in square pixels. `shown` [B] is the part of each that stereo matched, or that silhouettes need.
    """
    return (areas >= MAJOR_SHARE * areas.max()) | (shown >= np.maximum(LEAST_SHOWN_PIXELS, LEAST_SHOWN_SHARE * areas))
