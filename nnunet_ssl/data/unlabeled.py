"""The unlabelled cases of imagesUn, preprocessed into a folder beside the labelled ones.

nnU-Net takes every case in its own folder as labelled, and deletes that folder when it preprocesses.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from batchgenerators.utilities.file_and_folder_operations import save_pickle
from filelock import FileLock, Timeout
from nnunetv2.training.dataloading.nnunet_dataset import comp_blosc2_params, nnUNetDatasetBlosc2
from nnunetv2.utilities.plans_handling.plans_handler import ConfigurationManager, PlansManager

from nnunet_ssl.compatibility import is_nnunet_2_8
from nnunet_ssl.data.case_files import JSON_PROPERTIES, PICKLED_PROPERTIES
from nnunet_ssl.data.cases import digest
from nnunet_ssl.data.layout import UNLABELED_FOLDER, find_cases, root_folder
from nnunet_ssl.errors import InputError
from nnunet_ssl.files import STAGING_PREFIX, atomic, read_json
from nnunet_ssl.images.names import ENDINGS
from nnunet_ssl.parallel import parallel_map

FORMAT_VERSION = 1
CASE_FILES = (".json", ".b2nd", "_seg.b2nd", PICKLED_PROPERTIES)
FAULTS_SHOWN = 20
PREPROCESSING_KEYS = (
    "preprocessor_name",
    "spacing",
    "normalization_schemes",
    "use_mask_for_norm",
    "resampling_fn_data",
    "resampling_fn_data_kwargs",
    "resampling_fn_seg",
    "resampling_fn_seg_kwargs",
)

Stamp = dict[str, Any]  # CASE.json, written last: what the case was made from, its shape and its digest


def raw_folder(plans: PlansManager) -> Path | None:
    """The raw data set. Clusters often hold the preprocessed one alone."""
    folder = Path(os.environ.get("nnUNet_raw", ""), plans.dataset_name)
    return folder if os.environ.get("nnUNet_raw") and folder.is_dir() else None


class UnlabeledCache:
    def __init__(self, plans: PlansManager, configuration: ConfigurationManager, dataset_json: dict[str, Any]) -> None:
        self.plans = plans
        self.configuration = configuration
        self.dataset_json = dataset_json
        self.folder = (
            root_folder("nnUNet_preprocessed") / plans.dataset_name / f"{configuration.data_identifier}_unlabeled"
        )
        recipe = [
            FORMAT_VERSION,
            [configuration.configuration[key] for key in PREPROCESSING_KEYS],
            plans.transpose_forward,
            plans.plans["image_reader_writer"],
            plans.foreground_intensity_properties_per_channel,
        ]
        self.recipe = hashlib.sha256(json.dumps(recipe, sort_keys=True).encode()).hexdigest()

    def update(self, log: Callable[[str], None] = print) -> dict[str, Stamp]:
        """Preprocess what is missing or stale, and return the stamp of every case. Folds may call this at once."""
        self.folder.mkdir(exist_ok=True)
        lock = FileLock(self.folder / ".lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            log(f"Waiting for another run that is preprocessing {self.folder}.")
            lock.acquire()
        try:
            return self._update(log)
        finally:
            lock.release()

    def _update(self, log: Callable[[str], None]) -> dict[str, Stamp]:
        present = set(os.listdir(self.folder))
        for name in present:
            if name.startswith(STAGING_PREFIX):
                shutil.rmtree(self.folder / name)
        names = sorted(name.removesuffix(".json") for name in present if name.endswith(".json"))
        stamps = {name: self._stamp(name) for name in names if present.issuperset(name + end for end in CASE_FILES)}
        stamps = {name: stamp for name, stamp in stamps.items() if stamp.get("recipe") == self.recipe}
        raw = raw_folder(self.plans)
        if raw is None:
            return stamps

        if not (raw / UNLABELED_FOLDER).is_dir():
            return {}
        sources = find_cases(raw / UNLABELED_FOLDER, self.dataset_json["file_ending"])
        _refuse_other_formats(raw / UNLABELED_FOLDER, self.dataset_json["file_ending"])
        current = {name: s for name, s in stamps.items() if name in sources and s["sources"] == _state(sources[name])}
        for name in set(names) - set(current):
            for ending in CASE_FILES:
                (self.folder / (name + ending)).unlink(missing_ok=True)
        if missing := [name for name in sources if name not in current]:
            log(f"Preprocessing {len(missing)} of {len(sources)} unlabelled cases into {self.folder}.")
            outcomes = parallel_map(lambda name: self._preprocess(name, sources[name]), missing, "Unlabelled cases")
            if faults := [fault for fault in outcomes if fault]:
                raise InputError(
                    "\n".join([f"Mend or remove {len(faults)} unlabelled case(s):", *faults[:FAULTS_SHOWN]])
                )
        return {name: current.get(name) or self._stamp(name) for name in sources}

    def _stamp(self, name: str) -> Stamp:
        try:
            return read_json(self.folder / f"{name}.json")
        except InputError:
            return {}

    def _preprocess(self, name: str, files: list[Path]) -> str | None:
        """Returns the case's fault, if it has one."""
        stamp = {"format_version": FORMAT_VERSION, "recipe": self.recipe, "sources": _state(files)}
        try:
            image, mask, properties = self._read(files)
        except Exception as error:  # nnU-Net's readers raise whatever their libraries do
            return f"{', '.join(map(str, files))}: {str(error).strip() or 'the channels differ in shape or spacing'}"
        blocks, chunks = comp_blosc2_params(image.shape, tuple(self.configuration.patch_size), image.itemsize)
        with atomic(self.folder / f"{name}.json") as staged:
            nnUNetDatasetBlosc2.save_case(image, mask, properties, str(staged.with_name(name)), chunks, blocks)
            if not is_nnunet_2_8():
                # Only 2.8's form is read by both versions, and cannot be taken for another case's stamp.
                staged.with_name(name + JSON_PROPERTIES).unlink()
                save_pickle(properties, str(staged.with_name(name + PICKLED_PROPERTIES)))
            staged.write_text(json.dumps(stamp | {"shape": image.shape, "digest": digest(image)}))
        return None

    def _read(self, files: list[Path]) -> tuple[np.ndarray, np.ndarray, dict[str, Any]]:
        numbers = [int(file.name[: -len(self.dataset_json["file_ending"])][-4:]) for file in files]
        if numbers != list(range(len(files))):
            raise InputError("the channel numbers must count up from 0000")
        image, properties = self.plans.image_reader_writer_class().read_images([str(file) for file in files])
        if len(image) != (channels := len(self.configuration.normalization_schemes)):
            raise InputError(f"{len(image)} channel(s), but the data set has {channels}")
        if not np.isfinite(image).all():
            raise InputError("holds NaN or infinite values")
        if image.min() == image.max():
            raise InputError("every voxel has the same value")
        preprocessor = self.configuration.preprocessor_class(verbose=False)
        image, mask, properties = preprocessor.run_case_npy(
            image, None, properties, self.plans, self.configuration, self.dataset_json
        )
        return image.astype(np.float32, copy=False), mask, properties


def _refuse_other_formats(folder: Path, file_ending: str) -> None:
    """Passing over them would train on fewer scans than the user has put there."""
    for entry in os.scandir(folder):
        name = entry.name.lower()
        is_misplaced = entry.is_dir() or (name.endswith(ENDINGS) and not name.endswith(file_ending.lower()))
        if is_misplaced and not name.startswith((".", "__", "@")):
            raise InputError(
                f"{entry.path} is not a {file_ending} file, as this data set's images are. Move it out, and add it "
                "with nnUNetSSL_add_unlabeled, which converts."
            )


def _state(files: list[Path]) -> list[list[Any]]:
    return [[file.name, (status := file.stat()).st_size, status.st_mtime_ns] for file in files]
