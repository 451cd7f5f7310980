"""`adele check`: what training would make of a folder."""

import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np
import tyro

from adele_ns.capture.files import Finder
from adele_ns.capture.frame import points_in_input
from adele_ns.capture.options import CaptureOptions, ParsingOptions
from adele_ns.capture.scene import Scene
from adele_ns.data.starting_depth import starting_depths
from adele_ns.diagnostics.overlay import draw_region
from adele_ns.errors import AdeleError
from adele_ns.export.verdict import describe_flaws
from adele_ns.geometry.region import Region
from adele_ns.priors.placement import place_region
from adele_ns.priors.screening import screen
from adele_ns.settings import PRESETS
from adele_ns.sources.inputs import Inputs
from adele_ns.sources.pose_check import require_fitting_poses
from adele_ns.utils.devices import choose_device


@dataclass
class Check(CaptureOptions, ParsingOptions):
    """Says what is understood of a capture, and draws the region that would be reconstructed over a few photos."""

    data: tyro.conf.Positional[Path] = field(kw_only=True)
    """The capture's folder, or a video."""
    preset: Literal["adele", "adele-fast", "adele-paper", "adele-scene"] = "adele"
    """The method that would be trained, which decides how the region is found."""
    output: Path | None = None
    """Where to save the picture. By default, outputs/NAME/check.jpg."""

    def main(self) -> None:
        with tempfile.TemporaryDirectory(prefix="adele-") as folder:
            self._check(Inputs(self.data, Path(folder), self))

    def _check(self, inputs: Inputs) -> None:
        preset, device = PRESETS[self.preset], choose_device("auto")
        inputs.derive(self, preset.finds_subject, device)
        scene = Scene(inputs.read(), self, device.type == "cuda")
        views, summary = scene.load_train_views()
        print("\n".join(summary), flush=True)
        require_fitting_poses(views, scene.capture.listing.source)
        depths = starting_depths(scene, self, preset.wants_depth, device)
        try:
            flaws = screen(views)
            region = scene.region or place_region(views[flaws == 0], depths, preset.settings)[0]
        except AdeleError as error:
            raise AdeleError(f"{scene.capture.listing.source}: {error}") from error
        for line in describe_flaws(scene.names, flaws):
            print(line)
        print(f"Region: {_described(region, scene.capture.model_to_input)}, {'as given' if scene.region else 'found'}")
        output = self.output or self._default_output()
        try:
            output.parent.mkdir(parents=True, exist_ok=True)
            draw_region(views, flaws, region).save(output, quality=90)
        except (OSError, ValueError) as error:
            raise AdeleError(f"Cannot write {output}: {error}") from error
        print(f"Picture: {output}")

    def _default_output(self) -> Path:
        folder = Finder(self.data).root.resolve()
        output = Path("outputs", folder.name, "check.jpg")
        inside_the_capture = output.resolve().is_relative_to(folder)
        return Path(tempfile.mkdtemp(prefix="adele-"), output.name) if inside_the_capture else output


def _described(region: Region, model_to_input: np.ndarray) -> str:
    """The region's bounds in the user's frame, as the region option takes them."""
    corners = points_in_input(region.corners(), model_to_input)
    decimals = max(0, 3 - int(np.floor(np.log10(np.ptp(corners, axis=0).max()))))
    return "within " + " ".join(f"{value:.{decimals}f}" for value in (*corners.min(0), *corners.max(0)))
