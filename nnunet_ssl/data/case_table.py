"""A raw data set's cases.csv: the patient, part and source file of every case."""

import unicodedata
from collections.abc import Iterable
from dataclasses import astuple, dataclass, fields
from pathlib import Path

from nnunet_ssl.errors import InputError
from nnunet_ssl.spreadsheet import read_csv, write_csv

CASE_TABLE = "cases.csv"
HELD_OUT_PARTS = ("validation", "test")
PARTS = ("labeled", "unlabeled", *HELD_OUT_PARTS)
PART_SPELLINGS = {"labelled": "labeled", "unlabelled": "unlabeled", "val": "validation", "testing": "test"}
HEADINGS = {"case id": "case", "patient id": "patient", "subject": "patient", "subject id": "patient", "split": "part"}


def patient_key(name: str) -> str:
    """P01 and p01 are one patient: keeping such spellings apart could put them on both sides of a split."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


@dataclass(frozen=True)
class CaseRecord:
    case: str
    patient: str
    part: str = ""  # labeled, unlabeled, validation or test; empty if the table does not say
    source: str = ""  # the files that the case was made from
    name: str = ""  # what the source was called, before the name was made safe for nnU-Net


class CaseTable:
    def __init__(self, records: Iterable[CaseRecord] = ()) -> None:
        self.records = {record.case: record for record in records}

    @classmethod
    def read(cls, raw_dataset: Path) -> CaseTable:
        """The table of a raw data set; empty if it has none."""
        path, table = raw_dataset / CASE_TABLE, cls()
        if not path.exists():
            return table
        spellings: dict[str, str] = {}
        for line, row in read_csv(path, ["case", "patient"], ["part", "source", "name"], HEADINGS):
            part = PART_SPELLINGS.get(row["part"].lower(), row["part"].lower())
            if part and part not in PARTS:
                raise InputError(f"{path}, line {line}: the part {row['part']!r} is none of {', '.join(PARTS)}.")
            if not row["case"] or not row["patient"]:
                raise InputError(f"{path}, line {line}: the case or the patient is empty. Fill in both.")
            patient = spellings.setdefault(patient_key(row["patient"]), row["patient"])
            record = CaseRecord(**row | {"part": part, "patient": patient})
            if table.records.setdefault(record.case, record) != record:
                raise InputError(f"{path}, line {line}: {record.case} is listed twice, differently. Keep one row.")
        return table

    def write(self, raw_dataset: Path) -> None:
        rows = (astuple(self.records[case]) for case in sorted(self.records))
        write_csv(raw_dataset / CASE_TABLE, [field.name for field in fields(CaseRecord)], rows)

    def patient(self, case: str) -> str:
        """A case that is not listed is its own patient."""
        return self.records[case].patient if case in self.records else case

    def held_out_patients(self) -> set[str]:
        return {record.patient for record in self.records.values() if record.part in HELD_OUT_PARTS}
