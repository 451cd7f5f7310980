"""Exporting a reconstruction: the plain mesh that training leaves, and the full set of files."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from adele_ns.capture.frame import Bearings
from adele_ns.errors import AdeleError
from adele_ns.export.clean import Finished, finished_mesh
from adele_ns.export.formats import WRITERS, write_ply
from adele_ns.export.options import TEXTURED_FACES, TEXTURED_FORMATS, ExportOptions
from adele_ns.export.ownership import BLANK_SEAL, PREVIEW, REPORT, Folder, checksum, sealed
from adele_ns.export.paint import Painter
from adele_ns.export.painted import Painted, fits_single_precision
from adele_ns.export.photos import Photos
from adele_ns.export.staging import staged
from adele_ns.export.vectors import unit
from adele_ns.geometry.views import Views
from adele_ns.kernels.cpu.jit import array
from adele_ns.utils.console import say
from adele_ns.utils.progress import announce

if TYPE_CHECKING:
    from adele_ns.training.reconstruction import Reconstruction

__all__ = ["ExportOptions", "export_asset", "write_mesh"]


@torch.no_grad()
def write_mesh(
    reconstruction: Reconstruction, model_to_input: np.ndarray | torch.Tensor, path: Path, views: Views | None = None
) -> tuple[Finished, np.ndarray]:
    """Write the finished mesh as a PLY file in the input's frame, coloured from `views` or else from the model.

    Returns it, and how many photos see each of its vertices.
    """
    mesh = (finished := finished_mesh(reconstruction)).mesh
    photos = None if views is None else Photos(views.to("cpu"), mesh, reconstruction.pixel_width)
    places = array(mesh.vertices), unit(array(mesh.vertex_normals()))
    colours = Painter(reconstruction, photos).paint(*places)
    with staged(path.parent) as folder:
        write_ply(Painted.of(mesh, colours).placed(_matrix(model_to_input)), folder / path.name)
    return finished, photos.count(*places) if photos else np.zeros(len(mesh.vertices))


@torch.no_grad()
def export_asset(
    reconstruction: Reconstruction,
    model_to_input: np.ndarray | torch.Tensor,
    output_dir: Path | str,
    options: ExportOptions,
    views: Views | None = None,
    held_out: Views | None = None,
    bearings: Bearings | None = None,
) -> dict[str, Any]:
    """Write mesh.<format> for each format, preview.png and report.json into `output_dir`, and return the report.

    Args:
        model_to_input: [4, 4] similarity from the reconstruction's frame, whose z is up, to that of the user's poses.
        views: the training photos with their refined poses. Without them, colours come from the model alone.
        held_out: other photos, used only to score the result.
        bearings: whose the poses are, and where the mat lies. By default they are the user's, and there is no mat.

    Raises:
        AdeleError: for options that cannot be met, a folder that cannot be written, or a file in the way that is not
            ours. No file is changed then.
    """
    # These load Open3D, which would add seconds to every training run.
    from adele_ns.export.build import Builder
    from adele_ns.export.frames import Target
    from adele_ns.export.inspection import Inspector, measure
    from adele_ns.export.preview import write_preview

    options.check()
    if options.min_views and views is None:
        raise AdeleError("--min-views needs the training photos.")
    output_dir, model_to_input = Path(output_dir), _matrix(model_to_input)
    Folder(output_dir).require_room(options.formats)
    views, held_out = (None if part is None else part.to("cpu") for part in (views, held_out))

    with staged(output_dir) as folder:
        announce("Extracting the mesh")
        whole = finished_mesh(reconstruction).mesh
        builder = Builder(reconstruction, whole, model_to_input, bearings or Bearings(), options, views)
        placement = builder.placement
        say(placement.summary())
        targets = {name: placement.target(name) for name in options.formats}
        if "ply" in targets and (output_dir / "config.yml").exists() and not placement.is_input:
            say("The mesh.ply in a run's folder stays in the frame of the poses. Use another --output-dir to place it.")
            targets["ply"] = Target(model_to_input, None, None)
        matrix = placement.target("stl").matrix
        vertices = builder.solid.vertices.numpy() @ matrix[:3, :3].T + matrix[:3, 3]
        if "stl" in options.formats and not fits_single_precision(vertices):
            raise AdeleError("The mesh is too far from the origin for STL's 32-bit numbers. Use --frame upright.")

        report: dict[str, Any] = {"frame": placement.frame, "files": {}}
        for textured in sorted({name in TEXTURED_FORMATS for name in options.formats}):
            budget = options.target_num_faces or (TEXTURED_FACES if textured else None)
            mesh, seen_share = builder.build(budget, textured)
            announce("Scoring and writing")
            inspector = Inspector(mesh)
            looks = {"seen_share": seen_share, "psnr": inspector.psnr(views), "held_out_psnr": inspector.psnr(held_out)}
            for name, target in targets.items():
                if (name in TEXTURED_FORMATS) == textured:
                    WRITERS[name](placed := mesh.placed(target.matrix, target.floor_axis), folder / f"mesh.{name}")
                    input_to_file = (target.matrix @ np.linalg.inv(model_to_input)).round(12).tolist()
                    facts = {**measure(placed), "unit": target.unit, **looks, "input_to_file": input_to_file}
                    report["files"][f"mesh.{name}"] = facts
        write_preview(inspector, views, folder / PREVIEW)
        return _write_report(report, folder, Folder(output_dir))


def _write_report(report: dict[str, Any], staging: Path, before: Folder) -> dict[str, Any]:
    """Add what later exports need in order to know our files again, those that stay from earlier ones included."""
    written = {path.name: checksum(path.read_bytes()) for path in sorted(staging.iterdir())}
    left = [name for name in before.names if name not in (*written, REPORT)]
    checksums = {name: before.checksums[name] for name in left if name in before.checksums} | written
    report = {**report, "left_from_before": left, "checksums": checksums, "seal": BLANK_SEAL}
    content = sealed(json.dumps(report, indent=2).encode() + b"\n")
    (staging / REPORT).write_bytes(content)
    return json.loads(content)


def _matrix(matrix: np.ndarray | torch.Tensor) -> np.ndarray:
    return torch.as_tensor(matrix).double().numpy(force=True)
