"""A capture as one file of arrays, which the core can train on where nerfstudio is not installed.

python -m adele_ns.diagnostics.arrays CAPTURE scene.npz
"""

import argparse
from dataclasses import fields
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import torch

from adele_ns.errors import AdeleError
from adele_ns.geometry.cameras import Pinholes
from adele_ns.geometry.views import Views
from adele_ns.utils.console import reported_failures


def read_capture_views(folder: Path) -> tuple[Views, np.ndarray]:
    """The training views as a GPU run gets them, and the [4, 4] similarity from their frame to that of the poses."""
    from adele_ns.capture.options import LoadingOptions, ParsingOptions
    from adele_ns.capture.reading import read_capture
    from adele_ns.capture.scene import Scene

    capture = read_capture(folder, ParsingOptions())
    return Scene(capture, LoadingOptions(), on_gpu=True).load_train_views()[0], capture.model_to_input


def write_views(path: Path, views: Views, model_to_input: np.ndarray) -> None:
    """Colours outside the silhouettes are left out, which makes the file small."""
    tensors = vars(views.cameras) | {"rgba": views.rgba * (views.rgba[..., 3:] > 0), "usable": views.usable}
    arrays = {name: part.numpy() for name, part in (tensors | {"points": views.points}).items() if part is not None}
    with path.open("wb") as file:
        np.savez_compressed(file, has_masks=views.has_masks, model_to_input=model_to_input, **arrays)


def read_views(path: Path) -> tuple[Views, np.ndarray]:
    try:
        with np.load(path) as file:
            parts = {name: torch.from_numpy(file[name]) for name in file}
        cameras = Pinholes(*(parts[field.name] for field in fields(Pinholes)))
        views = Views(cameras, parts["rgba"], parts["usable"], bool(parts["has_masks"]), parts.get("points"))
        return views, parts["model_to_input"].numpy()
    except (BadZipFile, EOFError, KeyError, TypeError, ValueError) as error:
        raise AdeleError(f"{path} is not a whole file from `python -m adele_ns.diagnostics.arrays`.") from error


def main() -> None:
    parser = argparse.ArgumentParser(description="Write a capture's training views to one .npz file.")
    parser.add_argument("capture", type=Path)
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    with reported_failures():
        write_views(arguments.output, *read_capture_views(arguments.capture))


if __name__ == "__main__":
    main()
