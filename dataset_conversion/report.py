"""Faults, gathered so that one pass shows them all."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from nnunet_ssl.errors import InputError
from nnunet_ssl.images import FileFault
from nnunet_ssl.parallel import parallel_map
from nnunet_ssl.spreadsheet import write_csv

FAULTS_FILE = "faults.csv"
WARNINGS_SHOWN = 5  # of one kind


@dataclass
class Report:
    errors: list[FileFault] = field(default_factory=list)  # training would fail, or its scores would mislead
    warnings: list[FileFault] = field(default_factory=list)

    def note(self, file: Path, notes: Iterable[str]) -> None:
        self.warnings += [FileFault(file, note, "") for note in notes]

    def attempt[Item, Result](
        self, function: Callable[[Item], Result], items: Sequence[Item], description: str, workers: int | None
    ) -> Iterator[tuple[Item, Result]]:
        """Work in parallel, yielding the items that succeed and noting the faults of the others."""

        def guarded(item: Item) -> Result | FileFault:
            try:
                return function(item)
            except FileFault as fault:
                return FileFault(*fault.args)  # without its traceback, which holds on to the voxels

        for item, result in zip(items, parallel_map(guarded, items, description, workers), strict=True):
            if isinstance(result, FileFault):
                self.errors.append(result)
            else:
                yield item, result

    def stop_on_errors(self, outcome: str) -> None:
        if self.errors:
            lines = "\n".join(f"  {fault}" for fault in self.errors)
            raise InputError(f"{counted(len(self.errors), 'fault')}. {outcome}\n{lines}")

    def print_warnings(self) -> None:
        kinds = defaultdict(list)
        for fault in self.warnings:
            kinds[fault.remedy or fault.cause].append(fault)
        for faults in kinds.values():
            for fault in faults[:WARNINGS_SHOWN]:
                print(f"warning: {fault}")
            if len(faults) > WARNINGS_SHOWN:
                print(f"warning: ... and {len(faults) - WARNINGS_SHOWN} more of this kind.")

    def write(self, folder: Path) -> None:
        rows = [
            (severity, fault.file, fault.cause, fault.remedy)
            for severity, faults in (("error", self.errors), ("warning", self.warnings))
            for fault in faults
        ]
        write_csv(folder / FAULTS_FILE, ["severity", "file", "cause", "remedy"], rows)


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
