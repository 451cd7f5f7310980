"""Making several files appear whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from adele_ns.errors import AdeleError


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
            for path in paths:
                path.replace(folder / path.name)
    except OSError as error:
        raise AdeleError(f"Cannot write to {folder}: {error.strerror or error}.") from error
