"""The picture of an evaluation: the mesh in its own colours and as clay, then both surfaces coloured by error."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import trimesh
from matplotlib import colormaps
from PIL import Image, ImageDraw
from scipy.spatial import KDTree

from adele_ns.evaluation.comparison import Comparison, Side
from adele_ns.evaluation.surface import vertex_colours
from adele_ns.export.preview import AROUND
from adele_ns.geometry.tracer import Tracer, interpolate

TILE, CLAY = 440, 0.85


@dataclass(frozen=True)
class Framing:
    """Orthographic views of a sphere."""

    views: np.ndarray
    """[V, 3, 3] whose columns are right, down and forward."""
    centre: np.ndarray
    radius: float

    def blank(self) -> np.ndarray:
        return np.ones((len(self.views), TILE, TILE, 3))


def write_picture(path: Path, comparison: Comparison, rotations: np.ndarray | None) -> None:
    """The views are chosen among the cameras' `rotations` [V, 3, 3], and frame the scored part of the truth."""
    views = AROUND if rotations is None else trimesh.unitize(comparison.turn) @ _most_different(rotations, len(AROUND))
    points, worst = comparison.truth.points, 4 * comparison.threshold
    centre = (points.min(0) + points.max(0)) / 2
    framing = Framing(views, centre, 1.05 * np.linalg.norm(points - centre, axis=-1).max())
    rows = _rows(comparison.mesh, framing, worst)
    rows["Accuracy: from the mesh to the truth (grey is not scored)"] = rows.pop("Error")
    rows["Completeness: from the truth to the mesh"] = _rows(comparison.truth, framing, worst)["Error"]

    legend = np.ones((44, len(views) * TILE, 3))
    legend[4:18, 8:-8] = _error_colours(np.linspace(0, 1, legend.shape[1] - 16))
    strips = [np.concatenate(tiles, axis=1) for tiles in rows.values()]
    image = Image.fromarray((255 * np.vstack([*strips, legend])).round().astype(np.uint8))
    draw = ImageDraw.Draw(image)
    for row, title in enumerate(rows):
        draw.text((8, row * TILE + 4), title, "black", font_size=18)
    draw.text((8, image.height - 24), "0", "black", font_size=18)
    draw.text(
        (image.width - 8, image.height - 24), f"{worst:.3g} {comparison.unit}", "black", anchor="ra", font_size=18
    )
    image.save(path)


def _most_different(rotations: np.ndarray, count: int) -> np.ndarray:
    """Cameras that look in very different directions, beginning with the most typical one."""
    forward = rotations[..., 2]
    chosen = [int((forward @ forward.mean(0)).argmax())]
    while len(chosen) < count:
        chosen.append(int((forward @ forward[chosen].T).max(-1).argmin()))
    return rotations[chosen]


def _error_colours(shares: np.ndarray) -> np.ndarray:
    """Blue at 0, through green and yellow, to red from 1."""
    return colormaps["turbo"](0.1 + 0.8 * np.minimum(shares, 1))[:, :3]


def _rows(side: Side, framing: Framing, worst: float) -> dict[str, np.ndarray]:
    """Each pixel takes the error of the nearest scored point, so the picture shows just what the figures count."""
    if isinstance(side.surface, trimesh.PointCloud):
        return {"Error": _dots(side, framing, worst)}
    tracer, tree, views = Tracer(side.surface), KDTree(side.points), framing.views
    steps = (np.arange(TILE) + 0.5) * 2 / TILE - 1
    screen = np.stack([*np.meshgrid(steps, steps), np.full((TILE, TILE), -2)], -1)
    origins = framing.centre + framing.radius * np.einsum("vij,hwj->vhwi", views, screen)
    hit, faces, weights = tracer.cast(origins, views[:, None, None, :, 2])
    lamps = (views @ trimesh.unitize([0.3, 0.45, 1]))[hit.nonzero()[0]]
    light = np.abs((tracer.mesh.face_normals[faces] * lamps).sum(-1, keepdims=True))
    reach = 2 * np.median(tree.query(side.points[:: len(side.points) // 2000 + 1], [4])[0])
    corners = tracer.mesh.faces[faces]
    nearest = tree.query(interpolate(tracer.mesh.vertices, corners, weights), distance_upper_bound=reach)[1]
    errors = np.vstack([_error_colours(side.distances / worst), [CLAY] * 3])[nearest]

    own = vertex_colours(tracer.mesh)
    colours = {} if own is None else {"Colours": interpolate(own, corners, weights).clip(0, 1)}
    colours |= {"Shape": (0.25 + 0.75 * light) * CLAY, "Error": (0.6 + 0.4 * light) * errors}
    rows = {title: framing.blank() for title in colours}
    for title, tiles in rows.items():
        tiles[hit] = colours[title]
    return rows


def _dots(side: Side, framing: Framing, worst: float) -> np.ndarray:
    tiles, colours = framing.blank(), _error_colours(side.distances / worst)
    for tile, view in zip(tiles, framing.views, strict=True):
        local = (side.points - framing.centre) @ view / framing.radius
        far_first = local[:, 2].argsort()[::-1]
        column, row = ((local[far_first, :2] + 1) * TILE / 2).astype(int).T
        tile[row, column] = colours[far_first]
    return tiles
