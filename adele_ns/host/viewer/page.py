"""The web page of a run, from before its photos are read until after it ends."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Event, Thread
from typing import ClassVar

from nerfstudio.configs.base_config import ViewerConfig
from viser._messages import NotificationMessage, RemoveNotificationMessage, ResetGuiMessage, SetGuiPanelLabelMessage

from adele_ns.host.options import TrainerOptions
from adele_ns.host.viewer.notice import Notice, stage_notice
from adele_ns.host.viewer.photos import Photos
from adele_ns.host.viewer.server import Server
from adele_ns.utils.console import say
from adele_ns.utils.progress import Stage

TICK_SECONDS = 0.25
OUTCOME = "outcome"


class Page:
    """Shows the stage that is under way, or else the outcome. AdeleViewer adds the pictures and the controls."""

    _open: ClassVar[dict[Path, "Page"]] = {}

    @classmethod
    def of(cls, run: TrainerOptions) -> "Page":
        """Opened on the first call. nerfstudio hands only the config from planning a run to training it."""
        folder = run.get_base_dir()
        if folder not in cls._open:
            cls._open[folder] = cls(folder, run.viewer)
        return cls._open[folder]

    def __init__(self, folder: Path, config: ViewerConfig) -> None:
        self.folder = folder
        self.outcome: Notice | None = None
        self.server = Server(config.websocket_host, config.websocket_port or config.websocket_port_default)
        self.server.broadcast(RemoveNotificationMessage(OUTCOME))  # a browser may be left from an earlier run
        gui = self.server.gui
        # Without nerfstudio's title bar, whose logo comes from the internet.
        gui.configure_theme(control_layout="collapsible", dark_mode=True, brand_color=(255, 211, 105))
        self._status, self._bar = (
            gui.add_markdown(Notice("Reading the files").markdown()),
            gui.add_progress_bar(0, visible=False),
        )
        self.photos = Photos(self.server, config)
        self._closed = Event()
        Thread(target=self._keep_current, daemon=True).start()
        say(f"Viewer: http://{config.websocket_host}:{self.server.get_port()}")
        if config.make_share_url:
            self.server.request_share_url()

    def _keep_current(self) -> None:
        shown = None
        while not self._closed.wait(TICK_SECONDS):
            stages = Stage.under_way.copy()
            notice = self.outcome or (stage_notice(stages) if stages else None)
            if notice and notice != shown:
                self._status.content, shown = notice.markdown(), notice
                self._bar.visible = not self.outcome and stages[-1].total > 0
                if self._bar.visible:
                    self._bar.value = 100 * stages[-1].done / stages[-1].total

    def close(self) -> None:
        """Leave the outcome in the browsers. Without a server, they keep only the title and the notifications."""
        if self._closed.is_set():
            return
        self._closed.set()
        self._open.pop(self.folder, None)
        outcome = self.outcome or Notice("The run was stopped")
        text = outcome.text.encode(errors="replace").decode()  # a file's name need not be Unicode
        notification = NotificationMessage("show", OUTCOME, outcome.title, text, False, True, False, None)
        self.server.part([ResetGuiMessage(), SetGuiPanelLabelMessage(outcome.title), notification])


@contextmanager
def served(run: TrainerOptions) -> Iterator[Page | None]:
    """The run's page, if it has the viewer. A failure in the block closes it, and is left on it."""
    page = Page.of(run) if run.is_viewer_enabled() else None
    try:
        yield page
    except BaseException as error:
        if page:
            by_signal = isinstance(error, KeyboardInterrupt) or isinstance(getattr(error, "code", None), int)
            if not (page.outcome or by_signal):
                page.outcome = Notice("The run has failed", str(error) or type(error).__name__)
            page.close()
        raise
