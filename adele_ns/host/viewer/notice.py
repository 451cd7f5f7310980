"""What the page says in words."""

import json
import re
import shlex
from dataclasses import dataclass

from adele_ns.host.options import TrainerOptions
from adele_ns.utils.progress import Stage


@dataclass(frozen=True)
class Notice:
    """Plain text, which may hold the user's paths."""

    title: str
    text: str = ""

    def markdown(self) -> str:
        """viser runs markdown as a program, and reads the images that it names, so the text goes in as a string."""
        style = "{{whiteSpace: 'pre-wrap', overflowWrap: 'anywhere', fontSize: '0.875em'}}"
        return f"<div style={style}><b>{_quoted(self.title)}</b><br/>{_quoted(self.text)}</div>"


def _quoted(text: str) -> str:
    return "{" + re.sub(r"[!<>{}]", lambda sign: f"\\u{ord(sign[0]):04x}", json.dumps(text)) + "}"


def stage_notice(stages: list[Stage]) -> Notice:
    """Of the stages under way, the outermost gives the title and the innermost the figures."""
    outer, inner = stages[0], stages[-1]
    part = inner.item if inner.name == outer.name else f"{inner.name}:"
    count = f"{part} {inner.done} of {inner.total}\n".lstrip() if inner.total else ""
    return Notice(outer.name + " is paused" * outer.paused, count + inner.times())


def run_notice(config: TrainerOptions, steps_done: int, fault: str | None = None) -> Notice:
    """How a run that is not training stands, and what to do with it."""
    steps, mesh = config.max_num_iterations, config.get_base_dir() / "mesh.ply"
    load = ["--load-config", str(config.get_base_dir() / "config.yml")]
    lines = [
        f"{steps_done} of {steps} steps were taken.",
        fault,
        mesh.exists() and f"The mesh is in\n{mesh}",
        steps_done < steps and f"Continue it with\n{shlex.join(['ns-train', config.preset, *load])}",
        f"Open it again with\n{shlex.join(['ns-viewer', *load])}",
    ]
    title = "The run has finished" if steps_done >= steps else "The run is unfinished"
    return Notice(title, "\n\n".join(line for line in lines if line))
