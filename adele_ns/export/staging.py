"""Making several files appear whole or not at all, without destroying any that are not ours."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from adele_ns.errors import AdeleError
from adele_ns.export.ownership import Folder
from adele_ns.utils.console import say


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """A temporary folder whose files move into `folder` once all of them are whole."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".partial-", dir=folder) as staging:
            yield Path(staging)
            paths = list(Path(staging).iterdir())
            for path in paths:
                with path.open("ab") as file:
                    os.fsync(file.fileno())
            before, names = Folder(folder), {path.name for path in paths}
            if precious := [name for name in before.names if name in names and before.origin(name) != "ours"]:
                _set_aside(folder, precious)
            for path in paths:
                path.replace(folder / path.name)
    except OSError as error:
        raise AdeleError(f"Cannot write to {folder}: {error.strerror or error}.") from error
    if left := [name for name in before.names if name not in names]:
        say(f"Left from before in {folder}, and perhaps of another mesh, frame or scale: {', '.join(left)}")


def _set_aside(folder: Path, names: list[str]) -> None:
    aside = next(path for number in count(1) if not os.path.lexists(path := folder / f"replaced-{number}"))
    aside.mkdir()
    for name in names:
        (folder / name).rename(aside / name)
    say(f"Moved to {aside}, in case you made or edited them: {', '.join(names)}")
