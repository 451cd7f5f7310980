"""The benchmark's own logic, around stand-ins for the commands. tests/demo runs it on the real ones."""

import json
import re
import sys

import pytest
import tyro

from adele_ns.diagnostics.benchmark import Benchmark
from adele_ns.errors import AdeleError

NS_TRAIN = """
preset, _, data, _, output, name, _, stamp, *flags = sys.argv[1:]
if "broken" in data:
    sys.exit("no poses here")
run = Path(output, name.partition("=")[2], preset, stamp)
run.mkdir(parents=True)
(run / "mesh.ply").write_text(json.dumps(flags))
(run / "timings.json").write_text('{"triangulation": 1.25}')
if preset == "adele-scene":
    (run / "device.json").write_text('{"name": "Card 9000", "count": 2, "peak_gb": 3.5}')
"""
ADELE = """
print(json.dumps({"triangles": 1234, "flags": json.loads(Path(sys.argv[2]).read_text())}))
"""


@pytest.fixture
def benchmark(tmp_path, monkeypatch):
    for name, code in {"ns-train": NS_TRAIN, "adele": ADELE}.items():
        (tmp_path / name).write_text(f"#!{sys.executable}\nimport json, sys\nfrom pathlib import Path{code}")
        (tmp_path / name).chmod(0o755)
    for scene in ("one/pot", "two/pot", "broken", "a|b; $(x)"):
        (tmp_path / scene).mkdir(parents=True)
    monkeypatch.setattr("sysconfig.get_path", lambda _: str(tmp_path))
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: tyro.cli(Benchmark, args=[*arguments, "--no-kernels", "--output-dir", "out"]).main()


def recorded(tmp_path):
    return [json.loads(path.read_text())["runs"] for path in tmp_path.glob("out/*/results.json")]


def test_every_run_gets_its_seed_the_flags_and_a_folder_of_its_own(benchmark, tmp_path):
    for _ in range(2):
        benchmark("one/pot", "two/pot", "--seeds", "1", "2", "--flags=--steps 5 --note 'a b'")
    first, second = recorded(tmp_path)
    expected = [[f"--machine.seed={seed}", "--steps", "5", "--note", "a b"] for seed in (1, 2, 1, 2)]
    assert [run["flags"] for run in first] == expected
    assert len({run["folder"] for run in first + second}) == 8


def test_a_failed_scene_is_reported_and_the_rest_go_on(benchmark, tmp_path, capsys):
    with pytest.raises(AdeleError, match=r"broken: ns-train did not finish.*log\.txt"):
        benchmark("broken", "a|b; $(x)")
    assert "no poses here" in next(tmp_path.glob("out/*/1-broken/log.txt")).read_text()
    assert ["failure" in run for run in recorded(tmp_path)[0]] == [True, False]
    headings, _, *rows = (
        [cell.strip() for cell in line[1:-1].split(" | ")] for line in capsys.readouterr().out.splitlines()[:4]
    )
    failed, done = (dict(zip(headings, row, strict=True)) for row in rows)
    assert (failed["triangles"], done["triangles"], done["triangulation s"]) == ("-", "1,234", "1.2")
    assert done["scene"] == r"a\|b; $(x)"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["one/pot", "absent"], "absent is not a folder"),
        (["one/pot", "--presets", "nerfacto"], "adele-fast"),
        (["one/pot", "--flags=--note 'a"], "Cannot split"),
        ([], "nothing to measure"),
    ],
)
def test_bad_arguments_stop_it_before_any_run(benchmark, tmp_path, arguments, message):
    with pytest.raises(AdeleError, match=message):
        benchmark(*arguments)
    assert not (tmp_path / "out").exists()


def test_a_run_on_a_gpu_names_its_card(benchmark, tmp_path, capsys):
    benchmark("one/pot", "--presets", "adele", "adele-scene")
    assert [run.get("gpu") for run in recorded(tmp_path)[0]] == [None, "Card 9000"]
    assert re.search(r"Card 9000 +\| 2 +\| 3\.50", capsys.readouterr().out)


def test_the_kernels_alone(tmp_path, capsys):
    Benchmark(kernel_points=200, output_dir=tmp_path).main()
    kernels = json.loads(next(tmp_path.glob("*/results.json")).read_text())["kernels"]
    assert [(row["kernel"], row["points"]) for row in kernels] == [("hash encoding", 200), ("Delaunay", 200)]
    assert "Qhull" in capsys.readouterr().out
