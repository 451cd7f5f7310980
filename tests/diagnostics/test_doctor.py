import pytest
import torch

from adele_ns.diagnostics import trials
from adele_ns.diagnostics.doctor import Doctor
from adele_ns.errors import AdeleError
from adele_ns.kernels import backends
from adele_ns.kernels.choice import BackendChoice
from adele_ns.kernels.cpu import hash_encoding, raster


def test_a_sound_install_is_explained_and_passes(capsys, monkeypatch):
    monkeypatch.setattr(backends, "_selected", {})
    monkeypatch.setattr(trials, "obstacle", lambda each, *rest: not each.external and backends.obstacle(each, *rest))
    Doctor("cpu", BackendChoice(delaunay="reference")).main()
    output = capsys.readouterr().out
    assert "raster: numba\n  triton " in output and "nvdiffrast" not in output
    assert "delaunay: reference, as asked" in output
    assert output.count(" ok\n") == 8


def test_wrong_results_and_crashes_fail_it(capsys, monkeypatch):
    right = hash_encoding.backward
    monkeypatch.setattr(hash_encoding, "backward", lambda *arguments: 1.1 * right(*arguments))
    monkeypatch.setattr(raster, "trace_outline", lambda *arguments: 1 / 0)
    with pytest.raises(AdeleError, match="Not working: numba"):
        Doctor("cpu").main()
    output = capsys.readouterr().out
    assert output.count("differ from the reference") == 2
    assert "ZeroDivisionError" in output


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without CUDA")
def test_a_missing_gpu_is_named():
    with pytest.raises(AdeleError, match="no CUDA device"):
        Doctor("cuda").main()


@pytest.mark.gpu
def test_it_passes_on_the_gpu(capsys):
    Doctor("cuda").main()
    assert " triton " in capsys.readouterr().out
