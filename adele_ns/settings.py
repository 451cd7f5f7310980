"""Every setting of a reconstruction, and the presets. Moments are fractions of the run, whatever its length."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass
class HashGridSettings:
    """A multi-resolution hash grid."""

    levels: int = 8
    """Number of resolutions."""
    log2_size: int = 17
    """Entries per level, as a power of two."""
    coarsest: int = 16
    """Cells across the region at the first level."""
    finest: int = 1024
    """Cells across the region at the last level, at most."""
    cell_pixels: float = 2.0
    """Least width of the last level's cells, in pixels."""
    falloff: float = 0.0
    """A level's features are scaled by its cell width to this power, so that fine levels add little noise."""


@dataclass
class FieldSettings:
    """The networks."""

    shape_grid: HashGridSettings = field(default_factory=lambda: HashGridSettings(cell_pixels=1.5, falloff=1.0))
    """The encoding of the signed distance."""
    shape_width: int = 32
    """Hidden units of the distance network."""
    base_resolution: int = 0
    """Cells across a fixed grid that holds the starting shape, to which the network adds the rest; 0 for none."""
    colour_grid: HashGridSettings | None = field(
        default_factory=lambda: HashGridSettings(levels=8, log2_size=18, coarsest=24, cell_pixels=1.0)
    )
    """An encoding for appearance alone. Without it the distance network supplies the features."""
    colour_width: int = 48
    """Hidden units per layer of the colour networks."""
    colour_layers: int = 2
    """Hidden layers of the colour networks."""
    reflections: bool = True
    """Blend a branch on the reflected direction with the one on the view direction."""
    exposure: bool = True
    """Learn each photo's exposure and white balance."""
    embedding: int = 0
    """Values learned for each photo and given to the colour networks, for light that changes between photos."""


@dataclass
class VolumeSettings:
    """The volumetric renderer."""

    hand_over: tuple[float, float] = (0.05, 0.15)
    """When its weight starts to pass to the mesh renderer, and when it has."""
    weight: float = 0.0
    """Its weight until then; the mesh renderer has the rest."""
    occupancy_resolution: int = 64
    """Cells across the grid that skips empty space."""
    samples_per_ray: int = 256
    """Samples along the region's diagonal."""
    samples_per_step: int = 16384
    """The number of rays adapts to hold this many samples."""


@dataclass
class MeshSettings:
    """The mesh renderer."""

    views: int = 12
    """Views rasterised at a time."""
    steps_per_mesh: int = 16
    """Steps that share one extraction and rasterisation."""
    pixels: int | None = 4096
    """Pixels shaded in a step; None takes the views whole."""
    max_offsets: int = 1
    """Most colour samples along a pixel's ray; 1 turns depth-offset sampling off."""
    coarse_patches: tuple[float, float] = (0.25, 0.5)
    """Until when a glossy or plain subject's patches are four times as wide, and until when twice."""
    normal_gradient: float = 0.5
    """The share of their gradient that the triangles' normals pass on to the shape."""


@dataclass
class GridSettings:
    """The Delaunay grid."""

    refinement: Literal["lattice", "gradient", "none"] = "lattice"
    """Lay ever finer lattice points around the surface, insert points where gradients are large, or neither."""
    start_points: int = 150_000
    """Points at the start."""
    max_points: int = 200_000
    """Points after refinement."""
    refine: tuple[float, float] = (0.0, 0.6)
    """When refinement starts and ends."""
    freeze: float = 0.9
    """When the grid changes for the last time."""
    longest_interval: float = 0.1
    """Longest time between triangulations."""
    rate: float = 0.0
    """Learning rate of the points, in sides of the region."""
    overlap: bool = False
    """Triangulate while training goes on, and use each grid from the moment that the next is due."""


@dataclass
class LossSettings:
    """The weights of the losses."""

    colour: float = 10.0
    """Absolute colour error."""
    outline: float = 25.0
    """Absolute colour error on the mesh's outlines, which moves them."""
    silhouette: float = 10.0
    """Squared error of the silhouette, where there are masks."""
    estimated_masks: float = 0.05
    """The share of that for masks that ADELE found itself: low, so that a clear edge in the photo overrules them."""
    patches: float = 3.0
    """Correlation of patches between views."""
    eikonal: float = 0.05
    """Keeps the field a distance."""
    smoothness: float = 0.2
    """Change of the normal across the surface, sparing edges."""
    bending: float = 1.0
    """Change of the curvature, where patches do not match: on plain and glossy parts."""
    carving: float = 0.2
    """Keeps empty the space that the stereo start saw through."""
    thickness: float = 3.0
    """Keeps thin walls from wearing through."""
    fairness: float = 0.0
    """Favours equilateral triangles."""


