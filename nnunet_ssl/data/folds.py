"""Cross-validation folds that keep each patient on one side."""

from collections.abc import Collection, Sequence

import numpy as np

from nnunet_ssl.data.case_table import CaseTable

SPLITS_FILE = "splits_final.json"
MAX_FOLDS = 5
NNUNET_SEED = 12345

Fold = dict[str, list[str]]  # the cases under "train" and "val", as in nnU-Net's split file


def make_folds(cases: Collection[str], table: CaseTable) -> list[Fold]:
    """Five folds, or one per patient if there are fewer; none for a single patient.

    When every case is its own patient, these are the folds that nnU-Net would make.
    """
    patients = sorted({table.patient(case) for case in cases})
    if len(patients) < 2:
        return []
    folds = []
    # nnU-Net's draw without scikit-learn, whose import takes longer than converting a small data set.
    shuffled = np.random.RandomState(NNUNET_SEED).permutation(len(patients))
    for indices in np.array_split(shuffled, min(MAX_FOLDS, len(patients))):
        held_out = {patients[index] for index in indices}
        folds.append(
            {
                "train": sorted(case for case in cases if table.patient(case) not in held_out),
                "val": sorted(case for case in cases if table.patient(case) in held_out),
            }
        )
    return folds


def fold_faults(folds: Sequence[Fold], cases: Collection[str], table: CaseTable) -> list[str]:
    """What is wrong with `folds` for the labelled `cases`, a sentence for each fault."""
    faults = []
    listed = {case for fold in folds for case in fold["train"] + fold["val"]}
    if folds and (missing := set(cases) - listed):
        faults.append(f"No fold holds the labelled cases {_some(missing)}.")
    if unknown := listed - set(cases):
        faults.append(f"The folds name {_some(unknown)}, which are not among the labelled cases.")
    for index, fold in enumerate(folds):
        if shared := set(map(table.patient, fold["train"])) & set(map(table.patient, fold["val"])):
            faults.append(f"Fold {index} both trains and validates on the patients {_some(shared)}.")
    return faults


def _some(names: Collection[str], most: int = 5) -> str:
    return ", ".join(sorted(names)[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
