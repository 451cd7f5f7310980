"""Writing a file so that a crash leaves the old one or the new one."""

import os
from pathlib import Path

from adele_ns.errors import AdeleError


def write_whole(path: Path, content: bytes, staging: Path | None = None) -> None:
    partial = (staging or path.parent) / f".partial{path.suffix}"
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise AdeleError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        partial.unlink(missing_ok=True)
