"""Drivers, cards and their memory, with stand-ins that answer in PyTorch's and the libraries' own words."""

from types import SimpleNamespace

import pytest
import torch

from adele_ns.diagnostics import doctor
from adele_ns.errors import AdeleError
from adele_ns.sources.vggt.network import Network
from adele_ns.utils import devices
from adele_ns.utils.console import reported_failures
from adele_ns.utils.devices import choose_device, require_room_for_photos

CPU, CUDA = torch.device("cpu"), torch.device("cuda", 0)
TOO_OLD = "The NVIDIA driver on your system is too old (found version {}). Please update your GPU driver"


@pytest.fixture
def machine(monkeypatch):
    machine = SimpleNamespace(error=None, cards=[(8, 9)], built="sm_75 sm_80 sm_86 sm_90a sm_100", free=0, cached=0)

    def init():
        raise RuntimeError(machine.error)

    monkeypatch.setattr(torch.version, "cuda", "13.0")
    for name, answer in {
        "init": init,
        "is_available": lambda: not machine.error,
        "device_count": lambda: len(machine.cards),
        "get_arch_list": lambda: machine.built.split(),
        "get_device_capability": lambda index: machine.cards[index],
        "get_device_name": lambda index: f"Card {index}",
        "mem_get_info": lambda device: (machine.free, 24e9),
        "memory_reserved": lambda device: 5e9 + machine.cached,
        "memory_allocated": lambda device: 5e9,
    }.items():
        monkeypatch.setattr(torch.cuda, name, answer)
    monkeypatch.setattr(doctor, "trials", lambda *_, **__: [])
    devices._say_once.cache_clear()
    return machine


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"error": TOO_OLD.format(12040)}, r"supports CUDA 12\.4, but .* CUDA 13\.0\. Update the driver, or .*cu126"),
        ({"error": TOO_OLD.format(11080)}, r"supports CUDA 11\.8, .* Update the driver\.$"),
        ({"error": "Unexpected error from cudaGetDeviceCount(). Error 803"}, "nvidia-smi .* Error 803"),
        ({"cards": [(6, 1)]}, r"capability 6\.1, but .* 7\.5, 8\.0, 8\.6, 9\.0, 10\.0\. .*cu126"),
        ({"cards": [(7, 0)], "built": "sm_75 compute_120"}, "cu126"),
        ({"cards": [(3, 5)]}, "No current build"),
        ({"cards": [(12, 0)]}, "a newer CUDA"),
    ],
)
def test_an_unusable_gpu_is_explained(machine, capsys, fault, message):
    vars(machine).update(fault)
    assert choose_device("auto") == choose_device("auto") == CPU
    said = capsys.readouterr().out
    with pytest.raises(AdeleError, match=message) as refusal:
        choose_device("cuda")
    assert said == f"Using the CPU, since the GPU cannot be used. {refusal.value}\n"
    with pytest.raises(AdeleError, match=message):
        doctor.Doctor().main()
    assert "All is well" not in capsys.readouterr().out
    doctor.Doctor("cpu").main()


@pytest.mark.parametrize("error", ["Found no NVIDIA driver on your system. Please check", "No CUDA GPUs are available"])
def test_having_no_card_is_no_fault(machine, capsys, error):
    machine.error = error
    assert choose_device("auto") == CPU and not capsys.readouterr().out
    doctor.Doctor().main()


@pytest.mark.parametrize(("card", "built"), [((8, 9), "sm_86"), ((12, 0), "sm_90 compute_90"), ((9, 4), "gfx942")])
def test_a_card_that_the_build_serves_is_used(machine, card, built):
    machine.cards, machine.built = [card], built
    assert choose_device("auto") == CUDA


def test_every_card_of_a_run_is_checked(machine):
    machine.cards = [(8, 6), (6, 1), (8, 6)]
    assert choose_device("auto") == CUDA
    with pytest.raises(AdeleError, match="Card 1 has compute capability"):
        choose_device("auto", 2)


def test_photos_that_do_not_fit_are_refused_with_the_share_that_would(machine):
    machine.free = machine.cached = 2.5e9
    require_room_for_photos(CUDA, 490_000_000)
    require_room_for_photos(CPU, 10**12)
    with pytest.raises(AdeleError, match=r"need 9\.0 GB on cuda:0 .* 5\.0 GB are free.*max-megapixels .* 50%"):
        require_room_for_photos(CUDA, 10**9)


def test_vggt_can_reuse_what_its_first_pass_left_in_the_cache(machine):
    network = SimpleNamespace(device=CUDA)
    machine.free = 18e9
    first = Network.capacity(network)
    machine.free, machine.cached = 1e9, 17e9
    assert Network.capacity(network) == first == 35


@pytest.mark.parametrize(
    ("message", "advised"),
    [
        ("gpu_memory.h:563 cuMemCreate(&m_handles.back(), n, &prop, 0) failed: CUDA_ERROR_OUT_OF_MEMORY", True),
        ("gpu_memory.h:123 cudaMalloc(&rawptr, n_bytes) failed: out of memory", True),
        ("Cuda error: 2[cudaMalloc(&m_gpuPtr, bytes);]", True),
        ("Cuda error: 209[cudaLaunchKernel(func, gridSize, blockSize, args, 0, stream);]", False),
    ],
)
def test_the_libraries_lack_of_memory_gets_our_advice(message, advised):
    with pytest.raises(SystemExit if advised else RuntimeError), reported_failures():
        raise RuntimeError(message)
