"""A picture of the region over a few photos."""

import torch
from PIL import Image, ImageDraw

from adele_ns.capture.split import evenly_spaced
from adele_ns.export.overview import draw_plan
from adele_ns.geometry.region import EDGES, Region
from adele_ns.geometry.views import Views

COLUMNS, ROWS, TILE_SIDE = 3, 3, 560
EMPTY_TINT, IGNORED_TINT, REGION_COLOUR = (40, 60, 160), (200, 30, 30), (0, 255, 80)


def draw_region(views: Views, flaws: torch.Tensor, region: Region) -> Image.Image:
    """The last tile shows the cameras. The region is green, empty space is blue, and ignored pixels are red."""
    tiles = [_tile(views, index, region) for index in evenly_spaced(len(views), COLUMNS * ROWS - 1)]
    tiles.append(draw_plan(views.cameras, flaws, region, min(tiles[0].size)))
    width, height = max(tile.width for tile in tiles), max(tile.height for tile in tiles)
    sheet = Image.new("RGB", (COLUMNS * width, -(-len(tiles) // COLUMNS) * height))
    for place, tile in enumerate(tiles):
        sheet.paste(tile, (place % COLUMNS * width, place // COLUMNS * height))
    return sheet


def _tile(views: Views, index: int, region: Region) -> Image.Image:
    camera = views.cameras[index : index + 1]
    width, height = camera.sizes[0].tolist()
    colour, alpha = views.rgba[index, :height, :width].float().split([3, 1], -1)
    colour = colour.lerp(torch.tensor(EMPTY_TINT).float(), 0.7 * (1 - alpha / 255))
    colour = colour.lerp(torch.tensor(IGNORED_TINT).float(), 0.6 * ~views.usable[index, :height, :width, None])
    zoom = TILE_SIDE / max(width, height)
    tile = Image.fromarray(colour.byte().numpy()).resize((round(width * zoom), round(height * zoom)))
    pen, corners = ImageDraw.Draw(tile), region.corners()
    for a, b in EDGES:
        # In short pieces, since an edge may pass behind the camera.
        pixels, depths = camera.project(corners[a].lerp(corners[b], torch.linspace(0, 1, 64)[:, None]))
        nearby = (depths > 0) & (pixels.abs().amax(-1) < 10 * max(width, height))
        if nearby.any():
            pen.line((pixels[nearby] * zoom).flatten().tolist(), REGION_COLOUR, width=2)
    return tile
