"""A round's pseudo-labels on disk. They belong to one fold, and are never stored among true labels."""

import dataclasses
import json
import math
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import blosc2
import numpy as np
import torch
from nnunetv2.training.dataloading.nnunet_dataset import comp_blosc2_params

from nnunet_ssl.crf.settings import CRFSettings
from nnunet_ssl.data.cases import Case, Openers, unreadable
from nnunet_ssl.files import atomic, read_json
from nnunet_ssl.pseudo_labeling.labeler import Labeler

Outcome = dict[str, Any]  # see `RoundFolder.label`


class RoundFolder:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def label(
        self,
        name: str,
        open_case: Callable[[], Case],
        labeler: Labeler,
        crf: CRFSettings,
        *,
        made_from: str,
        earlier: RoundFolder,
    ) -> Outcome:
        """Store the case's labels, unless they exist from the same `made_from`.

        Returns how much they differ from the `earlier` round's ("change", None without those) and from the
        network's own ("crf_change"), and a voxel of each predicted output ("sightings").
        """
        receipt = self.folder / f"{name}.json"
        if receipt.exists() and (outcome := read_json(receipt))["made_from"] == made_from:
            return outcome
        try:
            case = open_case()
            inputs, mask = case.crop(case.whole, labeler.foreground_labels)
        except Exception as error:
            raise unreadable(name, error) from error
        space, valid = labeler.task.labels, mask >= 0
        decisions = labeler.decisions(
            case, inputs, [dataclasses.replace(crf, strength=0), crf][: 1 + bool(crf.strength)]
        )
        maps = [np.where(valid, space.segmentation(decision)[0].numpy(), -1) for decision in decisions]
        labels, before = maps[-1], earlier._stored(name)
        outcome = {
            "made_from": made_from,
            "change": None if before is None or before.shape != labels.shape else disagreement(before[:], labels),
            "crf_change": disagreement(maps[0], labels),
            "sightings": _a_voxel_of_each(decisions[-1][0, space.foreground] & torch.from_numpy(valid)),
        }
        blocks, chunks = comp_blosc2_params(labels.shape, labeler.task.patch_size, labels.itemsize)
        self.folder.mkdir(parents=True, exist_ok=True)
        with atomic(receipt) as staged:
            blosc2.asarray(labels, urlpath=str(staged.with_name(f"{name}.b2nd")), chunks=chunks, blocks=blocks)
            staged.write_text(json.dumps(outcome))
        return outcome

    def with_labels(self, cases: Openers) -> Openers:
        def open_labeled(name: str) -> Case:
            labels = blosc2.open(str(self.folder / f"{name}.b2nd"), mode="r")
            return dataclasses.replace(cases[name](), segmentation=labels, unlabeled_where=None)

        return {name: partial(open_labeled, name) for name in cases}

    def _stored(self, name: str) -> Any:
        file = self.folder / f"{name}.b2nd"
        return blosc2.open(str(file), mode="r") if file.exists() else None


def disagreement(first: np.ndarray, second: np.ndarray) -> float:
    """One minus the Dice of two label maps, pooled over the foreground labels."""
    total = np.count_nonzero(first > 0) + np.count_nonzero(second > 0)
    return float(1 - 2 * np.count_nonzero((first == second) & (first > 0)) / total) if total else 0.0


def most_stable(outcomes: Mapping[str, Outcome], share: float) -> list[str]:
    """The `share` of the cases whose labels changed least, and all that were labelled for the first time."""
    compared = sorted((outcome["change"], name) for name, outcome in outcomes.items() if outcome["change"] is not None)
    dropped = {name for _, name in compared[math.ceil(share * len(compared)) :]}
    return sorted(outcomes.keys() - dropped)


def _a_voxel_of_each(outputs: torch.Tensor) -> list[tuple[int, list[int]]]:
    sightings = []
    for output, voxels in enumerate(outputs.numpy()):
        if len(found := np.flatnonzero(voxels)):
            sightings.append((output, [int(i) for i in np.unravel_index(found[len(found) // 2], voxels.shape)]))
    return sightings
