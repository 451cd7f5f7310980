"""The picture of a run's verdict: the bare shape beside its photos and from where no camera stood, and the cameras."""

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor
from torch.nn.functional import normalize

from adele_ns.geometry.cameras import Pinholes
from adele_ns.geometry.mesh import Mesh
from adele_ns.geometry.region import EDGES, Region
from adele_ns.geometry.views import Views
from adele_ns.kernels.raster import rasterise
from adele_ns.priors.stereo import farthest_views

TILE, COLUMNS = 480, 4
SEEN, UNSEEN = (219, 209, 194), (150, 175, 230)
USED, SET_ASIDE, REGION_COLOUR = (30, 70, 200), (220, 30, 30), (0, 170, 60)


def draw_overview(mesh: Mesh, seen: np.ndarray, views: Views, plan: Image.Image) -> Image.Image:
    """Rows: photos; the mesh as they see it; the mesh from elsewhere, and the plan. Vertices not `seen` are blue."""
    colours = torch.where(torch.from_numpy(seen)[:, None], torch.tensor(SEEN), torch.tensor(UNSEEN))
    sheet = Image.new("RGB", (COLUMNS * TILE, 3 * TILE), "white")
    for column, view in enumerate(farthest_views(views.cameras, COLUMNS).tolist()):
        camera, photo = close_up(mesh.vertices.numpy(), views, view, TILE)
        sheet.paste(Image.fromarray(photo), (column * TILE, 0))
        sheet.paste(_clay(mesh, colours, camera), (column * TILE, TILE))
    for column, camera in enumerate(_unvisited(mesh, views.cameras.eyes, COLUMNS - 1)):
        sheet.paste(_clay(mesh, colours, camera), (column * TILE, 2 * TILE))
    sheet.paste(plan, ((COLUMNS - 1) * TILE, 2 * TILE))
    return sheet


def draw_plan(cameras: Pinholes, flaws: Tensor, region: Region, side: int = TILE) -> Image.Image:
    """The cameras from above, joined in their order, and the region. Those that were set aside are red."""
    centre, corners = region.centre.cpu(), region.corners().cpu()
    reach = (torch.cat([cameras.eyes[flaws == 0], corners]) - centre)[:, :2].abs().max()

    def places(points: Tensor) -> list[tuple[float, float]]:
        shares = ((points - centre)[:, :2] / (2.3 * reach)).clamp(-0.49, 0.49)
        return [(side * (0.5 + x), side * (0.5 - y)) for x, y in shares.tolist()]

    plan = Image.new("RGB", (side, side), "white")
    pen, eyes, tips = (
        ImageDraw.Draw(plan),
        places(cameras.eyes),
        places(cameras.eyes + cameras.rotations[..., 2] * reach / 8),
    )
    pen.line(places(cameras.eyes[flaws == 0]), "lightgrey")
    for a, b in EDGES:
        pen.line(places(corners[[a, b]]), REGION_COLOUR)
    for (x, y), tip, flaw in zip(eyes, tips, flaws.tolist(), strict=True):
        pen.line([x, y, *tip], SET_ASIDE if flaw else USED)
        pen.ellipse([x - 3, y - 3, x + 3, y + 3], SET_ASIDE if flaw else USED)
    pen.text((6, 4), "The cameras from above", "black", font_size=16)
    return plan


def _clay(mesh: Mesh, colours: Tensor, camera: Pinholes) -> Image.Image:
    faces = rasterise(mesh, camera.enlarged(2))[0][0]
    hit = faces[faces >= 0]
    lamp = camera.rotations[0] @ normalize(torch.tensor([-0.4, -0.5, -0.8]), dim=0)
    picture = torch.full((*faces.shape, 3), 255.0)
    picture[faces >= 0] = colours[mesh.faces[hit, 0]] * (0.2 + 0.8 * (mesh.normals(hit) @ lamp).clamp(min=0))[:, None]
    return Image.fromarray(picture.byte().numpy()).reduce(2)


def _unvisited(mesh: Mesh, eyes: Tensor, count: int) -> list[Pinholes]:
    """Cameras that look at the mesh from the directions farthest from the given ones, and from each other."""
    low, high = mesh.vertices.aminmax(dim=0)
    centre, radius = (low + high) / 2, (mesh.vertices - (low + high) / 2).norm(dim=1).max()
    options = normalize(torch.randn(500, 3, generator=torch.Generator().manual_seed(0)), dim=-1)
    nearness, cameras = (options @ normalize(eyes - centre, dim=-1).T).amax(1), []
    for _ in range(count):
        back = options[nearness.argmin()]
        nearness = nearness.maximum(options @ back + 0.3)
        right = normalize(torch.linalg.cross(torch.tensor([0, 0, 1.0]), back), dim=0)
        axes, lens = torch.stack([right, torch.linalg.cross(-back, right), -back], 1), torch.tensor([[2, 2, 0.5, 0.5]])
        cameras.append(
            Pinholes(TILE * lens, axes[None], (centre + 4.1 * radius * back)[None], torch.full((1, 2), TILE))
        )
    return cameras


def close_up(vertices: np.ndarray, views: Views, view: int, tile: int) -> tuple[Pinholes, np.ndarray]:
    """The camera of a tile that frames the mesh in a view, and the photo in that tile, on white."""
    camera = views.cameras[view : view + 1]
    pixels, depths = camera.project(torch.from_numpy(vertices).float())
    framed = camera.contain(pixels, depths)
    shown = pixels[framed] if framed.any() else camera.sizes / 2
    side = int(1.1 * (shown.amax(0) - shown.amin(0)).max()) + 8
    left, top = ((shown.amin(0) + shown.amax(0) - side) / 2).int().tolist()
    intrinsics = (camera.intrinsics - torch.tensor([0, 0, left, top])) * tile / side
    rgba = views.rgba[view].numpy() * views.usable[view, ..., None].numpy()
    window = Image.fromarray(rgba).crop((left, top, left + side, top + side)).resize((tile, tile))
    photo = Image.new("RGB", window.size, "white")
    photo.paste(window, mask=window)
    return Pinholes(intrinsics, camera.rotations, camera.eyes, torch.tensor([[tile, tile]])), np.asarray(photo)
