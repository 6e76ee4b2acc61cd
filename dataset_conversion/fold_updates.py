"""Keeping a data set's folds in step with its labelled cases."""

import shutil
from collections.abc import Collection
from pathlib import Path

from nnunet_ssl.data.case_table import CaseTable
from nnunet_ssl.data.folds import MAX_FOLDS, SPLITS_FILE, Fold, fold_faults, make_folds
from nnunet_ssl.errors import InputError
from nnunet_ssl.files import atomic, read_json, write_json
from nnunet_ssl.images import FileFault

from .raw_dataset import DESCRIPTION_FILE, RawDataset
from .selection import shuffled
from .staging import forget_fingerprint, preprocessed_folder


def read_folds(file: Path) -> list[Fold]:
    try:
        folds = read_json(file)
        return [{side: [str(case) for case in fold[side]] for side in ("train", "val")} for fold in folds]
    except InputError, KeyError, TypeError:
        remedy = "Mend it, or remove it and run nnUNetSSL_check with --update-folds."
        raise FileFault(file, 'It is not a JSON list of folds, each with "train" and "val".', remedy) from None


def updated_folds(folds: list[Fold], cases: Collection[str], table: CaseTable) -> list[Fold]:
    """Folds for `cases` in which every patient that `folds` knows stays where it is, so scores remain comparable.

    A new patient is validated in a fold of its own until there are five, and then in the smallest. Folds that do
    not validate every patient are the user's own design; there, new patients only train. Folds that leak are redrawn.
    """
    present = set(cases)
    kept = [{side: [case for case in fold[side] if case in present] for side in fold} for fold in folds]
    listed = {case for fold in kept for side in fold.values() for case in side}
    if not kept or not all(all(fold.values()) for fold in kept) or fold_faults(kept, listed, table):
        return make_folds(cases, table)
    sides = [{side: set(map(table.patient, fold[side])) for side in fold} for fold in kept]
    known = set(map(table.patient, listed))
    is_cross_validation = known == set().union(*(fold["val"] for fold in sides))
    for patient in shuffled(set(map(table.patient, cases)) - known, "folds"):
        if is_cross_validation and len(sides) == len(known) < MAX_FOLDS:
            sides.append({"train": set(known), "val": set()})
        smallest = min(sides, key=lambda fold: len(fold["val"])) if is_cross_validation else None
        for fold in sides:
            fold["val" if fold is smallest else "train"].add(patient)
        known.add(patient)
    return [
        {side: sorted(case for case in cases if table.patient(case) in fold[side]) for side in fold} for fold in sides
    ]


def write_bookkeeping(dataset: RawDataset, cases: Collection[str], folder: Path) -> list[Path]:
    """Write the folds and dataset.json for the labelled `cases` into `folder`."""
    # Training reads the preprocessed copy, so that is the one that trained models have used.
    homes = (preprocessed_folder(dataset.folder.name), dataset.folder)
    current = next((home / SPLITS_FILE for home in homes if home and (home / SPLITS_FILE).exists()), None)
    write_json(folder / SPLITS_FILE, updated_folds(read_folds(current) if current else [], cases, dataset.table))
    write_json(folder / DESCRIPTION_FILE, dataset.description | {"numTraining": len(cases)})
    return [folder / SPLITS_FILE, folder / DESCRIPTION_FILE]


def update_preprocessed(raw_folder: Path) -> None:
    if preprocessed := preprocessed_folder(raw_folder.name):
        forget_fingerprint(preprocessed)
        with atomic(preprocessed / SPLITS_FILE) as staged:
            shutil.copyfile(raw_folder / SPLITS_FILE, staged)
