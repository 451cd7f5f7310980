"""What training leaves in the run's folder besides checkpoints: the mesh, and the verdict on it."""

import io
import json
from pathlib import Path

from adele_ns.export.asset import write_mesh
from adele_ns.export.overview import draw_overview, draw_plan
from adele_ns.export.verdict import judge, summary
from adele_ns.host.pipeline import AdelePipeline
from adele_ns.utils.console import say
from adele_ns.utils.files import write_whole


def write_results(pipeline: AdelePipeline, folder: Path, completed: bool) -> str | None:
    """Returns the likely cause if a completed run's mesh does not explain the photos."""
    manager, model = pipeline.datamanager, pipeline.model.reconstruction
    views = model.sound_views(manager.train_views())
    finished, sightings = write_mesh(model, manager.model_to_input, folder / "mesh.ply", views)
    if not completed:
        return None
    agreement, flaws, seen = pipeline.model.optimisation.agreement(), model.flaws.cpu(), sightings >= 2
    verdict = judge(model, views, manager.scene.names, agreement, finished, seen)
    verdict["notes"] = manager.scene.notes
    picture, plan = io.BytesIO(), draw_plan(model.poses.refined(manager.train_views().cameras), flaws, model.region)
    draw_overview(finished.mesh, seen, views, plan).save(picture, "PNG", compress_level=1)
    write_whole(folder / "verdict.png", picture.getvalue())
    write_whole(folder / "verdict.json", json.dumps(verdict, indent=2).encode())
    say(
        "\n".join([*summary(verdict, flaws), *verdict["notes"], f"Details: {folder / 'verdict.json'}, and verdict.png"])
    )
    return verdict["likely_cause"]