@dataclass
class Settings:
    """How a mesh is reconstructed."""

    fit_to_device: bool = True
    """On a GPU, enlarge the batch, grid and hash sizes that were left at the preset's values."""
    region: Literal["subject", "scene"] = "subject"
    """The region that is found: a box around the subject, or a cube of 1.5 times the cameras' distance."""
    refine_poses: bool = True
    """Correct the poses if the photos clearly fit better that way."""
    start: Literal["stereo", "sphere"] = "stereo"
    """The starting shape: silhouettes and coarse depth maps, or a sphere."""
    networks: FieldSettings = field(default_factory=FieldSettings)
    """The networks."""
    volume: VolumeSettings = field(default_factory=VolumeSettings)
    """The volumetric renderer."""
    mesh: MeshSettings = field(default_factory=MeshSettings)
    """The mesh renderer."""
    grid: GridSettings = field(default_factory=GridSettings)
    """The Delaunay grid."""
    losses: LossSettings = field(default_factory=LossSettings)
    """The weights of the losses."""
    passes: int = 1
    """Batches whose gradients are accumulated in a step. With fewer mesh views, more passes save memory."""
    colour_rate: float = 0.01
    """Peak learning rate of the appearance."""
    shape_rate: float = 0.005
    """Peak learning rate of the signed distance's hash grid."""
    shape_network_rate: float = 0.0004
    """Peak learning rate of its network."""
    warm_up: float = 0.03
    """When the rates reach their peak."""
    final_rate: float = 0.05
    """The share of the peak rates left at the end."""
    least_handle: float = 1.5
    """Tunnels of a smaller radius than this, in pixels, are plugged in the finished mesh."""
    max_faces: int | None = 250_000
    """Most triangles in the finished mesh; None keeps those of marching tetrahedra."""


@dataclass
class Preset:
    """Settings and the length of run that they were chosen for."""

    steps: int
    settings: Settings
    wants_depth: bool = False
    """Whether to start from the best source of depth that there is, unasked."""
    finds_subject: bool = False
    """Whether photos without silhouettes get them from a segmentation model."""


_PAPER = Settings(
    fit_to_device=False,
    refine_poses=False,
    start="sphere",
    networks=FieldSettings(
        shape_grid=HashGridSettings(levels=16, log2_size=19, coarsest=32, finest=2048, cell_pixels=0.0),
        shape_width=64,
        colour_grid=None,
        colour_width=64,
        reflections=False,
        exposure=False,
    ),
    volume=VolumeSettings(
        hand_over=(1000 / 4500, 3000 / 4500),
        weight=0.5,
        occupancy_resolution=128,
        samples_per_ray=1280,
        samples_per_step=256 * 1280,
    ),
    mesh=MeshSettings(views=4, steps_per_mesh=1, pixels=None, max_offsets=3, normal_gradient=1.0),
    grid=GridSettings(
        refinement="gradient",
        start_points=250_000,
        max_points=1_000_000,
        refine=(2000 / 4500, 4000 / 4500),
        freeze=4200 / 4500,
        longest_interval=100 / 4500,
        rate=1e-4,
    ),
    losses=LossSettings(
        outline=10.0, silhouette=1.0, eikonal=0.1, patches=0.0, smoothness=0.0, bending=0.0, carving=0.0, thickness=0.0
    ),
    shape_rate=0.01,
    shape_network_rate=0.01,
    warm_up=500 / 4500,
    final_rate=0.25,
    least_handle=0.0,
    max_faces=None,
)

_SCENE = Settings(
    region="scene",
    networks=FieldSettings(
        shape_grid=HashGridSettings(levels=10, log2_size=18, finest=2048, cell_pixels=1.5, falloff=1.0),
        base_resolution=64,
        colour_grid=HashGridSettings(levels=8, log2_size=19, coarsest=24, finest=2048, cell_pixels=1.0),
        embedding=8,
    ),
    volume=VolumeSettings(weight=0.5),
    mesh=MeshSettings(views=6, pixels=8192, max_offsets=3),
    grid=GridSettings(start_points=200_000, max_points=500_000, refine=(0.4, 0.8)),
    max_faces=1_000_000,
)

PRESETS = {
    "adele": Preset(2000, Settings(), finds_subject=True),
    "adele-fast": Preset(
        700,
        Settings(grid=GridSettings(start_points=120_000, max_points=150_000, longest_interval=0.15)),
        finds_subject=True,
    ),
    "adele-paper": Preset(4500, _PAPER),
    "adele-scene": Preset(2500, _SCENE, wants_depth=True),
}
