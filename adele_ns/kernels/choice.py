"""The user's choice of back ends. Importing it costs nothing, so it can be part of the command line."""

from dataclasses import dataclass
from typing import Literal


@dataclass
class BackendChoice:
    """Which back end runs each kernel. `auto` takes the first of triton, numba and reference that can run."""

    hash_encoding: Literal["auto", "tinycudann", "triton", "numba", "reference"] = "auto"
    """The hash encoding's back end."""
    raster: Literal["auto", "nvdiffrast", "triton", "numba", "reference"] = "auto"
    """The rasteriser's back end."""
    delaunay: Literal["auto", "radfoam", "numba", "reference"] = "auto"
    """The triangulation's back end."""
