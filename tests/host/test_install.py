"""The built package, outside the checkout.

Its dependencies are resolved, but borrowed from the environment that runs the tests. With ADELE_FRESH_INSTALL=1 they
are installed too, which takes gigabytes for each test.
"""

import os
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

from adele_ns.utils.launch import script

pytestmark = pytest.mark.install
CHECKOUT = Path(__file__).parents[2]
# Root writes to read-only folders unless it gives up that power.
AS_A_USER = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


class Environment:
    def __init__(self, folder, installer):
        run(sys.executable, "-m", "venv", "--without-pip", folder)
        self.bin = folder / "bin"
        (self.packages,) = folder.glob("lib/*/site-packages")
        python = f"--python={self.bin / 'python'}"
        self.pip = lambda verb, *arguments: run(
            *([script("uv"), "pip", verb, python] if installer == "uv" else [script("pip"), python, verb]), *arguments
        )

    def install(self, source):
        if os.environ.get("ADELE_FRESH_INSTALL"):
            self.pip("install", source)
            return
        self.pip("install", "--no-deps", "--no-compile", source, "nerfstudio==1.1.5")
        # A folder named in a .pth file is searched, but its own .pth files, such as the checkout's, are not read.
        borrowed = self.packages.parent / "borrowed"
        borrowed.mkdir()
        for path in Path(sysconfig.get_path("purelib")).iterdir():
            if not any(name in path.name for name in ("adele", "nerfstudio")):
                (borrowed / path.name).symlink_to(path)
        (self.packages / "borrowed.pth").write_text(str(borrowed))

    def nerfstudios_files(self):
        paths = [*self.bin.glob("ns-*"), *self.packages.glob("nerfstudio/**/*.py")]
        return {path: path.read_bytes() for path in paths}


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A git repository of the working tree, free of build products."""
    folder = tmp_path_factory.mktemp("repository")
    git = ["git", f"--git-dir={folder / '.git'}", f"--work-tree={CHECKOUT}"]
    run("git", "init", folder)
    run(*git, "add", "--all")
    run(*git, "-c", "user.name=Test", "-c", "user.email=test@example.org", "commit", "--message=Test")
    return f"git+{folder.as_uri()}"


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(script("pip"), "wheel", "--no-deps", "--wheel-dir", folder, repository)
    return next(folder.iterdir())


def test_the_wheel_holds_every_module_under_one_name(wheel):
    sources = {str(path.relative_to(CHECKOUT)) for path in CHECKOUT.glob("adele_ns/**/*.py")}
    sources |= {f"adele_ns/method_configs/{path.name}" for path in CHECKOUT.glob("method_configs/*.py")}
    assert {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name} == sources


def test_the_wheels_dependencies_resolve_from_nothing(wheel, tmp_path):
    (tmp_path / "requirements.in").write_text(wheel.as_uri())
    pins = run(script("uv"), "pip", "compile", f"--python={sys.executable}", tmp_path / "requirements.in")
    assert "\nnerfstudio==1.1.5" in pins and "\nnumba==" in pins


def test_works_from_read_only_site_packages(wheel, tmp_path):
    environment = Environment(tmp_path / "venv", "pip")
    environment.install(wheel)
    run("chmod", "-R", "a-w", environment.packages)
    variables = {name: value for name, value in os.environ.items() if name not in ("NUMBA_CACHE_DIR", "PYTHONPATH")}
    options = {"cwd": tmp_path, "env": variables | {"XDG_CACHE_HOME": str(tmp_path / "cache")}}
    try:
        brief = ["--views=12", "--size", "96", "72", "--steps=60"]
        demo = run(*AS_A_USER, environment.bin / "adele", "demo", *brief, **options)
        (config,) = tmp_path.rglob("config.yml")
        places = ["--load-config", config, "--output-dir=asset", "--texture-size=128"]
        run(*AS_A_USER, environment.bin / "ns-export", "adele-mesh", *places, **options)
    finally:
        run("chmod", "-R", "u+w", environment.packages)
    assert " watertight" in demo and (tmp_path / "asset/mesh.glb").exists()
    assert list((tmp_path / "cache").rglob("*.nbi")) and not list(environment.packages.rglob("*.nbi"))


@pytest.mark.parametrize(("installer", "source"), [("uv", "wheel"), ("uv", "repository"), ("pip", "repository")])
def test_installs_and_leaves_nerfstudio_whole(installer, source, request, tmp_path):
    environment = Environment(tmp_path / "venv", installer)
    environment.install(request.getfixturevalue(source))
    assert "adele-mesh" in run(environment.bin / "ns-export", "--help", cwd=tmp_path)
    before = environment.nerfstudios_files()
    environment.pip("uninstall", "adele-nerfstudio", *(["--yes"] if installer == "pip" else []))
    assert environment.nerfstudios_files() == before
    assert not [*environment.packages.glob("*adele*"), *environment.bin.glob("*adele*")]
    if source == "wheel":  # every case has left the same files
        listing = run(environment.bin / "ns-export", "--help", cwd=tmp_path)
        assert "poisson" in listing and "adele-mesh" not in listing
