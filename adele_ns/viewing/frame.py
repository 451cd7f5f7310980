"""The model's outputs for one view."""

from collections import UserDict
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import normalize

from adele_ns.training.reconstruction import Reconstruction
from adele_ns.viewing.snapshot import Snapshot, Visibility

OUTPUTS = ("rgb", "normals", "depth", "accumulation", "clay", "wireframe", "volumetric")
CLAY = (0.86, 0.82, 0.76)


class LazyOutputs(UserDict):
    """Computes an output when it is first read. Callers rarely read all, and the volumetric one is slow."""

    @torch.no_grad()
    def __getitem__(self, name: str) -> Tensor:
        if callable(self.data[name]):
            self.data[name] = self.data[name]()
        return self.data[name]


class Frame:
    """One method for each name in OUTPUTS, each returning [..., C] for hits of shape [...]."""

    def __init__(
        self, reconstruction: Reconstruction, snapshot: Snapshot, hits: Visibility, backdrop: Tensor | None = None
    ) -> None:
        """`backdrop` is a colour [3] to show in place of the background."""
        self.reconstruction, self.snapshot, self.hits, self.backdrop = reconstruction, snapshot, hits, backdrop
        self.hit = hits.faces >= 0
        self.faces, self.directions = hits.faces[self.hit], hits.directions[self.hit]

    def outputs(self) -> LazyOutputs:
        return LazyOutputs({name: getattr(self, name) for name in OUTPUTS})

    def rgb(self) -> Tensor:
        hits = self.hits
        rays = hits.origins.reshape(-1, 3), hits.directions.reshape(-1, 3)
        rgb = self.reconstruction.colours(self.snapshot.mesh, hits.faces.flatten(), hits.distances.flatten(), *rays)
        image = rgb.view(hits.directions.shape).clamp(0, 1)
        return image if self.backdrop is None else torch.where(self.hit[..., None], image, self.backdrop.to(image))

    def normals(self) -> Tensor:
        """In the model frame, mapped to 0..1 as nerfstudio expects."""
        return self._paint((self._normals / 2 + 0.5).clamp(0, 1), 0.5)

    def depth(self) -> Tensor:
        """Along the ray. A ray that misses ends beyond the region, which tells TSDF fusion that it is empty."""
        corners = self.reconstruction.region.corners()
        lowest, highest = corners.amin(0), corners.amax(0)
        beyond = (self.hits.origins - (lowest + highest) / 2).norm(dim=-1) + (highest - lowest).norm() / 2
        return torch.where(self.hit, self.hits.distances, beyond)[..., None]

    def accumulation(self) -> Tensor:
        return self.hit[..., None].float()

    def clay(self) -> Tensor:
        return self._paint(self._clay, 1)

    def wireframe(self) -> Tensor:
        """Clay, darkened within a pixel of a triangle's edge."""
        mesh, distances = self.snapshot.mesh, self.hits.distances[self.hit]
        points = self.hits.origins[self.hit] + distances[:, None] * self.directions
        corners = mesh.vertices[mesh.faces[self.faces]]
        edges = normalize(corners.roll(1, 1) - corners, dim=-1, eps=1e-30)
        gaps = torch.linalg.cross(edges, points[:, None] - corners).norm(dim=-1).amin(-1)
        pixels = gaps / (distances * self.hits.pixel_angle[self.hit]).clamp(min=1e-12)
        return self._paint(self._clay * (0.4 + 0.6 * pixels.clamp(max=1))[:, None], 1)

    def volumetric(self, rows: slice = slice(None)) -> Tensor:
        origins, directions = self.hits.origins[rows], self.hits.directions[rows]
        rgb = self.reconstruction.render_rays(origins.reshape(-1, 3), directions.reshape(-1, 3))["rgb"]
        return rgb.reshape(directions.shape).clamp(0, 1)

    @cached_property
    def _normals(self) -> Tensor:
        """[N, 3] of the hit triangles. A crop can expose the inside, whose normals are turned to face the eye."""
        normals = self.snapshot.mesh.normals(self.faces)
        return torch.where((normals * self.directions).sum(-1, keepdim=True) > 0, -normals, normals)

    @cached_property
    def _clay(self) -> Tensor:
        """[N, 3] lit from the eye and from above."""
        light = 0.15 - 0.7 * (self._normals * self.directions).sum(-1) + 0.15 * self._normals[:, 2]
        return light.clamp(0, 1)[:, None] * light.new_tensor(CLAY)

    def _paint(self, values: Tensor, elsewhere: float) -> Tensor:
        image = values.new_full((*self.hit.shape, values.shape[-1]), elsewhere)
        image[self.hit] = values
        return image
