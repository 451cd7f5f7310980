"""The viewer's Export button, from nerfstudio's crop box to the browser's download."""

import io
from contextlib import nullcontext
from types import SimpleNamespace
from unittest.mock import MagicMock, Mock
from zipfile import ZipFile

import numpy as np
import pytest
import torch
import trimesh
import tyro
from nerfstudio.data.scene_box import OrientedBox

from adele_ns.export import preview
from adele_ns.export.asset import export_asset
from adele_ns.host.export_command import ExportAdeleMesh
from adele_ns.host.viewer import export_tab


@pytest.fixture
def click(tmp_path, monkeypatch):
    """Clicks the button with a function in the command's place. Returns the browser."""

    def run(command, formats, box=None):
        monkeypatch.setattr(export_tab, "Popen", lambda words, **_: nullcontext(command(words)))
        panel, client = SimpleNamespace(crop_viewport=box is not None, crop_obb=box), Mock()
        tab = export_tab.ExportTab(MagicMock(), panel, tmp_path / "config.yml", Mock())
        tab.formats, tab.height = {name: Mock(value=True) for name in formats}, Mock(value=" ")
        tab._on_click(SimpleNamespace(client=client))
        tab.close()
        return client

    return run


@pytest.mark.parametrize("enabled", [False, True])
def test_it_exports_what_the_crop_box_holds(click, shapes, model_to_input, monkeypatch, enabled):
    ball = shapes.ball(2, subdivisions=1)

    def ns_export(words):
        command = tyro.cli(ExportAdeleMesh, args=[*words[words.index("adele-mesh") + 1 :], "--frame=input"])
        export_asset(shapes.StandIn(shapes.joined(ball)), model_to_input, command.output_dir, command.options)
        return SimpleNamespace(returncode=0, stdout=[])

    monkeypatch.setattr(preview, "TILE", 16)
    box = OrientedBox.from_params((0.3, -1e-5, -0.2), (0.4, -0.7, 2.1), (0.2, 0.5, 0.9))
    name, content = click(ns_export, ["ply", "stl"], box if enabled else None).send_file_download.call_args.args
    archive = ZipFile(io.BytesIO(content))
    assert name == "mesh.zip" and archive.namelist() == ["mesh.ply", "mesh.stl"]
    mesh = trimesh.load(io.BytesIO(archive.read("mesh.ply")), "ply").apply_transform(np.linalg.inv(model_to_input))
    assert mesh.is_volume and mesh.volume == pytest.approx(0.09 if enabled else ball.volume, rel=1e-3)
    box.S += 1e-3
    assert box.within(torch.tensor(mesh.vertices)).all() == enabled


@pytest.mark.parametrize(
    ("log", "message"),
    [(["Baking\n", "Error: One.\n", "Two.\n"], "One.\nTwo."), (["Baking\n"], "Baking\nExit status -9.")],
)
def test_it_reports_the_whole_error(click, capsys, log, message):
    client = click(lambda _: SimpleNamespace(returncode=-9, stdout=log), ["ply"])
    assert capsys.readouterr().out.endswith(f"Export failed. {message}\n") and not client.send_file_download.called
