"""A task of the Medical Segmentation Decathlon."""

import re
from argparse import ArgumentParser, Namespace
from dataclasses import replace

from nnunet_ssl.errors import InputError
from nnunet_ssl.files import read_json
from nnunet_ssl.images import case_names
from nnunet_ssl.images.listing import visible_entries

from ..options import add_download, add_extra_unlabeled, add_selection
from ..source_set import SourceSet
from .download import Download, cases_of, public_set, unlabeled_cases


def add_options(parser: ArgumentParser) -> None:
    add_download(parser)
    add_extra_unlabeled(parser, default=True)
    add_selection(parser, labeled="10%", held_out=("10%", "20%"), slices=True)


def collect(options: Namespace) -> SourceSet:
    candidates = [options.folder, *visible_entries(options.folder)]
    tasks = [folder for folder in candidates if (folder / "dataset.json").is_file()]
    if len(tasks) != 1:
        raise InputError(f"{options.folder} holds {len(tasks)} tasks. Give the one folder with dataset.json in it.")
    file = tasks[0] / "dataset.json"
    task = read_json(file)
    try:
        channels = [str(task["modality"][key]) for key in sorted(task["modality"], key=int)]
        classes = {str(name): [int(value)] for value, name in task["labels"].items() if int(value)}
    except AttributeError, KeyError, TypeError, ValueError:
        raise InputError(
            f'{file} is not the Decathlon\'s: "modality" and "labels" must map numbers to names.'
        ) from None

    download = Download(tasks[0])
    cases = cases_of(download.labeled("imagesTr/([^/]+)", "labelsTr/([^/]+)", "imagesTr/NAME.nii.gz"), str)
    cases += unlabeled_cases(download.find("imagesTs/([^/]+)"), str) if options.extra_unlabeled else []
    cases = [replace(case, patient=_patient(case.image.name)) for case in cases]
    (name,) = case_names([re.sub(r"^Task\d+_", "", tasks[0].resolve().name)]).values()
    credit = f"Medical Segmentation Decathlon; {task.get('reference', '').strip()}".rstrip("; ")
    decathlon = public_set(name, cases, complete=task.get("numTraining"), credit=credit)
    decathlon.channel_names, decathlon.classes = channels, classes
    decathlon.description |= {"licence": task["licence"]} if "licence" in task else {}
    return decathlon


def _patient(case: str) -> str:
    """Hippocampus cases 2n-1 and 2n are the two sides of one scan, which shows in their shared intensity scale."""
    match = re.fullmatch(r"hippocampus_(\d+)", case)
    return f"subject{(int(match[1]) + 1) // 2:03d}" if match else ""
