"""`adele evaluate`. The libraries that scoring needs are slow to import, so they wait until it runs."""

import json
import math
import sys
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import tyro

from adele_ns.errors import AdeleError

Protocol = Literal["standard", "dtu", "blendedmvs", "stanford-orb", "tanks-and-temples"]


@dataclass
class Evaluate:
    """Measure a mesh: its topology and triangles, its distance from a true surface, and its likeness to the photos."""

    mesh: Annotated[Path, tyro.conf.Positional, tyro.conf.arg(metavar="MESH")]
    """PLY, OBJ, STL or GLB, in the frame and units of the poses."""
    data: Path | None = None
    """The capture. Its training cameras decide what is scored, and how wide a pixel is."""
    truth: Path | None = None
    """The true mesh or point cloud. By default the capture's truth/mesh.ply, if it has one."""
    protocol: Protocol = "standard"
    """Whose definition of the distance to follow."""
    threshold: float | None = None
    """The F-score's distance, in the report's unit, if not the protocol's own."""
    load_config: Path | None = None
    """A run's config.yml. It adds PSNR and SSIM, and stands in for --data."""
    output_dir: Path | None = None
    """Where MESH.evaluation.json and MESH.error.png go. By default, beside the mesh."""

    def main(self) -> None:
        with redirect_stdout(sys.stderr):  # standard output carries the JSON alone
            figures = self.run()
        print(json.dumps(figures, indent=1))

    def run(self) -> dict[str, Any]:
        """Write the report and the picture, and return the figures."""
        if self.threshold is not None and not 0 < self.threshold < math.inf:
            raise AdeleError("--threshold must be positive.")
        from adele_ns.evaluation.report import report

        folder = self.output_dir or self.mesh.parent
        picture = folder / f"{self.mesh.name}.error.png"
        figures = report(self.mesh, self.data, self.truth, self.protocol, self.threshold, self.load_config, picture)
        figures = {name: _for_json(value) for name, value in figures.items()}
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{self.mesh.name}.evaluation.json").write_text(json.dumps(figures, indent=1))
        return figures


def _for_json(value: Any) -> Any:
    """Six digits. JSON has no NaN."""
    if not isinstance(value, float):
        return value
    return float(f"{value:.6g}") if math.isfinite(value) else None
