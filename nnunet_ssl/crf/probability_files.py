"""The files in which nnU-Net's predictors save probabilities."""

import zipfile
import zlib
from pathlib import Path

import blosc2
import numpy as np

from nnunet_ssl.data.case_files import JSON_PROPERTIES
from nnunet_ssl.errors import InputError

ARCHIVE, STREAMED = ".npz", ".b2nd"


def find_probabilities(folder: Path) -> dict[str, Path]:
    """Each case's file, at any depth. A case that has both kinds gets its archive."""
    # Unfinished files, pseudo-labels and a cascade's masks have the same ending, but no properties.
    streamed = [
        file for file in folder.rglob(f"[!.]*{STREAMED}") if file.with_name(file.stem + JSON_PROPERTIES).exists()
    ]
    files = [*streamed, *folder.rglob(f"[!.]*{ARCHIVE}")]
    return dict(sorted({file.relative_to(folder).with_suffix("").as_posix(): file for file in files}.items()))


def read_probabilities(file: Path) -> np.ndarray:
    return _read_streamed(file) if file.suffix == STREAMED else _read_archive(file)


def _read_archive(file: Path) -> np.ndarray:
    try:
        with np.load(file) as archive:
            return archive["probabilities"]
    except KeyError, ValueError, EOFError, zipfile.BadZipFile, zlib.error:
        raise InputError(f"{file} is damaged, or holds no array named probabilities.") from None


def _read_streamed(file: Path) -> np.ndarray:
    try:
        stored = blosc2.open(str(file), mode="r")
        return np.divide(stored[:], stored.schunk.vlmeta["nnunet"]["scale"], dtype=np.float32)
    except KeyError, ValueError, RuntimeError:
        raise InputError(f"{file} is damaged, or was not written by nnUNetv2_predict_streaming.") from None
