"""A trained model on disk, ours or any other of nnU-Net."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from nnunet_ssl.data.layout import FINAL_CHECKPOINT, dataset_folder, find_checkpoint
from nnunet_ssl.errors import InputError


def model_name(trainer: str, plans: str, configuration: str) -> str:
    return f"{trainer}__{plans}__{configuration}"


def find_model(dataset: str, trainer: str, plans: str, configuration: str) -> Path:
    results = dataset_folder("nnUNet_results", dataset)
    folder = results / model_name(trainer, plans, configuration)
    if not folder.is_dir():
        trained = [model.name.split("__") for model in sorted(results.glob("*__*__*"))]
        choices = "".join(f"\n  -tr {parts[0]} -p {parts[1]} -c {parts[2]}" for parts in trained)
        raise InputError(f"There is no model {folder}." + (f" These are there:{choices}" if choices else ""))
    return folder


@dataclass(frozen=True)
class ModelFolder:
    path: Path
    checkpoints: dict[str, Path]  # by fold

    @classmethod
    def open(cls, path: Path, folds: Sequence[str] | None = None, checkpoint: str = FINAL_CHECKPOINT) -> ModelFolder:
        """By default every numbered fold that has `checkpoint`, or else fold `all`."""
        files = {f.name.removeprefix("fold_"): find_checkpoint(f / checkpoint) for f in sorted(path.glob("fold_*"))}
        found = {fold: file for fold, file in files.items() if file.is_file()}
        if not found:
            raise InputError(f"No fold of {path} has {checkpoint}. Has the training finished?")
        if missing := [fold for fold in folds or () if fold not in found]:
            raise InputError(f"{path} has no {checkpoint} for fold {missing[0]}, only for {', '.join(found)}.")
        return cls(path, {fold: found[fold] for fold in folds or [f for f in found if f != "all"] or found})
