"""The Export tab, which exports the run as it stands and hands the files to the browser."""

import io
import sys
import time
from collections.abc import Callable
from pathlib import Path
from subprocess import PIPE, STDOUT, Popen
from threading import Lock, Thread
from typing import get_args
from zipfile import ZipFile

from nerfstudio.viewer.control_panel import ControlPanel
from nerfstudio.viewer.export_panel import populate_mesh_tab, populate_point_cloud_tab
from scipy.spatial.transform import Rotation
from viser import ClientHandle, GuiEvent, Icon, ViserServer

from adele_ns.errors import AdeleError
from adele_ns.export.options import ExportOptions, Format
from adele_ns.export.ownership import PREVIEW, REPORT
from adele_ns.host.viewer.notice import Notice
from adele_ns.utils.console import say

EXPORT = "nerfstudio.scripts.exporter"


class ExportTab:
    """Runs `ns-export adele-mesh` in a process of its own, so that training goes on whatever happens to it."""

    def __init__(self, server: ViserServer, panel: ControlPanel, config_path: Path, save: Callable[[], None]) -> None:
        """`panel` has the crop box, and `save` brings the run's checkpoints up to date."""
        self.panel, self.config_path, self.save, gui = panel, config_path, save, server.gui
        self.formats = {
            name: gui.add_checkbox(name.upper(), name in ExportOptions.formats) for name in get_args(Format)
        }
        self.height = gui.add_text("Height", "", hint="The real height, such as 168mm, in mm, cm, m or in. Optional.")
        self.button = gui.add_button("Export mesh", icon=Icon.PACKAGE_EXPORT)
        self.status = gui.add_markdown("<small>With Control > Crop Viewport, it keeps what is in the box.</small>")
        self._under_way = Lock()
        self.button.on_click(self._on_click)
        for name, populate in {"Point cloud": populate_point_cloud_tab, "Poisson mesh": populate_mesh_tab}.items():
            with gui.add_folder(f"{name}, by nerfstudio", expand_by_default=False):
                populate(server, panel, config_path, False)

    def close(self) -> None:
        """Waits for an export that is under way."""
        with self._under_way:
            self.button.disabled = True

    def _on_click(self, event: GuiEvent) -> None:
        if self._under_way.acquire(blocking=False):  # a double click arrives before the button is disabled
            self.button.disabled = True
            Thread(target=self._export_for, args=[event.client]).start()

    def _export_for(self, client: ClientHandle) -> None:
        try:
            options, cropped = self._options(), self.panel.crop_viewport
            self._report("Export under way")
            self.save()
            folder = self.config_path.parent / "exports" / time.strftime("%Y-%m-%d_%H%M%S")
            self._run([f"--output-dir={folder}", *options])
            client.send_file_download(*_download(folder))
            self._report("Export done", f"{'Cropped, in' if cropped else 'In'} {folder}")
        except (AdeleError, OSError) as error:
            self._report("Export failed", str(error))
        finally:
            self._under_way.release()
            self.button.disabled = False

    def _options(self) -> list[str]:
        formats, height = tuple(name for name, box in self.formats.items() if box.value), self.height.value.strip()
        ExportOptions(formats=formats, height=height or None).check()  # at once: the command is slow to start
        words = ["--formats", *formats, *([f"--height={height}"] if height else [])]
        if self.panel.crop_viewport:
            box = self.panel.crop_obb
            angles = Rotation.from_matrix(box.R.numpy()).as_euler("xyz")
            for name, xyz in {"center": box.T.tolist(), "rotation": angles, "scale": box.S.tolist()}.items():
                words += [f"--obb-{name}", *(f"{x:.9f}" for x in xyz)]  # the parser would take -1e-05 for an option
        return words

    def _run(self, options: list[str]) -> None:
        """Shows the command's latest line."""
        python = [sys.executable, "-W", "ignore", "-m", EXPORT]  # -m imports from the working directory
        command, log = [*python, "adele-mesh", f"--load-config={self.config_path}", *options], ""
        with Popen(command, cwd=sys.prefix, stdout=PIPE, stderr=STDOUT, errors="replace") as process:
            for line in process.stdout or ():
                log += line
                self.status.content = Notice("Export under way", line).markdown()
        if process.returncode:
            _, ours, message = f"\n{log}".partition("\nError: ")
            raise AdeleError(message.strip() if ours else f"{log}Exit status {process.returncode}.")

    def _report(self, title: str, text: str = "") -> None:
        self.status.content = Notice(title, text).markdown()
        say(f"\n{title}. {text}".rstrip())


def _download(folder: Path) -> tuple[str, bytes]:
    """A name and its content. Several files go as one archive: browsers block a second download."""
    paths = [path for path in sorted(folder.iterdir()) if path.name not in (PREVIEW, REPORT)]
    if len(paths) == 1:
        return paths[0].name, paths[0].read_bytes()
    content = io.BytesIO()
    with ZipFile(content, "w") as archive:
        for path in paths:
            archive.write(path, path.name)
    return "mesh.zip", content.getvalue()
