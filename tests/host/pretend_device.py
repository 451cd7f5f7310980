"""A CUDA device that computes on the CPU, and refuses the mixing of devices that a real one refuses.

A tensor is on it if its storage is marked, so views, parameters and saved tensors follow by themselves. The Numba
kernels stand in for Triton's. It knows nothing of streams, of memory, or of operators that CUDA lacks for a dtype.
"""

import sys
from contextlib import contextmanager
from dataclasses import dataclass, is_dataclass
from functools import partial
from threading import Thread
from types import SimpleNamespace

import pytest
import torch
from torch import Tensor
from torch.autograd.function import BackwardCFunction
from torch.overrides import TorchFunctionMode

from adele_ns.kernels import backends
from adele_ns.utils import devices

DEVICE, MEMORY = torch.device("cuda", 0), 8 * 10**9
_Generator, _choose_device = torch.Generator, devices.choose_device
CARD = {
    "get_device_name": "Pretend",
    "get_device_capability": (8, 0),
    "get_device_properties": SimpleNamespace(total_memory=MEMORY),
    "mem_get_info": (MEMORY, MEMORY),
    **dict.fromkeys(["memory_allocated", "memory_reserved", "max_memory_allocated", "max_memory_reserved"], 0),
    **dict.fromkeys(["get_rng_state", "set_rng_state", "synchronize"]),
}
"""What the functions of torch.cuda return."""

# Operators that take a zero-dimensional CPU tensor as a number. Others, such as stack and clamp, do not.
_ARITHMETIC = ["add", "sub", "mul", "div", "truediv", "floordiv", "floor_divide", "mod", "remainder", "pow"]
_LOGIC = ["eq", "ne", "lt", "le", "gt", "ge", "and", "or", "xor", "minimum", "maximum", "where"]
_TAKE_SCALARS = {prefix + name for name in _ARITHMETIC + _LOGIC for prefix in ("", "r", "i")} | {"masked_fill", "fill"}
# Functions that read only numbers or shapes from any tensor but the one that they are called on.
_READ_NUMBERS = {"view", "reshape", "expand", "repeat", "expand_as", "view_as", "reshape_as", "copy_", "__set__"}
_FACTORIES = {"tensor", "as_tensor", "asarray", "arange", "linspace", "full", "zeros", "ones", "empty"}


class DeviceError(Exception):
    """Not CUDA's RuntimeError or TypeError, which the code under test might catch."""


def refuse(reason):
    raise DeviceError(reason)


def _is_there(tensor):
    return tensor.layout is torch.strided and hasattr(tensor.untyped_storage(), "pretends")


def _mark(value):
    for tensor in _tensors([value]):
        tensor.untyped_storage().pretends = True
    return value


def _tensors(values):
    found = []
    for value in values:
        if isinstance(value, Tensor):
            found.append(value)
        elif isinstance(value, list | tuple):
            found += _tensors(value)
    return found


def _is_cuda(device):
    return isinstance(device, int) or torch.device(device).type == "cuda"


def _placed(tensor, there):
    """Marks a new tensor, or a copy of one that may share its storage with a tensor on the other device."""
    if _is_there(tensor) == there:
        return tensor
    copy = tensor.detach().clone().requires_grad_() if tensor.is_leaf and tensor.requires_grad else tensor.clone()
    return _mark(copy) if there else copy


def _to(tensor, *args, **kwargs):
    copy = kwargs.pop("copy", False)
    device, dtype, *_ = torch._C._nn._parse_to(*args, **kwargs)
    if args and isinstance(args[0], Tensor):
        there = _is_there(args[0])
    else:
        there = _is_there(tensor) if device is None else _is_cuda(device)
    result = tensor.to(dtype or tensor.dtype, copy=copy or there != _is_there(tensor))
    return _mark(result) if there else result


def _numpy(tensor, force=False):
    if _is_there(tensor) and not force:
        refuse("A tensor on the device cannot become a NumPy array.")
    return _placed(tensor, False).numpy(force=force)


def _check_indexing(tensor, index, value=None):
    """Indices may be on the CPU. A value is copied across devices only if it is a number or fills a plain slice."""
    parts = index if isinstance(index, tuple) else (index,)
    lists = [part for part in parts if hasattr(part, "__len__") and getattr(part, "ndim", 1)]
    if not _is_there(tensor) and any(isinstance(part, Tensor) and _is_there(part) for part in lists):
        refuse("A CPU tensor is indexed by a tensor on the device.")
    if lists and isinstance(value, Tensor) and value.ndim and _is_there(value) != _is_there(tensor):
        refuse("Values are put at indices of a tensor on another device.")


