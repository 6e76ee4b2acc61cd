"""Held-out patients, labelled shares and folds."""

import shutil

import numpy as np
import pytest
from conversion.samples import convert_folder, photograph, photographs, refusal, volumes
from nnunetv2.utilities.crossval_split import generate_crossval_split

from nnunet_ssl.data.case_table import CaseRecord, CaseTable
from nnunet_ssl.data.folds import fold_faults, make_folds
from nnunet_ssl.dataset_conversion.fold_updates import updated_folds

BY_PATIENT = "--patient-pattern", r"(P\d+)_"


def visits(patients, each=2):
    return [f"P{patient}_{visit}" for patient in range(patients) for visit in range(each)]


@pytest.mark.parametrize(("patients", "folds"), [(2, 2), (3, 3), (4, 4), (7, 5)])
def test_few_patients_make_as_many_folds(own, patients, folds):
    photographs(own, visits(patients))
    dataset = convert_folder(own, *BY_PATIENT)
    assert len(dataset.folds) == folds
    assert sorted(case for fold in dataset.folds for case in fold["val"]) == visits(patients)
    for fold in dataset.folds:
        assert not {case[:2] for case in fold["train"]} & {case[:2] for case in fold["val"]}


def test_one_patient_is_told_to_use_fold_all(own, capsys):
    photographs(own, visits(1))
    assert convert_folder(own, *BY_PATIENT).folds == []
    assert "fold `all`" in capsys.readouterr().out


def test_no_scan_of_a_held_out_patient_trains(own):
    photographs(own, visits(10), unlabeled=[f"P{patient}_later" for patient in range(10)])
    dataset = convert_folder(own, *BY_PATIENT, "--val", "20%", "--test", "3", "--labeled", "40%")
    labeled, unlabeled, validation, test = map(dataset.patients, ("imagesTr", "imagesUn", "imagesVal", "imagesTs"))
    assert [len(labeled), len(unlabeled), len(validation), len(test)] == [2, 5, 2, 3]
    assert len(unlabeled | validation | test) == 10
    assert labeled < unlabeled
    assert len(list(dataset.folder.glob("labelsTs/*"))) == len(dataset.cases("imagesTs")) == 6


def test_renamed_copies_never_cross_a_split(own):
    names = [f"a{index}" for index in range(8)]
    photographs(own, names)
    for seed, name in enumerate(names):
        photograph(own / f"images/copy_{name}.bmp", seed)
        shutil.copy(own / f"masks/{name}.png", own / f"masks/copy_{name}.png")
        photograph(own / f"more/other_{name}.tif", seed)
    dataset = convert_folder(own, "--unlabeled", own / "more", "--test", "50%")
    tested = {case[-2:] for case in dataset.cases("imagesTs")}
    assert len(tested) == 4
    assert not tested & {case[-2:] for case in dataset.cases("imagesTr") + dataset.cases("imagesUn")}
    for fold in dataset.folds:
        assert not {case[-2:] for case in fold["train"]} & {case[-2:] for case in fold["val"]}


def test_labelled_draws_are_seeded_nested_and_share_the_test_set(own):
    photographs(own, [f"a{index}" for index in range(20)])
    draws = [("2", 1), ("6", 1), ("6", 1), ("6", 2)]
    few, more, again, other = (
        convert_folder(own, "--test", "4", "--labeled", count, "--seed", seed, number=number)
        for number, (count, seed) in enumerate(draws)
    )
    assert few.patients("imagesTr") < more.patients("imagesTr") == again.patients("imagesTr")
    assert other.patients("imagesTr") != more.patients("imagesTr")
    assert few.cases("imagesTs") == other.cases("imagesTs")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--labeled", "4"), "choose from 1 to 3"),
        (("--labeled", "0"), "choose from 1 to 3"),
        (("--val", "1", "--test", "2"), "No patient with a mask is left"),
        (("--slices", "--labeled", "1%"), "asks for 0 slices"),
        (("--size", "64"), "--size is for 2D images"),
    ],
)
def test_impossible_requests_are_refused(own, options, cause):
    volumes(own, "abc")
    assert cause in refusal(convert_folder, own, *options)


def test_updated_folds_hold_every_case_leak_nothing_and_move_no_patient():
    random = np.random.default_rng(0)
    for _ in range(100):
        table = CaseTable(CaseRecord(f"c{index}", f"p{random.integers(9)}") for index in range(random.integers(2, 20)))
        cases = list(table.records)
        before = make_folds(cases[: random.integers(1, len(cases))], table)
        after = updated_folds(before, cases, table)
        patients = len(set(map(table.patient, cases)))
        assert fold_faults(after, cases, table) == []
        assert len(after) == (min(5, patients) if patients > 1 else 0)
        assert not after or sorted(case for fold in after for case in fold["val"]) == sorted(cases)
        assert all(set(old[side]) <= set(new[side]) for old, new in zip(before, after, strict=False) for side in old)


@pytest.mark.parametrize("count", [2, 3, 5, 6, 9, 23, 104])
def test_the_folds_are_nnunets(count):
    cases = sorted(f"case{index}" for index in range(count))
    assert make_folds(cases, CaseTable([])) == generate_crossval_split(cases, n_splits=min(5, count))
