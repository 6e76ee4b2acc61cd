"""Checkpoint files: written whole or not at all, and never replaced by a new run."""

import os
import pickle
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import torch
lazy from nnunetv2.utilities.checkpoints import load_checkpoint_file
lazy from nnunetv2.utilities.serialization import torch_load_restricted
lazy from safetensors import SafetensorError

from nnunet_ssl.compatibility import is_nnunet_2_8
from nnunet_ssl.data.layout import SAFETENSORS_SUFFIX, TORCH_SUFFIX
from nnunet_ssl.errors import InputError
from nnunet_ssl.files import STAGING_PREFIX, atomic, require_format

FORMAT_VERSION = 1
EARLIER_RUN = "earlier_run_"
PREDICTION_KEYS = (
    "network_weights",
    "trainer_name",
    "init_args",
    "inference_allowed_mirroring_axes",
    "ssl_built_from_plans",
)


def write_checkpoint(path: Path, checkpoint: Mapping[str, Any]) -> None:
    with atomic(path) as staged, open(staged, "wb") as file:
        try:
            torch.save({**checkpoint, "ssl_format_version": FORMAT_VERSION}, file)
        except (RuntimeError, OSError) as error:
            raise OSError(
                f"{path} could not be written (is the disk full?). Earlier checkpoints are intact."
            ) from error
        file.flush()
        os.fsync(file.fileno())
    if path.suffix == TORCH_SUFFIX:
        # A converted older one, which nnU-Net would prefer.
        path.with_suffix(SAFETENSORS_SUFFIX).unlink(missing_ok=True)


def read_checkpoint(path: Path) -> dict[str, Any]:
    """One of ours, to go on training from."""
    with _reading(path, "a checkpoint of nnunet-ssl"):
        if path.suffix == SAFETENSORS_SUFFIX:
            checkpoint = load_checkpoint_file(str(path))
        else:
            checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    require_format(path, checkpoint.get("ssl_format_version"), FORMAT_VERSION)
    return checkpoint


def read_for_prediction(path: Path) -> dict[str, Any]:
    """Any that the installed nnU-Net would load. The optimiser's state is never read."""
    with _reading(path, "a checkpoint"):
        if path.suffix == SAFETENSORS_SUFFIX:
            return load_checkpoint_file(str(path), keys=PREDICTION_KEYS)
        if is_nnunet_2_8():
            return torch.load(path, map_location="cpu", weights_only=False, mmap=True)
        return torch_load_restricted(str(path), map_location="cpu", mmap=True)


@contextmanager
def _reading(path: Path, expected: str) -> Iterator[None]:
    if path.suffix == SAFETENSORS_SUFFIX and is_nnunet_2_8():
        raise InputError(f"{path} is in the format of nnU-Net 2.9. Run: pip install --upgrade nnunetv2")
    try:
        yield
    except (RuntimeError, OSError, EOFError, ValueError, pickle.UnpicklingError, SafetensorError) as error:
        raise InputError(f"{path} is damaged, or is not {expected}: {error}") from error


def set_aside_earlier_run(folder: Path, keep: Collection[Path]) -> Path | None:
    """If `folder` holds checkpoints, move its content into a subfolder, and return that."""
    if not any(file.suffix in (TORCH_SUFFIX, SAFETENSORS_SUFFIX) for file in folder.glob("checkpoint_*")):
        return None
    archive = folder / f"{EARLIER_RUN}{datetime.now():%Y%m%d_%H%M%S_%f}"
    archive.mkdir()
    for entry in sorted(folder.iterdir()):
        if entry not in keep and not entry.name.startswith(EARLIER_RUN):
            entry.rename(archive / entry.name)
    return archive


def remove_partial_files(folder: Path) -> None:
    for staging in list(folder.rglob(f"{STAGING_PREFIX}*")):
        shutil.rmtree(staging, ignore_errors=True)


def changes(before: Mapping[str, Any], now: Mapping[str, Any]) -> Iterator[str]:
    """What differs between two descriptions of a run. A dict maps case names to their content's signature."""
    for key in sorted(before.keys() & now.keys()):
        old, new = before[key], now[key]
        if old != new and isinstance(old, dict):
            differing = {
                "added": new.keys() - old.keys(),
                "removed": old.keys() - new.keys(),
                "changed": {name for name in old.keys() & new.keys() if old[name] != new[name]},
            }
            for verb, names in differing.items():
                if names:
                    yield f"{key}: {len(names)} {verb}, such as {min(names)}"
        elif old != new:
            yield f"{key}: {old} -> {new}"
