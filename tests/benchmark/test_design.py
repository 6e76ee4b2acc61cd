"""Which runs a benchmark makes, and when it takes a finished one for its own."""

import json
import shutil

import numpy as np
import pytest
from synthetic import blob, configure, write_image

from nnunet_ssl.benchmark.cases import Cases
from nnunet_ssl.benchmark.design import Design
from nnunet_ssl.benchmark.local import slots
from nnunet_ssl.data.case_table import CaseRecord, CaseTable
from nnunet_ssl.settings.catalog import declared_settings

RAHP = "nnUNetTrainerRAHP"


def folders(**length):
    design = Design(Cases("1", None, None), "nnUNetPlans", "2d", length)
    study = design.study([design.plain_arm("nnUNetPlans", None), *design.own_arms([RAHP])], [1])
    return {run.arm.name: (run.fold_folder, run.folder) for run in study.runs}


def retrained(before, **length):
    return [name for name, (trained, _) in folders(**length).items() if trained != before[name][0]]


def test_it_first_says_how_many_runs_it_will_make(raw, benchmark, nnunet_root):
    printed = benchmark("--on", "cv", "--seeds", 1, 2, "--epochs", 7, "--dry_run")
    assert printed.startswith("18 runs of 14 steps")  # 3 arms, 2 seeds, and a fold for each of 3 patients
    assert not any((nnunet_root / "results").iterdir())


def test_a_run_is_repeated_exactly_when_something_that_it_depends_on_changes(raw, held_out):
    before = folders()
    assert retrained(before, epochs="2") == ["plain nnU-Net", "supervised control", "RAHP"]
    configure(checkpoint_seconds=5, seed=9)
    assert folders() == before
    configure(rahp__threshold=0.5)
    assert retrained(before) == ["RAHP"]
    before = folders()
    write_image(raw / "imagesUn/new_0000.nii.gz", blob(np.random.default_rng(0), (4, 32, 32))[0][0])
    assert retrained(before) == ["RAHP"]
    configure(learning_rate=0.1)
    assert retrained(before) == ["supervised control", "RAHP"]
    before = folders()
    held_out(raw, names=["more"], shape=(4, 30, 30))
    assert retrained(before) == []
    assert all(scored != before[name][1] for name, (_, scored) in folders().items())


def test_a_run_is_repeated_when_a_release_changes_a_default_that_it_used(raw, monkeypatch):
    before = folders()
    monkeypatch.setattr(declared_settings()["rahp.threshold"], "default", 0.5)
    assert retrained(before) == ["RAHP"]


def test_plain_nnunet_keeps_the_stock_configuration(raw):
    configure(1, "2d", "--name", "narrow", learning_rate=0.1)
    design = Design(Cases("1", None, None), "nnUNetPlans", "narrow", {})
    assert design.plain_arm("nnUNetPlans", None).configuration == "2d"
    assert [arm.name for arm in design.own_arms([RAHP, f"{RAHP}:2d", RAHP])][1:] == ["RAHP", "RAHP (2d)"]


def test_folds_keep_a_patient_together_for_plain_nnunet_too(raw, benchmark, nnunet_root):
    CaseTable([CaseRecord("case0", "twice"), CaseRecord("case1", "twice")]).write(raw)
    benchmark("--on", "cv", "--dry_run")
    folds = json.loads((nnunet_root / "preprocessed" / raw.name / "splits_final.json").read_text())
    assert sorted(fold["val"] for fold in folds) == [["case0", "case1"], ["case2"]]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--on", "cv", "-f", "all"], "leaves no case out"),
        (["--on", "cv", "-f", "3"], "no fold 3"),
        (["--on", "test"], "imagesTs holds no cases"),
        (["-tr", "nnUNetTrainerRHAP"], "does not find the trainer nnUNetTrainerRHAP"),
        (["-tr", "nnUNetTrainer"], "would ignore the seed and the budget"),
        (["--epochs", "0"], "epochs must be a whole number"),
        (["--plain_plans", "other"], "Run `nnUNetv2_plan_and_preprocess -d 1 -c 2d` first"),
        (["--plain_config", "3d_fullres"], "Preprocess this configuration first"),
    ],
)
def test_a_wrong_choice_is_refused_before_any_run(raw, benchmark, flags, message):
    with pytest.raises(SystemExit, match=message):
        benchmark(*flags)


def test_a_scored_case_that_is_trained_on_is_refused(raw, benchmark):
    shutil.copy(raw / "imagesVal/held1_0000.nii.gz", raw / "imagesUn/renamed_0000.nii.gz")
    with pytest.raises(SystemExit, match=r"renamed_0000.* same image as .*held1"):
        benchmark()
    CaseTable([CaseRecord("case0", "one"), CaseRecord("held2", "one", "validation")]).write(raw)
    with pytest.raises(SystemExit, match=r"case0_0000.* same patient as .*held2"):
        benchmark()


def test_runs_spread_over_the_gpus():
    assert [slot["CUDA_VISIBLE_DEVICES"] for slot in slots(["2", "5"], None)] == ["2", "5"]
    assert [slot["CUDA_VISIBLE_DEVICES"] for slot in slots(["2", "5"], 4)] == ["2", "5", "2", "5"]
    assert slots([], None) == [{}]
