"""`ns-export adele-mesh`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import tyro

from adele_ns.export.options import ExportOptions
from adele_ns.export.ownership import Folder
from adele_ns.utils.console import reported_failures, say


@dataclass
class ExportAdeleMesh:
    """Export an ADELE run as a watertight mesh and a textured asset."""

    load_config: Path
    """The run's config.yml."""
    output_dir: Path
    """Where the files go."""
    data: Path | None = None
    """Where the run's photos are, if they have moved."""
    options: Annotated[ExportOptions, tyro.conf.arg(name="")] = field(default_factory=ExportOptions)

    def main(self) -> None:
        from adele_ns.export.asset import export_asset
        from adele_ns.host.run import open_run

        with reported_failures("Lower --texture-size or --target-num-faces."):
            self.options.check()
            Folder(self.output_dir).require_room(self.options.formats)
            run = open_run(self.load_config, self.data)
            if run.step + 1 < run.config.max_num_iterations:
                say(f"This run is unfinished: exporting step {run.step + 1} of {run.config.max_num_iterations}.")
            views = held_out = None
            if run.has_photos:
                views = run.train_views()
                held_out = run.eval_views() if run.datamanager.has_held_out_views else None
            else:
                say(f"The photos are not at {run.config.data}, so colours come from the model. --data names them.")
            export_asset(
                run.reconstruction, run.model_to_input, self.output_dir, self.options, views, held_out, run.bearings
            )
