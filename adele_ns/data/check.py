"""`adele check`: what training would make of a folder."""

from __future__ import annotations

import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
import tyro

from adele_ns.data.options import LoadingOptions, ParsingOptions
from adele_ns.data.overlay import draw_region
from adele_ns.data.reading import read_capture
from adele_ns.data.scene import Scene
from adele_ns.errors import AdeleError
from adele_ns.geometry.region import Region


@dataclass
class Check(LoadingOptions, ParsingOptions):
    """Says what is understood of a capture, and draws the region that would be reconstructed over a few photos."""

    data: tyro.conf.Positional[Path] = field(kw_only=True)
    """The capture's folder."""
    output: Path | None = None
    """Where to save the picture. By default, outputs/NAME/check.jpg."""

    def main(self) -> None:
        from adele_ns.priors.region import find_region  # imports the kernels, which `adele --help` can do without

        scene = Scene(read_capture(self.data, self), self, torch.cuda.is_available())
        views, summary = scene.load_train_views()
        print("\n".join(summary), flush=True)
        try:
            region = scene.region or find_region(views)
        except AdeleError as error:
            raise AdeleError(f"{scene.capture.listing.source}: {error}") from error
        print(f"Region: {_described(region, scene.capture.model_to_input)}, {'as given' if scene.region else 'found'}")
        output = self.output or self._default_output()
        try:
            output.parent.mkdir(parents=True, exist_ok=True)
            draw_region(views, region).save(output, quality=90)
        except (OSError, ValueError) as error:
            raise AdeleError(f"Cannot write {output}: {error}") from error
        print(f"Picture: {output}")

    def _default_output(self) -> Path:
        folder = self.data.resolve() if self.data.is_dir() else self.data.resolve().parent
        output = Path("outputs", folder.name, "check.jpg")
        inside_the_capture = output.resolve().is_relative_to(folder)
        return Path(tempfile.mkdtemp(prefix="adele-"), output.name) if inside_the_capture else output


def _described(region: Region, model_to_input: np.ndarray) -> str:
    """The region's bounds in the user's frame, as the region option takes them."""
    corners = region.corners().double().numpy() @ model_to_input[:3, :3].T + model_to_input[:3, 3]
    decimals = max(0, 3 - int(np.floor(np.log10(np.ptp(corners, axis=0).max()))))
    return "within " + " ".join(f"{value:.{decimals}f}" for value in (*corners.min(0), *corners.max(0)))