class _Rules(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        name, kwargs = func.__name__, kwargs or {}
        match name:
            case "__get__":
                return self._attribute(func, args[0])
            case "to" | "type_as":
                return _to(*args, **kwargs)
            case "cpu" | "cuda":
                return _to(args[0], name)
            case "numpy":
                return _numpy(*args, **kwargs)
            case "__array__":
                _numpy(args[0])
            case "__getitem__" | "__setitem__":
                _check_indexing(*args)
                result = func(*args)
                return _mark(result) if _is_there(args[0]) else result
            case "_parse_to" | "_has_compatible_shallow_copy_type" | "device":
                return func(*args, **kwargs)

        device = kwargs.get("device")
        if name in _FACTORIES:
            tensors = _tensors(args[:1]) if "tensor" in name and args and isinstance(args[0], Tensor) else []
        elif name in _READ_NUMBERS or name.startswith("new_") or name.endswith("_like"):
            tensors = _tensors(args[:1])
        else:
            tensors = _tensors((*args, *kwargs.values()))
        here = [tensor for tensor in tensors if not _is_there(tensor)]
        there = len(here) < len(tensors)
        if there and here:
            in_place = name.endswith("_") != name.startswith("_") or name.startswith("__i")
            written = in_place and here[0] is args[0]
            if written or name.strip("_") not in _TAKE_SCALARS or any(tensor.ndim for tensor in here):
                refuse(f"{name} gets tensors on the device, and on the CPU: {[list(part.shape) for part in here]}.")
        if device is not None:
            there = _is_cuda(device)
            kwargs = kwargs | {"device": "cpu"} if there else kwargs
        if (generator := kwargs.get("generator")) and isinstance(generator, _DeviceGenerator) != there:
            refuse(f"{name} gets a generator for another device.")
        result = func(*args, **kwargs)
        if name in ("as_tensor", "asarray"):
            return _placed(result, there)
        return _mark(result) if there else result

    @staticmethod
    def _attribute(getter, tensor):
        if not _is_there(tensor):
            return getter(tensor)
        answers = {"device": DEVICE, "is_cuda": True, "is_cpu": False}
        name = getattr(getter.__self__, "__name__", None)
        return answers[name] if name in answers else _mark(getter(tensor))


class _DeviceGenerator(_Generator):
    device = DEVICE


class _AnyGenerator(_Generator):
    def __new__(cls, device="cpu"):
        return _DeviceGenerator() if _is_cuda(device) else _Generator(device)


def _choose_pretend_device(wanted, index=0):
    return torch.device("cpu") if wanted == "cpu" else DEVICE


@dataclass(frozen=True)
class _Kernels:
    """A module of Numba kernels that takes and returns tensors on the device."""

    module: object

    def __getattr__(self, name):
        return partial(self._launch, getattr(self.module, name))

    @staticmethod
    def _launch(kernel, *args):
        with torch._C.DisableTorchFunction():
            parts = [list(vars(part).values()) if is_dataclass(part) else part for part in args]
            if not all(map(_is_there, _tensors(parts))):
                refuse(f"The device's kernel {kernel.__name__} gets a CPU tensor.")
            return _mark(kernel(*args))


class _Bridge(backends.Backend):
    def module(self, kernel):
        return _Kernels(backends.BACKENDS["numba"].module(kernel))


def _backward(context, *gradients, original=BackwardCFunction.apply):
    """Autograd works below the rules, so a hand-written backward pass has to enter them again."""
    if any(map(_is_there, _tensors(context.saved_tensors))):
        _mark(gradients)
    with _Rules():
        return original(context, *gradients)


def _start(thread, original=Thread.start):
    """The rules hold for one thread at a time."""

    def run(job=thread.run):
        with _Rules():
            job()

    thread.run = run
    original(thread)


def _rebind(old, new):
    """In every module of ours that has imported it by name."""
    for name, module in list(sys.modules.items()):
        if name.startswith("adele_ns."):
            vars(module).update({key: new for key, value in vars(module).items() if value is old})


@contextmanager
def pretend_device():
    """Within the block, ADELE finds one CUDA device."""
    stand_ins = {_Generator: _AnyGenerator, _choose_device: _choose_pretend_device}
    bridge = _Bridge("pretend", "", backends.BACKENDS["triton"].kernels, "cuda")
    with pytest.MonkeyPatch.context() as patch:
        for name, answer in CARD.items():
            patch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
        patch.setattr(torch, "Generator", _AnyGenerator)
        patch.setattr(BackwardCFunction, "apply", _backward)
        patch.setattr(Thread, "start", _start)
        patch.setitem(backends.BACKENDS, "triton", bridge)
        backends.preferred.cache_clear()
        for real, pretend in stand_ins.items():
            _rebind(real, pretend)
        try:
            with _Rules():
                yield DEVICE
        finally:
            for real, pretend in stand_ins.items():
                _rebind(pretend, real)
            backends.preferred.cache_clear()
