"""The signed distance field and its colours, as a nerfstudio Field."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from nerfstudio.cameras.rays import RaySamples
from nerfstudio.field_components.field_heads import FieldHeadNames
from nerfstudio.fields.base_field import Field, FieldConfig
from torch import Tensor
from torch.nn.functional import normalize

from adele_ns.geometry.region import Region
from adele_ns.networks.field import SurfaceField
from adele_ns.settings import FieldSettings


@dataclass
class AdeleFieldConfig(FieldConfig):
    """The field's class. Its sizes are in settings.networks."""

    _target: type = field(default_factory=lambda: AdeleField)


class AdeleField(SurfaceField, Field):
    """The field that both renderers train, through `SurfaceField`'s methods, in the region's local frame.

    nerfstudio's own methods, below, answer in the model frame and its units.
    """

    def __init__(self, config: AdeleFieldConfig, settings: FieldSettings, region: Callable[[], Region]) -> None:
        super().__init__(settings)
        self.config, self.region = config, region

    def get_density(self, ray_samples: RaySamples) -> tuple[Tensor, Tensor]:
        """The density that gives NeuS's opacity to a ray that meets the surface head on, and the features."""
        region, points = self.region(), self._local_points(ray_samples)
        density = self.sharpness * torch.sigmoid(-self.sharpness * self.distance(points)) / region.scale
        density = density * (points.abs() <= region.extent).all(-1)
        return density.view(*ray_samples.shape, 1), self.features(points).view(*ray_samples.shape, -1)

    def get_outputs(
        self, ray_samples: RaySamples, density_embedding: Tensor | None = None
    ) -> dict[FieldHeadNames, Tensor]:
        region, points = self.region(), self._local_points(ray_samples)
        features = self.features(points) if density_embedding is None else density_embedding.flatten(0, -2)
        distances, gradients = self.distance_and_gradient(points)
        normals = normalize(gradients, dim=-1)
        directions = ray_samples.frustums.directions.reshape(-1, 3) @ region.axes
        outputs = {
            FieldHeadNames.RGB: self.colour(features, directions, normals),
            FieldHeadNames.SDF: distances * region.scale,
            FieldHeadNames.NORMALS: normals @ region.axes.T,
        }
        return {name: values.view(*ray_samples.shape, -1) for name, values in outputs.items()}

    def forward(self, ray_samples: RaySamples, compute_normals: bool = False) -> dict[FieldHeadNames, Tensor]:
        """Normals are always there, since the colour depends on them."""
        return super().forward(ray_samples)

    def _local_points(self, ray_samples: RaySamples) -> Tensor:
        return self.region().to_local(ray_samples.frustums.get_positions().reshape(-1, 3))
