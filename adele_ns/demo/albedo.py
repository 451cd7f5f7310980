"""`python -m adele_ns.demo.albedo MESH.glb`: how far an export of the demo is from the teapot's true albedo."""

from pathlib import Path

import numpy as np
import trimesh
import tyro

from adele_ns.demo.scene import CENTRE, SCALE, TURN
from adele_ns.demo.studio import glaze
from adele_ns.utils.srgb import decoded, encoded

SAMPLES = 100_000


def albedo_error(glb: Path, /) -> dict[str, float]:
    """Compare the base colour of a GLB in the frame of the poses, over its whole area, after the best overall gain.

    `mean` and `rms` are in linear light, and `levels` is the mean in 8-bit sRGB.
    """
    mesh = trimesh.load_mesh(glb, process=False)
    points, faces = trimesh.sample.sample_surface(mesh, SAMPLES, seed=0)[:2]
    weights = trimesh.triangles.points_to_barycentric(mesh.triangles[faces], points)
    visual = mesh.visual
    assert isinstance(visual, trimesh.visual.TextureVisuals)
    uvs = np.einsum("nk,nkc->nc", weights, visual.uv[mesh.faces[faces]])
    found = decoded(visual.material.to_color(uvs)[:, :3] / 255)
    truth = glaze((points - CENTRE) @ TURN / SCALE)
    found *= (found * truth).sum() / (found**2).sum()
    return {
        "mean": float(np.abs(found - truth).mean()),
        "rms": float(np.sqrt(np.square(found - truth).mean())),
        "levels": float(255 * np.abs(encoded(found) - encoded(truth)).mean()),
    }


if __name__ == "__main__":
    print(", ".join(f"{name} {value:.3g}" for name, value in tyro.cli(albedo_error).items()))
