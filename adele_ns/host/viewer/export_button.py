"""The button that exports the run as it stands."""

import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import CancelledError
from pathlib import Path
from threading import Thread

from nerfstudio.viewer.control_panel import ControlPanel
from scipy.spatial.transform import Rotation
from viser import Icon, ViserServer

from adele_ns.errors import AdeleError
from adele_ns.utils.console import say

EXPORT = "nerfstudio.scripts.exporter"


class ExportButton:
    """Runs `ns-export adele-mesh` in a process of its own, so that training goes on whatever happens to it."""

    def __init__(self, server: ViserServer, panel: ControlPanel, run_dir: Path, save: Callable[[], None]) -> None:
        """`panel` has the crop box, and `save` brings the run's checkpoints up to date."""
        self.panel, self.run_dir, self.save = panel, run_dir, save
        self.button = server.gui.add_button("Export mesh", icon=Icon.PACKAGE_EXPORT)
        self.status = server.gui.add_text("Export", "", disabled=True, visible=False)
        # Not a daemon: a run that ends meanwhile waits for its export.
        self.button.on_click(lambda _: Thread(target=self._on_click, daemon=False).start())

    def _on_click(self) -> None:
        self.button.disabled = True
        try:
            crop = self._crop_options()
            self._report(f"done, {'cropped, ' if crop else ''}in {self._export(crop)}")
        except (AdeleError, OSError, CancelledError) as error:
            self._report(f"failed. {str(error) or 'The run has ended.'}")
        finally:
            self.button.disabled = False

    def _crop_options(self) -> list[str]:
        if not self.panel.crop_viewport:
            return []
        box = self.panel.crop_obb
        angles = Rotation.from_matrix(box.R.numpy()).as_euler("xyz")
        values = {"center": box.T.tolist(), "rotation": angles, "scale": box.S.tolist()}
        # Without exponents: the parser would take -1e-05 for an option.
        return [word for name, xyz in values.items() for word in (f"--obb-{name}", *(f"{x:.9f}" for x in xyz))]

    def _export(self, crop: list[str]) -> Path:
        self.save()
        folder = self.run_dir / "exports" / time.strftime("%Y-%m-%d_%H%M%S")
        self._report("under way...")
        places = ["--load-config", str(self.run_dir / "config.yml"), "--output-dir", str(folder)]
        command = [sys.executable, "-m", EXPORT, "adele-mesh", *places, *crop]
        result = subprocess.run(command, cwd=sys.prefix, capture_output=True, text=True)  # -m imports from cwd
        if result.returncode:
            raise AdeleError(result.stderr.strip().rpartition("\n")[2] or f"exit status {result.returncode}")
        return folder

    def _report(self, text: str) -> None:
        self.status.value, self.status.visible = text, True
        say(f"\nExport: {text}")
