"""Patch correlation. A thread takes one patch and one source, and keeps its sums in registers."""

import triton
import triton.language as tl
from torch import Tensor

from adele_ns.geometry.patches import NOISE
from adele_ns.kernels.gpu.blocks import BLOCK, blocks
from adele_ns.kernels.patches import Patches


@triton.jit
def _row(row: tl.tensor, u: tl.tensor, v: tl.tensor) -> tuple[tl.tensor, tl.tensor, tl.tensor, tl.tensor]:
    """A row of a transfer, with its constant moved to the patch's centre."""
    per_u, per_v = tl.load(row), tl.load(row + 1)
    return per_u, per_v, per_u * u + per_v * v + tl.load(row + 2), tl.load(row + 3)


@triton.jit(do_not_specialize=["count", "photos", "height", "width", "samples"])
def correlate_kernel(
    images: tl.tensor,
    transfers: tl.tensor,
    offsets: tl.tensor,
    views: tl.tensor,
    centres: tl.tensor,
    weights: tl.tensor,
    template: tl.tensor,
    relief: tl.tensor,
    sources: tl.tensor,
    planes: tl.tensor,
    scores: tl.tensor,
    slopes: tl.tensor,
    count: int,
    photos: int,
    height: int,
    width: int,
    samples: int,
    NOISE: tl.constexpr,
    SLOPES: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    patch = tl.minimum(tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), count - 1)  # spare threads repeat the last
    pair = patch * tl.num_programs(1) + tl.program_id(1)
    source = tl.load(sources + pair)
    inside, source = source >= 0, tl.maximum(source, 0)
    image, transfer = images + source * height * width, transfers + 12 * (tl.load(views + patch) * photos + source)
    u, v = tl.load(centres + 2 * patch), tl.load(centres + 2 * patch + 1)
    xu, xv, x0, xq = _row(transfer, u, v)
    yu, yv, y0, yq = _row(transfer + 4, u, v)
    zu, zv, z0, zq = _row(transfer + 8, u, v)
    q0, qu, qv = tl.load(planes + 3 * patch), tl.load(planes + 3 * patch + 1), tl.load(planes + 3 * patch + 2)

    # Weighted sums of grey, its square (derivatives halved) and its product with the template. The suffixes name
    # their derivatives in the plane's three parameters.
    mean = tl.zeros([BLOCK], tl.float32)
    square, product = mean, mean
    mean_0, mean_u, mean_v = mean, mean, mean
    square_0, square_u, square_v = mean, mean, mean
    product_0, product_u, product_v = mean, mean, mean
    for k in range(samples):
        at = k * count.to(tl.int64) + patch  # type: ignore[attr-defined]
        du, dv = tl.load(offsets + 2 * k), tl.load(offsets + 2 * k + 1)
        q = tl.load(relief + at) + q0 + du * qu + dv * qv
        z = zu * du + zv * dv + z0 + zq * q
        shrink = 1 / tl.maximum(z, 1e-6)
        there_u, there_v = (xu * du + xv * dv + x0 + xq * q) * shrink, (yu * du + yv * dv + y0 + yq * q) * shrink
        x, y = there_u - 0.5, there_v - 0.5
        inside = inside & (z > 1e-6) & (x >= 0) & (x < width - 1) & (y >= 0) & (y < height - 1)
        x, y = tl.where(inside, x, 0.0), tl.where(inside, y, 0.0)
        left, top = x.to(tl.int32), y.to(tl.int32)
        x, y, tap = x - left, y - top, image + (top * width + left)
        a, b = tl.load(tap).to(tl.float32), tl.load(tap + 1).to(tl.float32)
        c, d = tl.load(tap + width).to(tl.float32), tl.load(tap + width + 1).to(tl.float32)
        upper, lower = a + x * (b - a), c + x * (d - c)
        grey = upper + y * (lower - upper) - 128  # about mid-grey, for precision
        weight, wanted = tl.load(weights + at), tl.load(template + at)
        mean, square, product = mean + weight * grey, square + weight * grey * grey, product + wanted * grey
        if SLOPES:
            slope = (b - a + y * (d - c - b + a)) * (xq - there_u * zq) + (lower - upper) * (yq - there_v * zq)
            slope = tl.where(inside, slope * shrink, 0.0)
            term = weight * slope
            mean_0, mean_u, mean_v = mean_0 + term, mean_u + du * term, mean_v + dv * term
            term = weight * slope * grey
            square_0, square_u, square_v = square_0 + term, square_u + du * term, square_v + dv * term
            term = wanted * slope
            product_0, product_u, product_v = product_0 + term, product_u + du * term, product_v + dv * term

    scale = tl.where(inside, 1 / tl.sqrt(tl.maximum(square - mean * mean, 0.0) + NOISE), 0.0)
    score = product * scale
    tl.store(scores + pair, tl.where(inside, score, -1.0))
    if SLOPES:
        pairs = count * tl.num_programs(1)
        tl.store(slopes + pair, scale * (product_0 - score * scale * (square_0 - mean * mean_0)))
        tl.store(slopes + pair + pairs, scale * (product_u - score * scale * (square_u - mean * mean_u)))
        tl.store(slopes + pair + 2 * pairs, scale * (product_v - score * scale * (square_v - mean * mean_v)))


def correlate(patches: Patches, planes: Tensor, with_slopes: bool) -> tuple[Tensor, Tensor | None]:
    scores = planes.new_empty(patches.sources.shape)
    slopes = planes.new_empty(3, *scores.shape) if with_slopes else None
    correlate_kernel[blocks(len(scores)), scores.shape[1]](
        *(part.contiguous() for part in (*vars(patches).values(), planes)),
        scores,
        slopes,
        len(scores),
        *patches.images.shape,
        len(patches.offsets),
        NOISE=NOISE,
        SLOPES=with_slopes,
        BLOCK=BLOCK,
    )
    return scores, slopes
