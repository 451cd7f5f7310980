"""Finding the files that a capture names, however their names were spelled."""

import json
import re
import struct
import unicodedata
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

from adele_ns.errors import AdeleError

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".webp", ".bmp")
MALFORMED = (
    OSError,
    ValueError,
    TypeError,
    AttributeError,
    IndexError,
    ArithmeticError,
    EOFError,
    MemoryError,
    struct.error,
    zipfile.BadZipFile,
)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns whatever a malformed file raises into a message that names it."""
    try:
        yield
    except KeyError as error:
        raise AdeleError(f"Cannot read {path}: {error} is missing.") from error
    except MALFORMED as error:
        raise AdeleError(f"Cannot read {path}: {error}") from error


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def read_lines(path: Path) -> list[str]:
    return [line.strip() for line in path.read_text(encoding="utf-8-sig").splitlines()]


def folded(name: str) -> str:
    """A name without the differences that copying between Windows, macOS and Linux brings."""
    return unicodedata.normalize("NFC", name).casefold()


def image_stem(name: str) -> str:
    """A folded name without image extensions: COLMAP's masks have two."""
    path = PurePosixPath(folded(name))
    return image_stem(path.stem) if path.suffix in IMAGE_SUFFIXES else path.name


def mask_key(name: str) -> str:
    """What a mask's name and its photo's have in common: `007_mask.png` belongs to `000007.JPG`."""
    return re.sub(r"[._-]mask$|^mask[._-]", "", image_stem(name)).lstrip("0")


def images_in(folder: Path) -> list[Path]:
    """The images in a folder by name, without hidden files."""
    return sorted(path for path in folder.glob("[!.]*") if path.suffix.lower() in IMAGE_SUFFIXES)


class Finder:
    """Looks names up below a capture's folder, listing each subfolder once."""

    def __init__(self, data: Path) -> None:
        """`data` is the folder, or a file in it."""
        self.root = data if data.is_dir() else data.parent
        self._indices: dict[Path, dict[tuple[str, str], Path]] = {}

    def _folder(self, *names: str) -> Path | None:
        """The first of these subfolders that exists."""
        found = (self._walk(self.root, name.split("/")) for name in names)
        return next((path for path in found if path and path.is_dir()), None)

    def photo_folder(self) -> Path:
        """Where photos are kept in the layouts that do not say."""
        return self._folder("images", "image", "rgb", "images_2", "images_4", "images_8") or self.root

    def mask_folder(self) -> Path | None:
        return self._folder("masks", "mask")

    def image(self, name: str, folder: Path | None = None) -> Path | None:
        """The image of this name, whatever its slashes, case and extension."""
        folder, name = folder or self.root, name.replace("\\", "/")
        if (folder / name).is_file():
            return folder / name
        *parents, file = name.split("/")
        # An absolute path from another machine is tried by ever shorter tails.
        for start in range(len(parents) + 1 if PureWindowsPath(name).anchor else 1):
            index = self._index(self._walk(folder, parents[start:]))
            if found := index.get(("name", folded(file))) or index.get(("stem", image_stem(file))):
                return found
        return None

    def mask(self, photo: Path, folder: Path | None, subfolder: Path = Path()) -> Path | None:
        """A photo's mask in a folder of masks."""
        index = self._index(folder and self._walk(folder, list(subfolder.parts)))
        return index.get(("stem", image_stem(photo.name))) or index.get(("mask", mask_key(photo.name)))

    def _walk(self, start: Path, parts: list[str]) -> Path | None:
        path: Path | None = start
        for part in parts:
            path = path and (path / part if (path / part).exists() else self._index(path).get(("name", folded(part))))
        return path

    def _index(self, folder: Path | None) -> dict[tuple[str, str], Path]:
        if folder is None:
            return {}
        if folder not in self._indices:
            index = {("name", folded(path.name)): path for path in folder.glob("*")}
            for path in images_in(folder):
                index["stem", image_stem(path.name)] = index["mask", mask_key(path.name)] = path
            self._indices[folder] = index
        return self._indices[folder]
