"""What an export does to the files that are in its folder already."""

import json
import re

import pytest

from adele_ns.errors import AdeleError
from adele_ns.export import asset, preview
from adele_ns.export.asset import ExportOptions, export_asset, write_mesh
from adele_ns.host.export_command import ExportAdeleMesh

NAMES = ["mesh.ply", "mesh.obj", "mesh.mtl", "mesh_colour.png", "preview.png", "report.json"]


@pytest.fixture
def run(shapes):
    return shapes.StandIn(shapes.joined(shapes.ball(subdivisions=1)))


@pytest.fixture
def export(tmp_path, run, model_to_input, monkeypatch):
    monkeypatch.setattr(preview, "TILE", 16)

    def export(*formats, **options):
        return export_asset(run, model_to_input, tmp_path, ExportOptions(formats, texture_size=64, **options))

    return export


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def without_checksums(folder):
    """As the first version wrote them."""
    mesh, report = folder / "mesh.ply", folder / "report.json"
    mesh.write_bytes(re.sub(rb"comment .*\n", b"", mesh.read_bytes(), count=1))
    if report.exists():
        report.write_text(json.dumps({key: json.loads(report.read_text())[key] for key in ("frame", "files")}))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("edited", [False, True], ids=["own", "edited"])
def test_a_users_file_in_the_way_stops_the_export_before_any_work(tmp_path, export, monkeypatch, name, edited):
    if edited:
        export("ply", "obj")
    with (tmp_path / name).open("a") as file:
        file.write("\n" if edited else '{"files": ["mine"]}')
    before = contents(tmp_path)
    monkeypatch.setattr(asset, "finished_mesh", None)
    with pytest.raises(AdeleError, match=f"would replace {name} in"):
        export("ply", "obj")
    with pytest.raises(SystemExit, match=f"would replace {name} in"):
        ExportAdeleMesh(tmp_path / "unread.yml", tmp_path, options=ExportOptions(("ply", "obj"))).main()
    assert contents(tmp_path) == before


def test_exporting_again_names_what_stays_and_can_replace_it_later(tmp_path, export, capsys):
    (tmp_path / "mesh.mtl").write_text("mine")
    export("ply", "glb")
    before = contents(tmp_path)
    assert export("ply", frame="model")["left_from_before"] == ["mesh.glb", "mesh.mtl"]
    assert capsys.readouterr().out.endswith("frame or scale: mesh.glb, mesh.mtl\n")
    assert contents(tmp_path)["mesh.glb"] == before["mesh.glb"]
    export("glb", frame="model")
    assert contents(tmp_path)["mesh.glb"] != before["mesh.glb"] and not list(tmp_path.glob("*/*"))
    with pytest.raises(AdeleError, match=r"mesh\.mtl"):
        export("obj")


def test_files_without_checksums_are_moved_aside(tmp_path, export, capsys):
    export("ply", "glb")
    without_checksums(tmp_path)
    before = contents(tmp_path)
    export("ply", frame="model")
    assert "replaced-1, in case you made or edited them: mesh.ply, preview.png, report.json" in capsys.readouterr().out
    export("glb", frame="model")
    assert contents(tmp_path / "replaced-1") | contents(tmp_path / "replaced-2") == before


@pytest.mark.parametrize("old", [False, True])
def test_an_export_replaces_trainings_mesh(tmp_path, export, run, model_to_input, old):
    write_mesh(run, model_to_input, tmp_path / "mesh.ply")
    if old:
        without_checksums(tmp_path)
    before = contents(tmp_path)
    export("ply", frame="model")
    assert contents(tmp_path)["mesh.ply"] != before["mesh.ply"]
    assert (tmp_path / "replaced-1/mesh.ply").exists() == old


def test_training_replaces_our_mesh_but_keeps_an_edited_one(tmp_path, export, run, model_to_input, capsys):
    export("ply", frame="model")
    write_mesh(run, model_to_input, tmp_path / "mesh.ply")
    assert capsys.readouterr().out.endswith("frame or scale: preview.png, report.json\n")
    edited = (tmp_path / "mesh.ply").read_bytes()[:-1] + b"\1"
    (tmp_path / "mesh.ply").write_bytes(edited)
    write_mesh(run, model_to_input, tmp_path / "mesh.ply")
    assert [path.read_bytes() for path in tmp_path.glob("*/*")] == [edited]


def test_a_file_that_appears_during_the_export_is_kept(tmp_path, export, monkeypatch):
    monkeypatch.setattr(asset, "announce", lambda _: (tmp_path / "preview.png").write_text("mine"))
    export("ply")
    assert contents(tmp_path / "replaced-1") == {"preview.png": b"mine"}
