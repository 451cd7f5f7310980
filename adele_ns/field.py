"""The signed distance field and its colours, as a nerfstudio Field."""

from __future__ import annotations

import torch
from nerfstudio.cameras.rays import RaySamples
from nerfstudio.field_components.field_heads import FieldHeadNames
from nerfstudio.fields.base_field import Field
from torch import Tensor
from torch.nn.functional import normalize

from adele_ns.training.reconstruction import Reconstruction


class AdeleField(Field):
    """Answers in the model frame and its units, where the core's field works in the region's own frame."""

    def __init__(self, reconstruction: Reconstruction) -> None:
        super().__init__()
        self.reconstruction = reconstruction

    def get_density(self, ray_samples: RaySamples) -> tuple[Tensor, Tensor]:
        """The density that gives NeuS's opacity to a ray that meets the surface head on, and the features."""
        field, region = self.reconstruction.field, self.reconstruction.region
        points = self._local_points(ray_samples)
        density = field.sharpness * torch.sigmoid(-field.sharpness * field.distance(points)) / region.scale
        density = density * (points.abs() <= region.extent).all(-1)
        return density.view(*ray_samples.shape, 1), field.features(points).view(*ray_samples.shape, -1)

    def get_outputs(
        self, ray_samples: RaySamples, density_embedding: Tensor | None = None
    ) -> dict[FieldHeadNames, Tensor]:
        field, region = self.reconstruction.field, self.reconstruction.region
        points = self._local_points(ray_samples)
        features = field.features(points) if density_embedding is None else density_embedding.flatten(0, -2)
        distances, gradients = field.distance_and_gradient(points)
        normals = normalize(gradients, dim=-1)
        directions = ray_samples.frustums.directions.reshape(-1, 3) @ region.axes
        outputs = {
            FieldHeadNames.RGB: field.colour(features, directions, normals),
            FieldHeadNames.SDF: distances * region.scale,
            FieldHeadNames.NORMALS: normals @ region.axes.T,
        }
        return {name: values.view(*ray_samples.shape, -1) for name, values in outputs.items()}

    def forward(self, ray_samples: RaySamples, compute_normals: bool = False) -> dict[FieldHeadNames, Tensor]:
        """Normals are always there, since the colour depends on them."""
        return super().forward(ray_samples)

    def _local_points(self, ray_samples: RaySamples) -> Tensor:
        return self.reconstruction.region.to_local(ray_samples.frustums.get_positions().reshape(-1, 3))
