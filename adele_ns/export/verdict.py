"""What a run says of itself at the end: whether the mesh explains the photos, and what it rests on."""

import math
from collections import defaultdict
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from adele_ns.export.clean import Finished
from adele_ns.geometry.views import Views
from adele_ns.priors.screening import Flaw
from adele_ns.training.agreement import Agreement
from adele_ns.training.reconstruction import Reconstruction

LEAST_OUTLINES, CLOSE_OUTLINES = 0.85, 0.95
"""Median overlaps: under the first the masks are not explained, and from the second they vouch for the mesh."""
LEAST_PATCHES = {True: 0.55, False: 0.7}
"""The median share of matched patches that vouches for it, by whether there are masks."""
_UNSURE = "The subject is plain or shiny, so only its outlines are sure: check hollows and dents in the picture"
_GAP = math.radians(45)  # a direction lacks photos if no camera is this near it


def describe_flaws(names: list[str], flaws: Tensor) -> list[str]:
    """A line for each reason, with the photos that were set aside for it."""
    groups = defaultdict(list)
    for name, flaw in zip(names, flaws.tolist(), strict=True):
        groups[Flaw(flaw)].append(name)
    return [f"Set aside ({flaw!s}): {', '.join(group)}" for flaw, group in sorted(groups.items()) if flaw]


def _missing_directions(eyes: Tensor, centre: Tensor) -> list[str]:
    """Seen from the subject, with z up. Sides are counted anticlockwise from the first photo."""
    sights = normalize(eyes - centre, dim=-1)
    first, rise = math.atan2(sights[0, 1], sights[0, 0]), math.radians(20)
    directions = {"above": (0.0, 0.0, 1.0), "below": (0.0, 0.0, -1.0)}
    for degrees in range(0, 360, 45):
        angle = first + math.radians(degrees)
        directions[f"the side at {degrees} degrees"] = (math.cos(angle), math.sin(angle), math.tan(rise))
    nearest = (normalize(torch.tensor(list(directions.values())), dim=-1) @ sights.T).amax(1)
    return [name for name, cosine in zip(directions, nearest, strict=True) if cosine < math.cos(_GAP)]


def _likely_cause(outlines: float | None, patches: float | None, views: Views) -> str | None:
    """None if the mesh explains the photos."""
    if outlines is not None and outlines < LEAST_OUTLINES:
        return "its outlines do not fit the masks. The poses or the masks are wrong, or the run was too short."
    if (outlines or 0) >= CLOSE_OUTLINES or (patches or 0) >= LEAST_PATCHES[views.has_masks]:
        return None
    if views.has_masks:
        return "neither outlines nor patches fit well. The poses or the masks are inexact, or the subject moved."
    return (
        "few of its patches match between photos. The subject is too plain or too shiny to be found without masks, "
        "or it moved against its surroundings, or the poses are wrong."
    )


def _figure(value: Any) -> float | None:
    return None if math.isnan(value) else round(float(value), 3)


def judge(
    model: Reconstruction, views: Views, names: list[str], agreement: Agreement, finished: Finished, seen: np.ndarray
) -> dict[str, Any]:
    """The content of verdict.json. `views` are the sound ones, `names` those of all, and `seen` [N] is by vertex."""
    flaws, mesh = model.flaws.cpu(), finished.mesh
    outlines, patches = (part.cpu().masked_fill(flaws > 0, torch.nan) for part in agreement[:2])
    medians = _figure(outlines.nanmedian()), _figure(patches.nanmedian())
    cause, areas = _likely_cause(*medians, views), mesh.area_normals().norm(dim=-1)
    return {
        "explains_photos": cause is None,
        "likely_cause": cause,
        "outline_agreement": medians[0],
        "patch_agreement": medians[1],
        "seen_share": _figure(np.average(seen[mesh.faces].mean(1), weights=areas)),
        "missing_directions": _missing_directions(views.cameras.eyes, model.centre.cpu()),
        "removed": {
            "pieces_at_the_start": int(model.dropped_pieces),
            "area_shares_of_bodies": [float(f"{share:.3g}") for share in sorted(finished.removed, reverse=True)],
            "cavities": finished.cavities,
        },
        "photos": [
            {"name": name, "set_aside": str(Flaw(flaw)) if flaw else None, "outline": _figure(a), "patches": _figure(b)}
            for name, flaw, a, b in zip(names, flaws.tolist(), outlines, patches, strict=True)
        ],
    }


def summary(verdict: dict[str, Any], flaws: Tensor) -> list[str]:
    names, removed = [photo["name"] for photo in verdict["photos"]], verdict["removed"]
    fits = verdict["outline_agreement"], verdict["patch_agreement"]
    outline, patches = ("unknown" if share is None else f"{share:.1%}" for share in fits)
    bodies = removed["area_shares_of_bodies"]
    return [
        f"Verdict: the mesh {'explains' if verdict['explains_photos'] else 'does NOT explain'} the photos",
        f"Photos: {int((flaws == 0).sum())} used of {len(names)}",
        *describe_flaws(names, flaws),
        f"Agreement: outlines {outline}, textured patches {patches}",
        *([_UNSURE] if verdict["explains_photos"] and (fits[1] or 0) < LEAST_PATCHES[False] else []),
        f"Seen: {verdict['seen_share']:.0%} of the surface, by two photos or more. The rest is a guess",
        f"Directions without photos: {', '.join(verdict['missing_directions']) or 'none'}",
        f"Removed, since no photos show them: {removed['pieces_at_the_start']} pieces at the start, "
        f"{len(bodies)} at the end ({sum(bodies):.2%} of the area), and {removed['cavities']} cavities",
    ]
