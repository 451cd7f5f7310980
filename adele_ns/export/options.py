"""What users can ask of an export."""

import math
from dataclasses import dataclass
from typing import Literal, get_args

from adele_ns.errors import AdeleError
from adele_ns.export.lengths import Length, parse_length

Format = Literal["ply", "glb", "obj", "stl"]
Frame = Literal["standing", "input", "upright", "model"]
Material = Literal["pbr", "photographed"]

TEXTURED_FORMATS = ("glb", "obj")
TEXTURED_FACES = 50_000


@dataclass
class ExportOptions:
    """Coordinates are those of the mesh.ply that the same --frame, or none, gives with no other option."""

    formats: tuple[Format, ...] = ("ply", "glb")
    """Files to write: ply has vertex colours, glb and obj have a colour texture and a normal map, stl is bare."""
    target_num_faces: int | None = None
    """The most triangles in any file. Without it, ply and stl keep the full mesh and glb and obj get 50,000."""
    texture_size: int = 2048
    """The side of the textures in pixels, from 64 to 8192."""
    material: Material = "pbr"
    """The glb's. pbr: for new light, with roughness and metalness. photographed: matte, with the photos' shading."""
    frame: Frame | None = None
    """standing: on its base, at the origin. input: the frame of your poses. upright: by the cameras, and centred.
    model: nerfstudio's. The default is input if you gave poses, and no length with a unit or mat; else standing."""
    height: str | None = None
    """The real height, such as 168mm, in mm, cm, m or in. STL is then in millimetres, and the others in metres."""
    crop: tuple[float, float, float, float, float, float] | None = None
    """Keep what lies in this box and close the cut: the least x, y and z, then the greatest."""
    obb_center: tuple[float, float, float] | None = None
    """Likewise for an oriented box with this centre. It is the viewer's crop box: always in the model frame."""
    obb_rotation: tuple[float, float, float] | None = None
    """That box's roll, pitch and yaw, in radians."""
    obb_scale: tuple[float, float, float] | None = None
    """That box's sides."""
    min_views: int = 0
    """Keep only the triangles that this many training photos see. This opens the mesh."""
    largest_body: bool = False
    """Keep only the largest connected piece."""
    known_length: float | str | None = None
    """The longest side of the tightest box, after cropping: with a unit as for --height, or in the files' units."""
    known_between: tuple[float, float, float, float, float, float] | None = None
    """Two points, x y z x y z, whose distance is the known length instead."""

    def length(self) -> Length | None:
        """The height or the known length."""
        if self.height is not None:
            return parse_length(self.height, "--height", needs_unit=True)
        if self.known_length is not None:
            return parse_length(self.known_length, "--known-length", needs_unit=False)
        return None

    def check(self) -> None:
        """Raise AdeleError for values that no mesh could satisfy."""
        if not self.formats or not set(self.formats) <= set(get_args(Format)):
            raise AdeleError(f"--formats needs one or more of {', '.join(get_args(Format))}.")
        if self.frame not in (None, *get_args(Frame)):
            raise AdeleError(f"--frame must be one of {', '.join(get_args(Frame))}.")
        if self.target_num_faces is not None and self.target_num_faces < 4:
            raise AdeleError("--target-num-faces must be at least 4.")
        if not 64 <= self.texture_size <= 8192:
            raise AdeleError("--texture-size must be from 64 to 8192.")
        if self.material not in get_args(Material):
            raise AdeleError(f"--material must be one of {', '.join(get_args(Material))}.")
        if self.crop is not None and not all(self.crop[axis] < self.crop[axis + 3] for axis in range(3)):
            raise AdeleError("--crop takes the least x, y and z, then the greatest; each least must be the smaller.")
        if self.obb_center or self.obb_rotation or self.obb_scale:
            if not (self.obb_center and self.obb_scale):
                raise AdeleError("An oriented crop box needs both --obb-center and --obb-scale.")
            numbers = (*self.obb_center, *self.obb_scale, *(self.obb_rotation or ()))
            if not all(map(math.isfinite, numbers)) or min(self.obb_scale) <= 0:
                raise AdeleError("The oriented crop box needs finite numbers, and sides (--obb-scale) above zero.")
        if self.min_views < 0:
            raise AdeleError("--min-views cannot be negative.")
        if self.height is not None and self.known_length is not None:
            raise AdeleError("--height and --known-length both set the size. Give one of them.")
        if self.height is not None and self.frame in ("input", "model"):
            raise AdeleError(f"--height needs --frame standing or upright. With {self.frame}, use --known-length.")
        self.length()
        if self.known_between is not None:
            if self.known_length is None:
                raise AdeleError("--known-between needs --known-length.")
            if not 0 < math.dist(self.known_between[:3], self.known_between[3:]) < math.inf:
                raise AdeleError("--known-between needs two different points.")
