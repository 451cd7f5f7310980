"""The sRGB curve, on values in 0..1."""

import numpy as np


def decoded(levels: np.ndarray) -> np.ndarray:
    """Linear light."""
    return np.where(levels <= 0.04045, levels / 12.92, ((levels + 0.055) / 1.055) ** 2.4)


def encoded(light: np.ndarray) -> np.ndarray:
    return np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
