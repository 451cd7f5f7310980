"""Choosing back ends, with stand-ins for the card and the optional libraries."""

from dataclasses import replace
from types import SimpleNamespace
from typing import get_args, get_type_hints

import pytest
import torch

from adele_ns.errors import AdeleError
from adele_ns.kernels import backends
from adele_ns.kernels.backends import BACKENDS, KERNELS, implementation, in_use, obstacle, offering, select, using
from adele_ns.kernels.choice import BackendChoice

CPU, CUDA = torch.device("cpu"), torch.device("cuda")


@pytest.fixture
def machine(monkeypatch):
    """A recent card, and only Triton installed."""
    machine = SimpleNamespace(installed={"triton"}, broken=set(), card=(9, 0))
    driver = SimpleNamespace(active=SimpleNamespace(get_current_target=lambda: None))

    def load(name):
        if name.rpartition(".")[2] in machine.broken:
            raise OSError("undefined symbol")
        return SimpleNamespace(__name__=name, driver=driver)

    monkeypatch.setattr(backends, "find_spec", lambda name: name in machine.installed or None)
    monkeypatch.setattr(backends, "import_module", load)
    monkeypatch.setattr(backends, "_selected", {})
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: machine.card)
    for name, each in BACKENDS.items():
        monkeypatch.setitem(BACKENDS, name, replace(each))  # what is cached is keyed by identity
    backends.preferred.cache_clear()
    yield machine
    backends.preferred.cache_clear()


def names(device):
    return [in_use(kernel, device).name for kernel in KERNELS]


def test_the_defaults(machine):
    assert names(CPU) == ["numba"] * 5
    assert names(CUDA) == ["triton", "triton", "triton", "reference", "numba"]
    assert implementation("raster", CUDA).__name__ == "adele_ns.kernels.gpu.raster"


@pytest.mark.parametrize("lack", [{"installed": set()}, {"card": (6, 1)}, {"broken": {"runtime"}}])
def test_the_reference_stands_in_for_triton(machine, lack):
    vars(machine).update(lack)
    assert names(CUDA) == ["reference"] * 4 + ["numba"]


def test_installed_libraries_run_only_when_named(machine):
    machine.installed |= {"tinycudann", "nvdiffrast", "radfoam"}
    machine.broken.add("nvdiffrast")
    assert names(CUDA) == ["triton", "triton", "triton", "reference", "numba"]
    select(BackendChoice(hash_encoding="tinycudann", delaunay="radfoam"), CUDA)
    assert names(CUDA) == ["tinycudann", "triton", "triton", "reference", "radfoam"]
    assert names(CPU) == ["numba"] * 5
    assert "undefined symbol" in obstacle(BACKENDS["nvdiffrast"], "raster", CUDA)
    assert backends.own_implementation("hash_encoding", CUDA).__name__ == "adele_ns.kernels.gpu.hash_encoding"


def test_a_choice_holds_for_its_kernel_and_device_until_the_next(machine):
    select(BackendChoice(raster="reference"), "cuda:1")
    assert names(CUDA)[:2] == ["triton", "reference"]
    assert names(CPU) == ["numba"] * 5
    select(BackendChoice(), CUDA)
    assert names(CUDA)[:2] == ["triton", "triton"]


@pytest.mark.parametrize(
    ("choice", "device", "message"),
    [
        (BackendChoice(hash_encoding="tinycudann"), CUDA, "pip install .*tiny-cuda-nn"),
        (BackendChoice(raster="nvdiffrast"), CPU, "needs a CUDA device: pip install .*nvdiffrast"),
        (BackendChoice(delaunay="radfoam"), CUDA, "pip install .*radfoam"),
        (BackendChoice(raster="triton"), CPU, "needs a CUDA device"),
        (BackendChoice(raster="numba"), CUDA, "only on the CPU"),
    ],
)
def test_asking_for_what_cannot_run_says_why(machine, choice, device, message):
    with pytest.raises(AdeleError, match=message):
        select(choice, device)


def test_forcing_a_back_end_leaves_the_kernels_that_it_lacks(machine):
    with using("triton"):
        assert names(CPU) == ["triton"] * 3 + ["numba"] * 2
    assert names(CPU) == ["numba"] * 5


def test_the_flags_offer_what_the_table_has():
    for kernel, hint in get_type_hints(BackendChoice).items():
        assert get_args(hint) == ("auto", *(each.name for each in offering(kernel)))
