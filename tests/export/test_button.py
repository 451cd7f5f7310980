"""The viewer's Export button, from nerfstudio's crop box to the mesh."""

from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
import torch
import trimesh
import tyro
from nerfstudio.data.scene_box import OrientedBox

from adele_ns.export import preview
from adele_ns.export.asset import export_asset
from adele_ns.host.export_command import ExportAdeleMesh
from adele_ns.host.viewer import export_button


@pytest.mark.parametrize("enabled", [False, True])
def test_it_exports_what_the_crop_box_holds(tmp_path, shapes, model_to_input, monkeypatch, enabled):
    ball = shapes.ball(2, subdivisions=1)

    def ns_export(words, **_):
        command = tyro.cli(ExportAdeleMesh, args=[*words[words.index("adele-mesh") + 1 :], "--formats", "ply"])
        export_asset(shapes.StandIn(shapes.joined(ball)), model_to_input, command.output_dir, command.options)
        return SimpleNamespace(returncode=0)

    monkeypatch.setattr(preview, "TILE", 16)
    monkeypatch.setattr(export_button, "subprocess", SimpleNamespace(run=ns_export))
    box = OrientedBox.from_params((0.3, -1e-5, -0.2), (0.4, -0.7, 2.1), (0.2, 0.5, 0.9))
    button = export_button.ExportButton(Mock(), SimpleNamespace(crop_viewport=enabled, crop_obb=box), tmp_path, Mock())
    button._on_click()
    assert button.status.value.startswith("done, cropped" if enabled else "done, in")
    mesh = trimesh.load(next(tmp_path.glob("exports/*/mesh.ply"))).apply_transform(np.linalg.inv(model_to_input))
    assert mesh.is_volume and mesh.volume == pytest.approx(0.09 if enabled else ball.volume, rel=1e-3)
    box.S += 1e-3
    assert box.within(torch.tensor(mesh.vertices)).all() == enabled
