"""Telling which of a user's images show the same patient."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

from nnunet_ssl.data.case_table import patient_key
from nnunet_ssl.errors import InputError
from nnunet_ssl.images import FileFault, Source
from nnunet_ssl.images.listing import is_dicom
from nnunet_ssl.images.names import stem
from nnunet_ssl.spreadsheet import read_csv
lazy from nnunet_ssl.images.dicom import patient_id

from .pairing import KEYS

HEADINGS = dict.fromkeys(("case", "case id", "file name", "image", "image id", "name", "path", "scan"), "file")
HEADINGS |= dict.fromkeys(("patient id", "subject", "subject id", "video", "group"), "patient")


def find_patients(
    images: Sequence[Source], pattern: str | None, table: Path | None, known: Collection[str] = ()
) -> tuple[dict[str, str], list[FileFault]]:
    """The patient of each image name, as far as it is known, and a fault for each image that should have one."""
    if pattern is not None:
        found, cause = _by_pattern(images, pattern), f"Its name does not match --patient-pattern {pattern}."
        remedy = "Widen the pattern, or list the patients with --patients."
    elif table:
        found, cause = _by_table(images, table), f"No row of {table} gives it one patient."
        remedy = "Add a row with its file name and its patient."
    else:
        return _by_dicom_header(images, known), []
    spellings: dict[str, str] = {}
    patients = {name: spellings.setdefault(patient_key(patient), patient) for name, patient in found.items()}
    return patients, [FileFault(image.files[0], cause, remedy) for image in images if image.name not in patients]


def _by_pattern(images: Sequence[Source], pattern: str) -> dict[str, str]:
    try:
        expression = re.compile(pattern, re.IGNORECASE)
    except re.error as error:
        raise InputError(f"--patient-pattern {pattern} is not a regular expression: {error}.") from None
    group = min(expression.groups, 1)
    return {image.name: match[group] for image in images if (match := expression.search(image.name)) and match[group]}


def _by_table(images: Sequence[Source], table: Path) -> dict[str, str]:
    rows: dict[str, str] = {}
    for line, row in read_csv(table, ["file", "patient"], synonyms=HEADINGS):
        if not row["file"] or not row["patient"]:
            raise InputError(f"{table}, line {line}: the file or the patient is empty. Fill in both.")
        path = Path(row["file"].replace("\\", "/"))
        name = (path.parent / stem(path)).as_posix()
        if patient_key(rows.setdefault(name, row["patient"])) != patient_key(row["patient"]):
            raise InputError(f"{table}, line {line}: {row['file']} is listed for two patients. Keep one row.")
    found: dict[str, str] = {}
    for key in KEYS:
        if len(found) == len(images):
            break
        whole, ends = defaultdict(set), defaultdict(set)  # a row may give a longer path than the image's name
        for name, patient in rows.items():
            whole[key(name)].add(patient)
            folders = name.split("/")
            for start in range(1, len(folders)):
                ends[key("/".join(folders[start:]))].add(patient)
        for image in images:
            name, file_name = key(image.name), key(stem(image.files[0]))
            if len(fitting := whole[name] or ends[name] or whole[file_name]) == 1:
                found.setdefault(image.name, min(fitting))
    return found


def _by_dicom_header(images: Sequence[Source], known: Collection[str]) -> dict[str, str]:
    series = [image for image in images if image.files[0].is_dir() or is_dicom(image.files[0])]
    if not series:
        return {}

    found = {image.name: patient for image in series if (patient := patient_id(image.files[0]))}
    # Some anonymisers give everyone the same ID, so a single one counts only beside `known` patients.
    return found if len({*found.values(), *known}) > 1 else {}
