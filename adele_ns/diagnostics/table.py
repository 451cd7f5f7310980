"""The benchmark's figures as Markdown tables, which read well in a terminal and paste into documents."""

from typing import Any

COLUMNS = {
    "scene": ("scene", ""),
    "preset": ("preset", ""),
    "seed": ("seed", ""),
    "chamfer": ("Chamfer px", ".3f"),
    "fscore": ("F-score", ".3f"),
    "normal_error_deg": ("normals deg", ".1f"),
    "native_psnr": ("PSNR", ".2f"),
    "psnr_views": ("on views", ""),
    "triangles": ("triangles", ","),
    "watertight": ("watertight", ""),
    "bodies": ("bodies", ""),
    "euler": ("Euler", ""),
    "true_euler": ("true Euler", ""),
    "seconds": ("wall s", ".0f"),
    "peak_gb": ("peak GB", ".2f"),
    "gpu": ("GPU", ""),
    "gpus": ("GPUs", ""),
    "gpu_peak_gb": ("GPU peak GB", ".2f"),
}
"""A run's figure, its heading and its format."""


def run_table(runs: list[dict[str, Any]]) -> str:
    """One row a run. A figure that a run lacks is a dash; the seconds by phase come last."""
    rows = []
    for run in runs:
        row = {heading: format(run[name], spec) for name, (heading, spec) in COLUMNS.items() if name in run}
        rows.append(row | {f"{phase} s": f"{seconds:.1f}" for phase, seconds in run.get("phases", {}).items()})
    headings = dict.fromkeys([*(heading for heading, _ in COLUMNS.values()), *(name for row in rows for name in row)])
    return _markdown(rows, [heading for heading in headings if any(heading in row for row in rows)])


def kernel_table(timings: list[dict[str, Any]]) -> str:
    rows = [
        {
            "kernel": timing["kernel"],
            "points": f"{timing['points']:,}",
            "ours s": f"{timing['seconds']:.3f}",
            "baseline": timing["baseline"],
            "baseline s": f"{timing['baseline_seconds']:.3f}",
            "times as fast": f"{timing['baseline_seconds'] / timing['seconds']:.1f}",
        }
        for timing in timings
    ]
    return _markdown(rows, list(rows[0]))


def _markdown(rows: list[dict[str, str]], headings: list[str]) -> str:
    lines = [headings, *([row.get(heading, "-").replace("|", r"\|") for heading in headings] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)
