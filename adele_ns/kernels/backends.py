"""Which implementation of a kernel runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

import torch

from adele_ns.errors import AdeleError
from adele_ns.kernels.choice import BackendChoice

KERNELS = ("hash_encoding", "raster", "patches", "marching", "delaunay")
OLDEST_TRITON_CARD = (7, 0)
"""The least compute capability for which PyTorch itself uses Triton."""
LOAD_FAILURE = "does not load"


@dataclass(frozen=True, eq=False)
class Backend:
    name: str
    path: str
    """Its module for a kernel, under adele_ns.kernels."""
    kernels: tuple[str, ...]
    device: str | None
    """The type of device that holds its arguments; None for any."""
    source: str = ""
    """pip's arguments for the library of the same name, if it is not part of every install."""

    @property
    def external(self) -> bool:
        return self.path.startswith("external.")

    @property
    def installed(self) -> bool:
        return not self.source or find_spec(self.name) is not None

    def module(self, kernel: str) -> ModuleType:
        return import_module(f"adele_ns.kernels.{self.path.format(kernel)}")


_BUILD = "--no-build-isolation git+https://github.com/"
BACKENDS = {
    backend.name: backend
    for backend in (
        Backend(
            "tinycudann",
            "external.tinycudann",
            ("hash_encoding",),
            "cuda",
            f"{_BUILD}NVlabs/tiny-cuda-nn/#subdirectory=bindings/torch",
        ),
        Backend("nvdiffrast", "external.nvdiffrast", ("raster",), "cuda", f"{_BUILD}NVlabs/nvdiffrast"),
        Backend("radfoam", "external.radfoam", ("delaunay",), "cuda", "git+https://github.com/theialab/radfoam"),
        Backend("triton", "gpu.{}", ("hash_encoding", "raster", "patches"), "cuda", "triton"),
        Backend("numba", "cpu.{}", KERNELS, "cpu"),
        Backend("reference", "reference.{}", KERNELS, None),
    )
}
"""In order of preference. The external ones run only when they are named."""

_forced: list[Backend] = []
_selected: dict[tuple[str, str], Backend] = {}


def offering(kernel: str) -> list[Backend]:
    return [backend for backend in BACKENDS.values() if kernel in backend.kernels]


@cache
def obstacle(backend: Backend, kernel: str, device: torch.device) -> str | None:
    """Why a back end cannot run one of its kernels for tensors on a device; None if it can."""
    if not backend.installed:
        where = "" if device.type == "cuda" else ", and needs a CUDA device"
        return f"is not installed{where}: pip install {backend.source}"
    if backend.device == "cuda" and device.type != "cuda":
        return "needs a CUDA device"
    if backend.device == "cpu" and device.type != "cpu" and kernel != "delaunay":  # which is worth the copy
        return "runs only on the CPU"
    if backend.name == "triton" and torch.cuda.get_device_capability(device) < OLDEST_TRITON_CARD:
        return "needs a card of compute capability {}.{} or later".format(*OLDEST_TRITON_CARD)
    if backend.source:
        try:
            backend.module(kernel)
            if backend.name == "triton":  # builds its launcher, which takes a C compiler and Python's headers
                import_module("triton.runtime").driver.active.get_current_target()
        except Exception as error:  # a library built for another PyTorch or card may raise anything
            return f"{LOAD_FAILURE}: {type(error).__name__}: {error}"
    return None


def defaults(kernel: str) -> list[Backend]:
    """The back ends that run without being named, in order of preference."""
    return [backend for backend in offering(kernel) if not backend.external]


@cache
def preferred(kernel: str, device: torch.device) -> Backend:
    """The first default back end that can run."""
    return next(backend for backend in defaults(kernel) if obstacle(backend, kernel, device) is None)


def in_use(kernel: str, device: torch.device) -> Backend:
    if _forced and kernel in _forced[-1].kernels:
        return _forced[-1]
    return _selected.get((kernel, device.type)) or preferred(kernel, device)


@cache
def _module(backend: Backend, kernel: str) -> ModuleType:
    return backend.module(kernel)


def implementation(kernel: str, device: torch.device) -> ModuleType:
    """The module that runs a kernel on a device, imported on first use."""
    return _module(in_use(kernel, device), kernel)


def own_implementation(kernel: str, device: torch.device) -> ModuleType:
    """The module to which an external back end leaves what its library cannot do."""
    return _module(preferred(kernel, device), kernel)


def select(choice: BackendChoice, device: torch.device | str) -> None:
    """Follow the user's choice on devices of this type, from now on."""
    device = torch.device(device)
    for kernel, name in asdict(choice).items():
        _selected.pop((kernel, device.type), None)
        if name != "auto":
            if reason := obstacle(BACKENDS[name], kernel, device):
                raise AdeleError(f"The back end {name} {reason}")
            _selected[kernel, device.type] = BACKENDS[name]


@contextmanager
def using(backend: Backend | str) -> Iterator[None]:
    """Run the kernels that a back end has on that back end, in every thread and whatever the device."""
    _forced.append(BACKENDS[backend] if isinstance(backend, str) else backend)
    try:
        yield
    finally:
        _forced.pop()
