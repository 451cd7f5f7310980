"""Checkpoints: versioned, finite, written whole, and read without running code."""

import io
import math
import pickle
import zipfile
from pathlib import Path
from typing import Any, TypedDict, cast

import torch
from torch import Tensor

from adele_ns.errors import AdeleError
from adele_ns.model import AdeleModel
from adele_ns.training.reconstruction import unscreened
from adele_ns.utils.console import say
from adele_ns.utils.files import write_whole
from adele_ns.utils.nested import moved

FORMAT = "adele"
VERSION = 2


class Checkpoint(TypedDict):
    """Everything but config.yml that a run needs to export or to continue."""

    step: int
    """The last step that was taken, counted from 0."""
    reconstruction: dict[str, Tensor]
    optimisation: dict[str, Any]
    added: dict[str, dict[str, Any]]
    """The state that another method has added: to the `model`, the `datamanager` and the `optimizers`."""
    model_to_input: Tensor
    """[4, 4] from the model frame to the frame of the user's poses."""
    photos: Tensor
    """[V] each training view's index among the capture's training photos, some of which may have been skipped."""
    seconds: dict[str, float]


class DamagedCheckpointError(AdeleError):
    """The file was cut short or altered, so an older one may stand in for it."""


def checkpoint_path(folder: Path, step: int) -> Path:
    return folder / f"step-{step:09d}.ckpt"


def list_checkpoints(folder: Path) -> list[Path]:
    """Newest first, without stray files."""
    return sorted((path for path in folder.glob(f"step-{'[0-9]' * 9}.ckpt") if path.is_file()), reverse=True)


def save_checkpoint(checkpoint: Checkpoint, folder: Path) -> Path:
    checkpoint = moved(checkpoint, "cpu")
    if not _is_finite(checkpoint):
        raise AdeleError(f"Training produced non-finite values by step {checkpoint['step']}, so they were not saved.")
    # nerfstudio's loader takes "step" and hands "pipeline" to the pipeline.
    stored = {"step": checkpoint["step"], "pipeline": {"format": FORMAT, "version": VERSION, **checkpoint}}
    content = io.BytesIO()
    torch.save(stored, content)
    path = checkpoint_path(folder, checkpoint["step"])
    folder.mkdir(exist_ok=True)
    # A partial file in the folder itself would break nerfstudio's loader.
    write_whole(path, content.getvalue(), staging=folder.parent)
    return path


def load_checkpoint(path: Path) -> Checkpoint:
    try:
        with zipfile.ZipFile(path) as archive:
            damaged = archive.testzip() is not None  # torch.load skips the checksums
    except (zipfile.BadZipFile, EOFError):
        damaged = True
    if damaged:
        raise DamagedCheckpointError(f"{path} is damaged.")
    try:
        stored = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError) as error:
        raise AdeleError(f"{path} is not an ADELE checkpoint: it holds more than tensors and plain values.") from error
    return recognise(stored.get("pipeline") if isinstance(stored, dict) else None, str(path))


def recognise(contents: Any, name: str) -> Checkpoint:
    """Refuse a foreign or newer format before any of it is used, and bring an older one up to date."""
    if not isinstance(contents, dict) or contents.get("format") != FORMAT:
        raise AdeleError(f"{name} is not an ADELE checkpoint.")
    if contents.get("version") == 1:
        contents["optimisation"]["densification"] = contents["optimisation"].pop("upkeep")
        contents["reconstruction"] |= unscreened(len(contents["reconstruction"]["log_gains"]))
        contents |= {"version": 2, "added": {"model": {}, "datamanager": {}, "optimizers": {}}}
    if contents.get("version") != VERSION:
        raise AdeleError(
            f"{name} has format version {contents.get('version')}, but this ADELE reads version {VERSION}. Upgrade it."
        )
    return cast(Checkpoint, contents)


def load_newest(folder: Path) -> tuple[Path, Checkpoint]:
    """The newest checkpoint that is intact."""
    for path in list_checkpoints(folder):
        try:
            return path, load_checkpoint(path)
        except DamagedCheckpointError as error:
            say(f"{error} Skipping it.")
    raise AdeleError(f"There is no intact checkpoint in {folder}.")


def restore(model: AdeleModel, checkpoint: Checkpoint) -> None:
    try:
        model.reconstruction.load_state_dict(checkpoint["reconstruction"])
        if differing := model.added_state().keys() ^ checkpoint["added"]["model"].keys():
            raise KeyError(f"Only one of them has {min(differing)}.")
        model.load_state_dict(checkpoint["added"]["model"], strict=False)
    except torch.cuda.OutOfMemoryError:
        raise
    except (RuntimeError, KeyError) as error:
        raise AdeleError(f"The checkpoint does not fit the settings in config.yml. {error}") from error
    model.camera_optimizer.photos = checkpoint["photos"]


def _is_finite(value: Any) -> bool:
    if isinstance(value, dict):
        return all(map(_is_finite, value.values()))
    if isinstance(value, list | tuple):
        return all(map(_is_finite, value))
    if isinstance(value, float):
        return math.isfinite(value)
    return not isinstance(value, Tensor) or not value.is_floating_point() or bool(value.isfinite().all())
