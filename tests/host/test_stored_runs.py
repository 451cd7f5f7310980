"""Runs that earlier versions stored, one for each checkpoint format. make_stored_run.py made them."""

import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
import trimesh
from PIL import Image

from adele_ns.host.checkpoints import VERSION
from adele_ns.host.config_file import read_config
from adele_ns.host.run import open_run

HERE = Path(__file__).parent
MAKER = runpy.run_path(str(HERE / "make_stored_run.py"))


@pytest.fixture(params=range(1, VERSION + 1))
def run(request, tmp_path):
    return shutil.copytree(HERE / f"stored/version-{request.param}", tmp_path / "project/run")


def assert_is_the_ball(path):
    mesh = trimesh.load(path)
    assert mesh.is_watertight and np.abs(np.linalg.norm(mesh.vertices - [5, 0, 0], axis=1) - 1).mean() < 0.05


def test_renders_its_picture(run):
    MAKER["write_photos"](run.parent / "photos")
    stored = np.asarray(Image.open(run / "picture.png"), float)
    assert stored.std() > 30 and np.abs(MAKER["picture"](open_run(run / "config.yml")) - stored).mean() < 0.2


def test_a_run_of_format_1_reads_its_capture_as_it_did():
    parser = read_config(HERE / "stored/version-1/config.yml").pipeline.datamanager.dataparser
    assert parser.colmap_model == "first" and parser.strays_set_the_frame


def test_exports_without_photos(run, call):
    call("ns-export", "adele-mesh", "--load-config", run / "config.yml", "--output-dir", run, "--formats", "ply")
    assert_is_the_ball(run / "mesh.ply")


def test_resumes(run, call):
    MAKER["write_photos"](run.parent / "photos")
    assert open_run(run / "config.yml").step < 79
    call("ns-train", "adele", "--load-config", run / "config.yml")
    assert open_run(run / "config.yml").step == 79
    assert_is_the_ball(run / "mesh.ply")
