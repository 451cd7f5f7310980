"""Colour from features, the view direction and the normal."""

from functools import cache, partial
from itertools import product

import torch
from torch import Tensor, nn

from adele_ns.settings import FieldSettings

HARMONICS = 16
# Four bands of real spherical harmonics, as coefficients of monomials in x, y and z.
_POLYNOMIALS = (
    {"": 0.282095},
    {"y": 0.488603},
    {"z": 0.488603},
    {"x": 0.488603},
    {"xy": 1.092548},
    {"yz": 1.092548},
    {"zz": 0.946175, "": -0.315392},
    {"xz": 1.092548},
    {"xx": 0.546274, "yy": -0.546274},
    {"xxy": 1.770131, "yyy": -0.590044},
    {"xyz": 2.890611},
    {"yzz": 2.285229, "y": -0.457046},
    {"zzz": 1.865882, "z": -1.119529},
    {"xzz": 2.285229, "x": -0.457046},
    {"xxz": 1.445306, "yyz": -1.445306},
    {"xxx": 0.590044, "xyy": -1.770131},
)


@cache
def _coefficients(device: torch.device) -> Tensor:
    monomials = ["".join(factors) for degree in range(4) for factors in product("xyz", repeat=degree)]
    return torch.tensor([[terms.get(name, 0.0) for name in monomials] for terms in _POLYNOMIALS], device=device)


def harmonics(directions: Tensor) -> Tensor:
    """[16, N] of unit directions [3, N]."""
    squares = (directions[:, None] * directions).flatten(0, 1)
    cubes = (directions[:, None] * squares).flatten(0, 1)
    monomials = torch.cat([torch.ones_like(directions[:1]), directions, squares, cubes])
    return _coefficients(directions.device).to(directions.dtype) @ monomials


@cache
def precision(device: torch.device) -> torch.dtype | None:
    """What the colour networks compute in, where a card is faster at it. Distances always need single precision."""
    return torch.bfloat16 if device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 0) else None


class Branch(nn.Module):
    """A small network on features [C, K * N] of K samples a ray, and inputs [D, N] that a ray's samples share."""

    def __init__(self, features: int, shared: int, width: int, layers: int, outputs: int) -> None:
        super().__init__()
        self.features = features
        self.first = nn.Linear(features + shared, width)
        self.rest = nn.ModuleList(nn.Linear(width, size) for size in [width] * (layers - 1) + [outputs])

    def forward(self, features: Tensor, shared: Tensor) -> Tensor:
        """[outputs, K * N] in 0..1."""
        cast = partial(Tensor.to, dtype=precision(features.device) or features.dtype)
        weight, rays = cast(self.first.weight), shared.shape[1]
        of_ray = torch.addmm(cast(self.first.bias[:, None]), weight[:, self.features :], cast(shared))
        hidden = of_ray.repeat(1, features.shape[1] // max(rays, 1)).addmm_(weight[:, : self.features], cast(features))
        for layer in self.rest.children():
            bias, weight = (cast(layer.get_parameter(name)) for name in ("bias", "weight"))
            hidden = torch.addmm(bias[:, None], weight, hidden.relu_())
        return hidden.to(features.dtype).sigmoid()


class Appearance(nn.Module):
    """c = (1 - w) view(z, d, SH(n)) + w reflection(z, d . n, SH(d - 2 (d . n) n)), with w from the first branch.

    z are the features, d the direction and n the normal. This is ADELE's split for scenes; the reflected direction as
    an input is from Ref-NeRF (Verbin et al. 2022). Without reflections, w = 0.
    """

    def __init__(self, features: int, settings: FieldSettings) -> None:
        super().__init__()
        self.embedding, size = settings.embedding, (settings.colour_width, settings.colour_layers)
        shared = HARMONICS + settings.embedding
        self.view = Branch(features, 3 + shared, *size, 3 + settings.reflections)
        self.reflection = Branch(features, 1 + shared, *size, 3) if settings.reflections else None

    def forward(self, features: Tensor, directions: Tensor, normals: Tensor, codes: Tensor | None) -> Tensor:
        """sRGB [3, K * N] from features [C, K * N], unit directions and normals [3, N], and photos' codes [N, E]."""
        codes = directions.new_zeros(self.embedding, directions.shape[1]) if codes is None else codes.T
        seen = self.view(features, torch.cat([directions, harmonics(normals), codes]))
        if self.reflection is None:
            return seen
        cosine = (directions * normals).sum(0, keepdim=True)
        reflected = self.reflection(features, torch.cat([cosine, harmonics(directions - 2 * cosine * normals), codes]))
        return torch.lerp(seen[:3], reflected, seen[3:])
