"""The cases of a benchmark: which ones each fold is scored on, and digests that change when they do."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from nnunet_ssl.benchmark.study import SCORED_ON
from nnunet_ssl.data.case_files import cases_with_properties
from nnunet_ssl.data.case_table import CaseTable
from nnunet_ssl.data.fold_cases import split
from nnunet_ssl.data.folds import SPLITS_FILE
from nnunet_ssl.data.layout import UNLABELED_FOLDER, dataset_folder, find_cases
from nnunet_ssl.errors import InputError
from nnunet_ssl.files import read_json


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:8]


def sizes(files: Iterable[Path]) -> dict[str, int]:
    """Stands for the content of large files. Unlike their dates, it survives a copy to another machine."""
    return {file.name: file.stat().st_size for file in files}


def content_digest(file: Path) -> str:
    with open(file, "rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


class Cases:
    def __init__(self, dataset: str, scored_on: str | None, folds: Sequence[str] | None) -> None:
        """By default the validation set if there is one, under fold `all`, and otherwise every fold."""
        self.raw = dataset_folder("nnUNet_raw", dataset)
        self.preprocessed = dataset_folder("nnUNet_preprocessed", dataset)
        self.dataset_json = read_json(self.raw / "dataset.json")
        self.file_ending = self.dataset_json["file_ending"]
        self.table = CaseTable.read(self.raw)
        self.labeled = find_cases(self.raw / "imagesTr", self.file_ending)
        self.unlabeled = find_cases(self.raw / UNLABELED_FOLDER, self.file_ending)
        self.scored_on = scored_on or ("val" if find_cases(self.raw / "imagesVal", self.file_ending) else "cv")
        part = SCORED_ON[self.scored_on][0]
        self.references = self.raw / f"labels{part}"
        self.images = find_cases(self.raw / f"images{part}", self.file_ending)
        if not self.images:
            raise InputError(f"{self.raw / f'images{part}'} holds no cases to score on.")
        if missing := [file for file in map(self._reference, self.images) if not file.is_file()]:
            raise InputError(f"{missing[0]} does not exist. Every case that is scored needs its reference.")

        self.splits = self._splits(folds)
        if self.scored_on == "cv":
            self.by_fold = {fold: tuple(validation) for fold, (_, validation) in self.splits.items()}
        else:
            self._refuse_leaks()
            self.by_fold = dict.fromkeys(self.splits, tuple(self.images))

    def labeled_digest(self, data_identifier: str) -> str:
        """Of the labelled cases as they are preprocessed, and of their folds."""
        folder = self.preprocessed / data_identifier
        prepared = cases_with_properties(folder)
        if prepared != self.labeled.keys():
            counts = f"{len(prepared)} cases, which are not the {len(self.labeled)} of {self.raw / 'imagesTr'}"
            raise InputError(f"{folder} holds {counts}. Preprocess this configuration first.")
        arrays = sizes(file for file in folder.iterdir() if file.suffix in (".b2nd", ".npz"))
        masks = [content_digest(self.preprocessed / "gt_segmentations" / (n + self.file_ending)) for n in self.labeled]
        return digest(arrays, masks, None if "all" in self.splits else read_json(self.preprocessed / SPLITS_FILE))

    def unlabeled_digest(self) -> str:
        files = sizes(file for files in self.unlabeled.values() for file in files)
        patients = [self.table.patient(case) for case in (*self.labeled, *self.unlabeled)]
        return digest(files, patients, sorted(self.table.held_out_patients().intersection(patients)))

    def scoring_digest(self) -> str:
        images = sizes(file for files in self.images.values() for file in files)
        return digest(images, [content_digest(self._reference(c)) for c in self.images], self.dataset_json["labels"])

    def _reference(self, case: str) -> Path:
        return self.references / (case + self.file_ending)

    def _splits(self, folds: Sequence[str] | None) -> dict[str, tuple[list[str], list[str]]]:
        if list(folds or ["all"]) == ["all"] and self.scored_on != "cv":
            return {"all": (list(self.labeled), [])}
        if wrong := [fold for fold in folds or () if not fold.isdecimal()]:
            raise InputError(
                f"Fold {wrong[0]!r} cannot be used here. Give fold numbers; `all` goes alone, and with --on val or "
                "--on test, because it leaves no case out."
            )
        # Also makes the split file by patient, before plain nnU-Net could make one by case.
        split(self.preprocessed, self.labeled, 0, self.table)
        numbers = map(int, folds) if folds else range(len(read_json(self.preprocessed / SPLITS_FILE)))
        return {str(fold): split(self.preprocessed, self.labeled, fold, self.table) for fold in numbers}

    def _refuse_leaks(self) -> None:
        """A scored case must share neither its patient nor its image with a case that is trained on."""
        patient, left_out = self.table.patient, self.table.held_out_patients()
        unlabeled = [(case, files) for case, files in self.unlabeled.items() if patient(case) not in left_out]
        trained = [*self.labeled.items(), *unlabeled]
        by_patient = {patient(case): files[0] for case, files in self.images.items()}
        scored_sizes = set(sizes(files[0] for files in self.images.values()).values())
        by_content = {content_digest(files[0]): files[0] for files in self.images.values()}
        for case, (file, *_) in trained:
            if scored := by_patient.get(patient(case)):
                raise InputError(f"{file} is trained on, but is of the same patient as {scored}. Remove one.")
            if file.stat().st_size in scored_sizes and (scored := by_content.get(content_digest(file))):
                raise InputError(f"{file} is trained on, but is the same image as {scored}. Remove one.")
