"""Where nnU-Net keeps a data set, and the cases in one of its image folders."""

import os
import re
from collections import defaultdict
from pathlib import Path
from typing import Literal

from nnunet_ssl.errors import InputError

UNLABELED_FOLDER = "imagesUn"
# In a fold's results folder:
HISTORY_FILE, RUN_FILE = "ssl_history.json", "ssl_run.json"
LATEST_CHECKPOINT, BEST_CHECKPOINT = "checkpoint_latest.pth", "checkpoint_best.pth"
FINAL_CHECKPOINT = "checkpoint_final.pth"
TORCH_SUFFIX, SAFETENSORS_SUFFIX = ".pth", ".safetensors"  # we write the first; nnU-Net 2.9 the second

Root = Literal["nnUNet_raw", "nnUNet_preprocessed", "nnUNet_results"]


def root_folder(variable: Root) -> Path:
    if not os.environ.get(variable):
        raise InputError(f"The environment variable {variable} is not set. Set it to a folder, as for nnU-Net.")
    return Path(os.environ[variable])


def dataset_folder(variable: Root, dataset: int | str) -> Path:
    """The existing folder of a data set, given as its number or as DatasetXXX_Name."""
    root = root_folder(variable)
    found = sorted(root.glob(f"Dataset{int(dataset):03d}_*")) if str(dataset).isdecimal() else [root / str(dataset)]
    found = [folder for folder in found if folder.is_dir()]
    if not found:
        raise InputError(f"There is no data set {dataset} in {root} ({variable}).")
    if len(found) > 1:
        raise InputError(f"{root} has several data sets numbered {dataset}: {', '.join(f.name for f in found)}.")
    return found[0]


def in_both_formats(checkpoint: Path) -> list[Path]:
    """`checkpoint`, then its twin in the other format."""
    return [
        checkpoint,
        checkpoint.with_suffix(SAFETENSORS_SUFFIX if checkpoint.suffix == TORCH_SUFFIX else TORCH_SUFFIX),
    ]


def checkpoint_files(checkpoint: Path) -> list[Path]:
    return [file for file in in_both_formats(checkpoint) if file.is_file()]


def find_checkpoint(checkpoint: Path) -> Path:
    """`checkpoint`, unless it exists in the other format alone."""
    return next(iter(checkpoint_files(checkpoint)), checkpoint)


def find_cases(folder: Path, file_ending: str) -> dict[str, list[Path]]:
    """Map each case in `folder` to its files CASE_0000.ENDING, CASE_0001.ENDING, ... Both are sorted.

    Hidden files and files with other endings are passed over. A missing folder has no cases.
    """
    pattern = re.compile(rf"(.+)_\d{{4}}{re.escape(file_ending)}", re.IGNORECASE)
    cases = defaultdict(list)
    for name in sorted(os.listdir(folder)) if folder.is_dir() else []:
        if name.startswith(".") or not name.lower().endswith(file_ending.lower()):
            continue
        if not (match := pattern.fullmatch(name)):
            raise InputError(f"{folder / name} has no channel number. Name it CASE_0000{file_ending}, as in imagesTr.")
        cases[match[1]].append(folder / name)
    return dict(sorted(cases.items()))
