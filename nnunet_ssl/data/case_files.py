"""A case's files as the installed nnU-Net keeps them.

2.8 pickles the properties, with the foreground locations among them. 2.9 writes them as JSON, keeps the locations of
a whole folder in one store, and also reads what 2.8 wrote.
"""

import threading
from collections.abc import Iterable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from batchgenerators.utilities.file_and_folder_operations import save_pickle
lazy from nnunetv2.preprocessing.sampling_locations import extract_sampling_locations
lazy from nnunetv2.training.dataloading.foreground_locations import (
    ForegroundLocations,
    ForegroundLocationsWriter,
    has_foreground_locations,
)
lazy from nnunetv2.utilities import serialization

from nnunet_ssl.compatibility import is_nnunet_2_8
from nnunet_ssl.data.cases import Case, Openers
from nnunet_ssl.errors import InputError
from nnunet_ssl.files import atomic
from nnunet_ssl.parallel import parallel_map

PICKLED_PROPERTIES, JSON_PROPERTIES = ".pkl", "_properties.json"


def openers(dataset: Any) -> Openers:
    """For each case in one of nnU-Net's data set objects, a function that opens it."""
    reading = threading.Lock()  # the store has one file handle

    @cache
    def store() -> Any:
        if not has_foreground_locations(dataset.source_folder):
            raise InputError(f"The preprocessing of {dataset.source_folder} did not finish. Preprocess again.")
        return ForegroundLocations(dataset.source_folder)

    def draw_stored(name: str, key: Any, random: np.random.Generator) -> np.ndarray:
        with reading:
            return store().sample(name, key, random)

    def open_case(name: str) -> Case:
        image, segmentation, previous_stage, *rest = dataset.load_case(name)
        properties = rest[0] if rest else dataset.get_properties(name)
        listed = properties.get("class_locations", {})
        locations = {key: partial(_draw_listed, voxels) for key, voxels in listed.items() if len(voxels)}
        if "present_labels" in properties:  # a labelled case of 2.9
            with reading:
                locations = {key: partial(draw_stored, name, key) for key in store().eligible_classes(name)}
        return Case(image, segmentation, previous_stage, properties, locations)

    return {name: partial(open_case, name) for name in dataset.identifiers}


def _draw_listed(voxels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return voxels[random.integers(len(voxels)), 1:]


def store_locations(folder: Path, cases: Iterable[str], labels: Any, workers: int) -> None:
    """The last step of preprocessing labelled cases, in threads. `labels` is nnU-Net's label manager."""
    if is_nnunet_2_8():
        return
    names, sought = sorted(cases), labels.classes_or_regions_for_sampling

    def locate(name: str) -> Any:
        return extract_sampling_locations.extract_case(str(folder / f"{name}_seg.b2nd"), str(folder / name), sought)

    # The readers set the same process-wide number of threads while it writes.
    with ForegroundLocationsWriter(str(folder), sought, nthreads=1) as writer:
        for name, found in zip(names, parallel_map(locate, names, "Foreground locations", workers), strict=True):
            writer.add(name, *found)


def save_properties(properties: dict[str, Any], stem: Path) -> None:
    if is_nnunet_2_8():
        save_pickle(properties, f"{stem}{PICKLED_PROPERTIES}")
    else:
        serialization.save_properties(properties, str(stem))


def write_probabilities(archive: Path, probabilities: np.ndarray, properties: dict[str, Any]) -> None:
    """CASE.npz and the properties beside it, as nnU-Net's ensembling reads them."""
    with atomic(archive) as staged:
        np.savez_compressed(staged, probabilities=probabilities)
        save_properties(properties, staged.with_suffix(""))


def cases_with_properties(folder: Path) -> set[str]:
    endings = PICKLED_PROPERTIES, JSON_PROPERTIES
    return {file.name.removesuffix(ending) for ending in endings for file in folder.glob(f"[!.]*{ending}")}


def was_reoriented(stem: Path) -> bool:
    """Whether the properties beside `stem` come from SimpleITKIOWithReorient. The key shows in both formats."""
    files = (Path(f"{stem}{ending}") for ending in (PICKLED_PROPERTIES, JSON_PROPERTIES))
    return any(b"original_orientation" in file.read_bytes() for file in files if file.exists())
