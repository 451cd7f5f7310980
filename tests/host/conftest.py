"""One small run, made by the real `ns-train`, and two ways to run a command."""

import re
import shutil
import signal
import subprocess
import sys
import time
from importlib import import_module
from importlib.metadata import entry_points

import pytest

from adele_ns.demo.scene import write_scene
from adele_ns.utils.launch import script

SMALL = [
    "--max-num-iterations=300",
    "--pipeline.model.settings.grid.start-points=8000",
    "--pipeline.model.settings.grid.max-points=20000",
    *["--pipeline.model.settings.grid.refine", "0.2", "0.6"],
    "--pipeline.model.settings.mesh.pixels=1024",
    "--pipeline.model.settings.volume.samples-per-step=4096",
]
PATIENCE = 600

# A shell's background job ignores Ctrl-C, and the commands that the tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


class Process:
    """An installed command, running with its output in a file."""

    def __init__(self, folder, name, *arguments):
        folder.mkdir(exist_ok=True)
        self.log = folder / f"{name}-{time.monotonic_ns()}.log"
        with self.log.open("w") as log:
            command = [script(name), *map(str, arguments)]
            self.child = subprocess.Popen(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    @property
    def output(self):
        return self.log.read_text()

    def wait_until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not (result := condition()):
            assert self.child.poll() is None and time.monotonic() < deadline, self.output
            time.sleep(0.02)
        return result

    def viewer_url(self):
        return self.wait_until(lambda: re.search(r"Viewer: (\S+)\n", self.output))[1]

    def finish(self, status=0):
        assert self.child.wait(PATIENCE) == status, self.output
        assert "Traceback" not in self.output, self.output
        return self.output


@pytest.fixture(scope="session")
def small():
    """Options for a run of a few seconds."""
    return SMALL


@pytest.fixture(scope="session")
def capture(tmp_path_factory):
    return write_scene(tmp_path_factory.mktemp("project") / "teapot", views=16, size=(128, 96), test_views=2)


@pytest.fixture(scope="session")
def trained(capture):
    """The folder of a finished run, with all its checkpoints. Tests must leave it as it is."""
    options = [*SMALL, "--save-only-latest-checkpoint=False"]
    Process(capture.parent, "ns-train", "adele", "--data", capture.name, *options).finish()
    (config,) = capture.parent.glob("outputs/teapot/adele/*/config.yml")
    return config.parent


@pytest.fixture(scope="session")
def step_at(trained):
    """The step of the checkpoint after each tenth of the run, from 1 to 10."""
    return dict(enumerate(sorted(int(path.stem[5:]) for path in trained.glob("nerfstudio_models/*")), start=1))


@pytest.fixture
def copy_run(trained, step_at, tmp_path):
    """Copies the run elsewhere, with only the checkpoints from the given tenths of it."""

    def copy(*tenths):
        folder = tmp_path / "moved [run]"
        (folder / "nerfstudio_models").mkdir(parents=True)
        shutil.copy(trained / "config.yml", folder)
        for tenth in tenths or [10]:
            shutil.copy(trained / f"nerfstudio_models/step-{step_at[tenth]:09d}.ckpt", folder / "nerfstudio_models")
        return folder

    return copy


@pytest.fixture
def launch(tmp_path):
    """Starts a command as its own process, in a folder that holds neither photos nor runs."""
    processes = []

    def start(name, *arguments):
        processes.append(Process(tmp_path / "elsewhere", name, *arguments))
        return processes[-1]

    yield start
    for process in processes:
        process.child.kill()
        process.child.wait()


@pytest.fixture
def call(tmp_path, monkeypatch):
    """Calls a command's entry point in this process, which saves importing nerfstudio again."""
    from adele_ns.host.hooks import install_hooks

    monkeypatch.chdir(tmp_path)

    def run(name, *arguments):
        (entry,) = entry_points(group="console_scripts", name=name)
        main = entry.load()
        install_hooks()  # in a process of its own, the script's import discovers the plugin and does this
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        monkeypatch.setattr(import_module("nerfstudio.utils.writer"), "EVENT_WRITERS", [])
        main()

    return run
