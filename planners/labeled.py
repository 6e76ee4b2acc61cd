"""nnU-Net's preprocessing of the labelled cases, in threads. Its own processes spend seconds on imports."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from nnunetv2.utilities.plans_handling.plans_handler import PlansManager

from nnunet_ssl.data.case_files import store_locations
from nnunet_ssl.files import read_json
from nnunet_ssl.parallel import parallel_map


def preprocess_labeled(
    cases: Mapping[str, Mapping[str, Any]],
    preprocessed: Path,
    plans: PlansManager,
    name: str,
    workers: int,
    *,
    verbose: bool,
) -> None:
    """Replace the data of the configuration `name`. `cases` have "images" and a "label", as nnU-Net lists them."""
    configuration, dataset_json = plans.get_configuration(name), read_json(preprocessed / "dataset.json")
    folder, references = preprocessed / configuration.data_identifier, preprocessed / "gt_segmentations"
    if folder.is_dir():
        shutil.rmtree(folder)
    folder.mkdir()
    references.mkdir(exist_ok=True)

    def save(case: str) -> None:
        images, label = cases[case]["images"], cases[case]["label"]
        preprocessor = configuration.preprocessor_class(verbose=verbose)
        preprocessor.run_case_save(str(folder / case), images, label, plans, configuration, dataset_json)
        shutil.copyfile(label, references / (case + dataset_json["file_ending"]))

    list(parallel_map(save, cases, "Labelled cases", workers))
    store_locations(folder, cases, plans.get_label_manager(dataset_json), workers)
