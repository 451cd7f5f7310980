"""Stores a tiny unfinished run in the present checkpoint format: `python tests/host/make_stored_run.py`.

Every later version must open the stored runs, so never remake one whose format was released, nor change the photos.
"""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import yaml
from PIL import Image

from adele_ns.host.checkpoints import VERSION, list_checkpoints, load_newest, save_checkpoint
from adele_ns.host.run import open_run
from adele_ns.utils.launch import script

SIDE, FOCAL, VIEWS = 40, 80.0, 10
SETTINGS = {
    "networks.shape-grid.levels": 4,
    "networks.shape-grid.log2-size": 9,
    "networks.colour-grid.levels": 4,
    "networks.colour-grid.log2-size": 9,
    "networks.colour-width": 16,
    "volume.occupancy-resolution": 16,
    "volume.samples-per-step": 2048,
    "mesh.pixels": 512,
    "mesh.steps-per-mesh": 2,
    "grid.refinement": "gradient",
    "grid.start-points": 1000,
    "grid.max-points": 1500,
}


def write_photos(folder):
    """A striped ball of radius 1 at (5, 0, 0). Unlike the demo's teapot, it will never change."""
    folder.mkdir()
    frames = []
    v, u = (np.mgrid[:SIDE, :SIDE] + 0.5 - SIDE / 2) / FOCAL
    for index in range(VIEWS):
        z, angle = 0.9 - 1.8 * index / (VIEWS - 1), 2.4 * index
        back = np.array([np.sqrt(1 - z**2) * np.cos(angle), np.sqrt(1 - z**2) * np.sin(angle), z])
        right = np.array([-np.sin(angle), np.cos(angle), 0])
        axes = np.column_stack([right, np.cross(back, right), back])
        rays = np.dstack([u, -v, -np.ones_like(u)]) @ axes.T
        rays /= np.linalg.norm(rays, axis=-1, keepdims=True)
        along = -5 * rays @ back
        inside = along**2 - 24
        points = 5 * back + rays * (along - np.sqrt(inside.clip(0)))[..., None]
        rgba = np.dstack([0.5 + 0.4 * np.sin(5 * points), inside > 0])
        Image.fromarray((255 * rgba).round().astype(np.uint8)).save(folder / f"{index}.png")
        pose = np.vstack([np.column_stack([axes, 5 * back + [5, 0, 0]]), [0, 0, 0, 1]])
        frames.append({"file_path": f"{index}.png", "transform_matrix": pose.tolist()})
    lens = {"w": SIDE, "h": SIDE, "fl_x": FOCAL, "fl_y": FOCAL, "cx": SIDE / 2, "cy": SIDE / 2}
    (folder / "transforms.json").write_text(json.dumps({**lens, "frames": frames}))


def picture(run):
    return (255 * run.reconstruction.render(run.train_views().cameras[:1]).clamp(0, 1)).round().byte().numpy()


def main(scratch):
    write_photos(scratch / "photos")
    options = ["--max-num-iterations=80", "--steps-per-save=40", "--vis=tensorboard", "--timestamp=run"]
    options += [f"--pipeline.model.settings.{name}={value}" for name, value in SETTINGS.items()]
    subprocess.run([script("ns-train"), "adele", "--data=photos", *options], cwd=scratch, check=True)
    made, stored = scratch / "outputs/photos/adele/run", Path(__file__).parent / f"stored/version-{VERSION}"
    list_checkpoints(made / "nerfstudio_models")[0].unlink()
    run = open_run(made / "config.yml")
    checkpoint = load_newest(made / "nerfstudio_models")[1]
    # With masks the background is never used, yet it would be most of the file. One repeated value stands in for it.
    state, unused = checkpoint["reconstruction"], "environment.grid.table"
    state[unused] = state[unused].new_zeros(()).expand_as(state[unused])
    shutil.rmtree(stored, ignore_errors=True)
    stored.mkdir(parents=True)
    save_checkpoint(checkpoint, stored / "nerfstudio_models")
    Image.fromarray(picture(run)).save(stored / "picture.png")
    # Relative paths, which place the photos beside the run's folder.
    config, manager = run.config, run.config.pipeline.datamanager
    config.data = manager.data = manager.dataparser.data = Path("photos")
    config.run_dir = manager.run_dir = Path("run")
    (stored / "config.yml").write_text(yaml.dump(config))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
