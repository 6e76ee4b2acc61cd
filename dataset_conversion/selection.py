"""Which patients are held out, and which of the others keep their labels."""

import hashlib
import math
import re
from argparse import ArgumentTypeError
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import accumulate

from nnunet_ssl.errors import InputError

from .source_set import SourceCase


@dataclass(frozen=True)
class Amount:
    """A number of patients, or a percentage of the cases."""

    number: Fraction
    is_percentage: bool

    @classmethod
    def parse(cls, text: str) -> Amount:
        match = re.fullmatch(r"(\d+)|(\d+(?:[.,]\d+)?) ?%", text.strip())
        if not match or (match[2] and Fraction(match[2].replace(",", ".")) > 100):
            raise ArgumentTypeError(f"{text!r} is neither a count, such as 7, nor a percentage, such as 10%")
        return cls(Fraction((match[1] or match[2]).replace(",", ".")), bool(match[2]))

    def __str__(self) -> str:
        return f"{float(self.number):g}{'%' * self.is_percentage}"

    def patients(self, sizes: Sequence[int], total: int) -> int:
        """How many of the patients with these numbers of cases to take, in order: the nearest to the percentage."""
        if not self.is_percentage or not self.number or not sizes:
            return math.ceil(self.number)
        misses = [abs(cases - total * self.number / 100) for cases in accumulate(sizes)]
        return 1 + misses.index(min(misses))


NONE, ALL = Amount.parse("0"), Amount.parse("100%")


@dataclass(frozen=True)
class Selection:
    labeled: Amount = ALL
    validation: Amount = NONE
    test: Amount = NONE
    seed: int | None = None  # of the labelled draw; None: the published patients first
    split_seed: int = 0  # of the held-out draw, apart so that all labelled draws can share one test set
    slices: bool = False  # `labeled` counts slices of all training volumes


def shuffled(names: Iterable[str], seed: object) -> list[str]:
    """An order that no library version changes, and in which added names leave the others as they were."""
    return sorted(names, key=lambda name: hashlib.sha256(ascii((seed, name)).encode()).digest())


def merge_twins(patients: Mapping[str, str], digests: Mapping[str, str]) -> dict[str, str]:
    """Each case's patient, after joining patients that share an image: they must fall on one side of any split.

    The patient that comes first gives the name.
    """
    parents = {patient: patient for patient in patients.values()}

    def root(patient: str) -> str:
        while parents[patient] != patient:
            parents[patient] = parents[parents[patient]]
            patient = parents[patient]
        return patient

    owners: dict[str, str] = {}
    for case, patient in patients.items():
        if digests[case]:
            parents[root(patient)] = root(owners.setdefault(digests[case], patient))
    return {case: root(patient) for case, patient in patients.items()}


def assign_parts(
    cases: Mapping[str, SourceCase], patients: Mapping[str, str], selection: Selection, labeled_first: Sequence[str]
) -> dict[str, str]:
    """Each case's part. Scans that can be neither scored nor trained on, being of held-out patients, are missing."""
    fixed = {patients[name]: part for part in ("validation", "test") for name in cases if cases[name].part == part}
    sizes: dict[str, int] = defaultdict(int)
    for name, case in cases.items():
        if case.mask and patients[name] not in fixed:
            sizes[patients[name]] += 1

    drawn: dict[str, str] = {}
    pool, total = shuffled(sizes, ("held out", selection.split_seed)), sum(sizes.values())
    for part, amount in (("test", selection.test), ("validation", selection.validation)):
        count = amount.patients([sizes[patient] for patient in pool], total)
        drawn |= dict.fromkeys(pool[:count], part)
        pool = pool[count:]
    if not pool:
        raise InputError(f"No patient with a mask is left to train on, of {len(sizes)}. Lower --val and --test.")

    published = [patient for patient in labeled_first if patient in pool] if selection.seed is None else []
    pool = list(dict.fromkeys(published + shuffled(pool, ("labeled", selection.seed or 0))))
    pool_sizes = [sizes[patient] for patient in pool]
    count = len(pool) if selection.slices else selection.labeled.patients(pool_sizes, sum(pool_sizes))
    if not 1 <= count <= len(pool):
        raise InputError(f"--labeled {selection.labeled}: choose from 1 to {len(pool)}, the patients left to train on.")
    labeled = set(pool[:count])

    parts = {}
    for name, case in cases.items():
        patient = patients[name]
        if patient in fixed or patient in drawn:
            if case.part == fixed.get(patient) or (patient in drawn and case.mask):
                parts[name] = fixed.get(patient) or drawn[patient]
        else:
            parts[name] = "labeled" if patient in labeled and case.mask else "unlabeled"
    return parts


def choose_slices(depths: Mapping[str, int], selection: Selection) -> dict[str, Collection[int]]:
    """The slices that keep their labels, drawn from one pool over all volumes. A volume may get none."""
    pool = {f"{case}/{index}": (case, index) for case, depth in depths.items() for index in range(depth)}
    amount = selection.labeled
    count = math.floor(len(pool) * amount.number / 100 if amount.is_percentage else amount.number)
    if not 1 <= count <= len(pool):
        raise InputError(f"--labeled {amount} asks for {count} slices; choose from 1 to {len(pool)}.")
    chosen = defaultdict(list)
    for key in shuffled(pool, ("slices", selection.seed or 0))[:count]:
        chosen[pool[key][0]].append(pool[key][1])
    return dict(chosen)
