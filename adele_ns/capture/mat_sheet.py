"""`adele mat`: the sheet to print."""

import io
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from adele_ns.capture.mat import CELL_MM, CELLS, DICTIONARY, MARKERS, corners_on_mat
from adele_ns.errors import AdeleError
from adele_ns.utils.console import say
from adele_ns.utils.files import write_whole

PAPERS = {"a4": (297, 210, 0), "letter": (279.4, 215.9, 0), "a3": (420, 297, 1)}
"""Width and height in millimetres, and which of the two sheets of markers fits."""
DOTS = 20
"""A millimetre. Every edge falls between two."""
RULER_MM = 200


@dataclass
class Mat:
    """Write a sheet of markers to print. Photos of a subject that stands on it give a level mesh of the real size."""

    output: Path = Path("mat.pdf")
    """The PDF file to write."""
    paper: Literal["a4", "letter", "a3"] = "a4"
    """The paper in your printer. a3 has larger markers, for larger subjects."""

    def main(self) -> None:
        if self.output.suffix.lower() != ".pdf":
            raise AdeleError(f"The mat is a PDF file, so --output must end in .pdf, which {self.output} does not.")
        if os.path.lexists(self.output):
            raise AdeleError(f"{self.output} exists. Move it, or choose another --output.")
        content, upright = io.BytesIO(), draw_sheet(self.paper).transpose(Image.Transpose.ROTATE_90)
        upright.save(content, "PDF", resolution=25.4 * DOTS, title="ADELE mat")
        write_whole(self.output, content.getvalue())
        say(
            f"Wrote {self.output}. Print it at 100%, not fitted to the page, and check that its ruler is {RULER_MM} mm."
        )


def draw_sheet(paper: str) -> Image.Image:
    """In black and white, on its side, with the mat's origin in the middle."""
    width, height, sheet = PAPERS[paper]
    page = Image.new("1", (round(width * DOTS), round(height * DOTS)), 1)
    numbers, side = sheet * MARKERS + np.arange(MARKERS), round(CELLS[0] * CELL_MM[sheet] * DOTS)
    corners = (corners_on_mat(numbers)[..., :2] * [1000, -1000] * DOTS + np.divide(page.size, 2)).round().astype(int)
    for number, (left, top) in zip(numbers.tolist(), corners[:, 0].tolist(), strict=True):
        page.paste(Image.fromarray(DICTIONARY.generateImageMarker(number, side) > 0), (left, top))

    draw, font = ImageDraw.Draw(page), ImageFont.load_default(3.5 * DOTS)
    left, top = (page.width - RULER_MM * DOTS) // 2, corners[..., 1].max() + 8 * DOTS
    for mm in range(RULER_MM + 1):
        x, length = left + mm * DOTS, 2 + (mm % 5 == 0) + (mm % 10 == 0)
        draw.rectangle((x - 2, top, x + 1, top + length * DOTS), fill=0)
        if mm % 10 == 0:
            draw.text((x, top + 5 * DOTS), str(mm), 0, font, "mt")
    advice = (
        f"ADELE mat. Print at 100%: the ruler must be {RULER_MM} mm long. Lay it flat, with the subject in the middle."
    )
    draw.text((page.width / 2, corners[..., 1].min() - 9 * DOTS), advice, 0, font, "ms")
    return page
