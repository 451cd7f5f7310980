"""Telling the files that we wrote, and that nobody has changed since, from all others.

mesh.ply and report.json are sealed: each holds its own checksum. The report also holds those of the other files.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal

from adele_ns.errors import AdeleError

REPORT, PREVIEW = "report.json", "preview.png"
FILES = {
    "ply": ("mesh.ply",),
    "glb": ("mesh.glb",),
    "obj": ("mesh.obj", "mesh.mtl", "mesh_colour.png", "mesh_normal.png"),
    "stl": ("mesh.stl",),
}
BLANK_SEAL = "ADELE sha256 " + "0" * 64
_SEAL = re.compile(rb"(?<=ADELE sha256 )[0-9a-f]{64}")
_UNSEALED_PLY = re.compile(
    rb"ply\nformat binary_little_endian 1\.0\nelement vertex \d+\n"
    rb"(property double [xyz]\n){3}(property float n[xyz]\n){3}(property uchar \w+\n){3}element face \d+\n"
)


def file_names(formats: Iterable[str]) -> list[str]:
    """Everything that an export in these formats writes."""
    return [*(name for each in dict.fromkeys(formats) for name in FILES[each]), PREVIEW, REPORT]


def checksum(content: bytes) -> str:
    return sha256(content).hexdigest()


def sealed(content: bytes) -> bytes:
    """With its first seal filled in: the checksum of the content while that seal is blank."""
    blank = _SEAL.sub(b"0" * 64, content, count=1)
    return _SEAL.sub(checksum(blank).encode(), blank, count=1)


class Folder:
    """What a folder holds under the names that exports use."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.names = [name for name in file_names(FILES) if os.path.lexists(path / name)]
        self.checksums = _recorded_checksums(path / REPORT)

    def origin(self, name: str) -> Literal["ours", "unsure", "foreign"]:
        """Unsure are the files of a version that kept no checksums, which may have been edited."""
        path = self.path / name
        if path.is_symlink() or not path.is_file():
            return "foreign"
        content = path.read_bytes()
        if _SEAL.search(content):
            return "ours" if sealed(content) == content else "foreign"
        if self.checksums.get(name) == checksum(content):
            return "ours"
        unrecorded = name in self.checksums and self.checksums[name] is None
        return "unsure" if unrecorded or _UNSEALED_PLY.match(content) else "foreign"

    def require_room(self, formats: Iterable[str]) -> None:
        """Refuse an export that would take the place of somebody else's files."""
        if taken := [name for name in file_names(formats) if name in self.names and self.origin(name) == "foreign"]:
            raise AdeleError(
                f"This export would replace {', '.join(taken)} in {self.path}, which ADELE did not write or which "
                "changed since. Move what is named, or choose another --output-dir."
            )


def _recorded_checksums(path: Path) -> dict[str, Any]:
    """By name. A report without checksums gives None for every name, since it lists only its own export's meshes."""
    try:
        report = json.loads(path.read_bytes())
        if "checksums" in report:
            return dict(report["checksums"])
        ours = any("input_to_file" in facts for facts in report["files"].values())
    except (OSError, ValueError, TypeError, KeyError, AttributeError):  # absent, or somebody else's
        return {}
    return dict.fromkeys(file_names(FILES)) if ours else {}
