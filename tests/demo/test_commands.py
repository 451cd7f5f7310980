"""`adele demo` and `adele benchmark` as users type them, through the real `ns-train`, on a tiny scene."""

import json
import re
import shutil
import subprocess

import trimesh
from PIL import Image

from adele_ns.demo.scene import write_scene
from adele_ns.utils.launch import script


def adele(*arguments, cwd):
    done = subprocess.run([script("adele"), *arguments], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_demo_prints_its_mesh_preview_and_error(tmp_path):
    output = adele("demo", "--views", "16", "--size", "64", "48", "--steps", "100", cwd=tmp_path)
    lines = dict(re.findall(r"^(Error|Mesh|Preview): +(.*)$", output, re.MULTILINE))
    assert float(lines["Error"].split()[0]) < 1
    assert trimesh.load_mesh(lines["Mesh"], process=False).is_watertight
    assert Image.open(lines["Preview"]).format == "PNG"


def test_a_scene_without_truth_still_gets_time_topology_and_psnr(tmp_path):
    shutil.rmtree(write_scene(tmp_path / "my scene", views=16, size=(64, 48), test_views=2) / "truth")
    arguments = ["my scene", "--presets", "adele-fast", "--flags=--max-num-iterations 60", "--no-kernels"]
    table = adele("benchmark", *arguments, cwd=tmp_path)
    (run,) = json.loads(next(tmp_path.glob("outputs/benchmark/*/results.json")).read_text())["runs"]
    assert (run["watertight"], run["psnr_views"], "chamfer" in run) == (True, "held-out", False)
    assert min(run["native_psnr"], run["diffuse_psnr"]) > 18
    assert 0.1 < run["peak_gb"] < 100  # in the right unit
    assert f"{run['triangles']:,}" in table
    assert all(f"{phase} s" in table for phase in run["phases"])
