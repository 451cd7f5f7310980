"""Compiles every variant of every Triton kernel for real cards, which takes no card."""

import os
import subprocess
import sys
from itertools import product

import pytest

F32, I32, I64, I8 = "*fp32", "*i32", "*i64", "*i8"


def variants():
    """Each kernel, the types of its arguments that are not float32 tensors or integers, and its constants."""
    from adele_ns.kernels.gpu import hash_encoding, patches, raster

    for jacobian, backward in product([False, True], repeat=2):
        yield hash_encoding.encode_kernel, {"levels": I32}, {"JACOBIAN": jacobian, "BACKWARD": backward}
    for flag in False, True:
        types = {"images": "*u8", "views": I64, "sources": I64}
        yield patches.correlate_kernel, types, {"NOISE": patches.NOISE, "SLOPES": flag}
        types = {"faces": I32, "large": I64 if flag else I8, "nearest": I64}
        yield raster.draw_kernel, types, {"SMALL": raster.SMALL, "SHARED": flag}
        yield raster.rim_kernel, {"faces": I32, "rim": I8, "edges": I8}, {"EDGES": flag}


def compile_all():
    import triton
    from triton.backends.compiler import GPUTarget

    from adele_ns.kernels.gpu.blocks import BLOCK

    for (kernel, types, constants), capability in product(variants(), (80, 90)):
        constants = constants | {"BLOCK": BLOCK}
        signature = {name: "i32" if kind is int else F32 for name, kind in kernel.fn.__annotations__.items()}
        signature |= types | dict.fromkeys(constants, "constexpr")
        source = triton.compiler.ASTSource(kernel, {name: signature[name] for name in kernel.arg_names}, constants)
        compiled = triton.compile(source, GPUTarget("cuda", capability, 32))
        print(kernel.__name__, compiled.asm["ptx"].split(".target sm_")[1][:2], len(compiled.asm["cubin"]) > 0)


def test_every_kernel_compiles_for_ampere_and_hopper():
    pytest.importorskip("triton")
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    environment["PYTHONPATH"] = os.pathsep.join(sys.path)
    lines = subprocess.check_output([sys.executable, __file__], env=environment, text=True).splitlines()
    kernels = ("encode_kernel", "correlate_kernel", "draw_kernel", "rim_kernel")
    assert set(lines) == {f"{kernel} {capability} True" for kernel in kernels for capability in (80, 90)}


if __name__ == "__main__":
    compile_all()
