"""Lengths as users type them: 168mm, 16.8 cm, 0.168m, 6.6in, or a bare number."""

import re
from contextlib import suppress
from typing import NamedTuple

from adele_ns.errors import AdeleError

METRES = {"mm": 0.001, "cm": 0.01, "m": 1.0, "in": 0.0254}


class Length(NamedTuple):
    value: float
    """In metres if it has a unit, and otherwise as typed."""
    has_unit: bool


def parse_length(typed: float | str, option: str, needs_unit: bool) -> Length:
    number, unit = re.split(rf"({'|'.join(METRES)}|)\Z", str(typed).strip().lower(), maxsplit=1)[:2]
    with suppress(ValueError):
        value = float(number) * METRES.get(unit, 1.0)
        if 1e-12 < value < 1e12 and (unit or not needs_unit):  # beyond that, areas overflow 32-bit numbers
            return Length(value, bool(unit))
    how = "a unit" if needs_unit else "or without a unit"
    raise AdeleError(f"{option} takes a positive number with {how} ({', '.join(METRES)}), as in 168mm, not {typed!r}.")
