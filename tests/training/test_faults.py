"""Runs that are killed, resumed, restarted or go wrong."""

import json
import os
import signal

import blosc2
import numpy as np
import pytest
import torch
from faults import train_with_fault
from support import CHILDREN
from synthetic import TRAINERS, configure, deployed_weights, log_of, make_dataset, results_folder, train

from nnunet_ssl.compatibility import is_nnunet_2_8
from nnunet_ssl.errors import InputError

RAHP, CONTROL, SELF_TRAINING = (f"nnUNetTrainer{name}" for name in ("RAHP", "Supervised", "CRFSelfTraining"))
SETTINGS = {
    "epochs": 3,
    "checkpoint_seconds": 0,
    "rahp__threshold": 0.4,
    "self_training__rounds": 2,
    "self_training__crf": "off",
}
pytestmark = pytest.mark.usefixtures("nnunet_root")


def train_until(trainer, function, call, fault, *flags):
    """Train in another process, in which `fault` strikes at the `call`-th call of `function`. Returns its exit code."""
    child = CHILDREN.Process(target=train_with_fault, args=(dict(os.environ), trainer, function, call, fault, flags))
    child.start()
    child.join(timeout=300)
    child.kill()
    return child.exitcode


def uninterrupted(trainer):
    configure(1, "2d", "--name", "whole")
    return train(trainer, configuration="whole")


def assert_same_run(folder, reference):
    assert torch.equal(deployed_weights(folder), deployed_weights(reference))
    histories = [json.loads((run / "ssl_history.json").read_text()) for run in (folder, reference)]
    assert [epoch["loss"] for epoch in histories[0]] == [epoch["loss"] for epoch in histories[1]]
    assert not list(folder.parents[3].rglob(".partial-*"))


STEP = "nnunet_ssl.engine.optimizer:GuardedOptimizer.step"
PHASES = {
    "preprocessing": (RAHP, "os:replace", 7),
    "a step": (RAHP, STEP, 8),
    "a checkpoint write": (RAHP, "os:fsync", 3),
    "pseudo-labelling": (SELF_TRAINING, "nnunet_ssl.pseudo_labeling.rounds:_a_voxel_of_each", 7),
    "the final validation": (CONTROL, "SimpleITK:WriteImage", 1),
}


@pytest.mark.parametrize("fault", ["kill", "full disk"])
@pytest.mark.parametrize("phase", PHASES)
def test_a_run_that_dies_anywhere_resumes_to_the_same_weights(phase, fault):
    trainer, function, call = PHASES[phase]
    make_dataset(settings=SETTINGS)
    assert train_until(trainer, function, call, fault) == (-signal.SIGKILL if fault == "kill" else 1)
    folder = train(trainer, "--c")
    assert (folder / "validation/summary.json").exists()
    assert_same_run(folder, uninterrupted(trainer))


@pytest.mark.skipif(is_nnunet_2_8(), reason="nnU-Net catches it from 2.9 on")
def test_sigusr1_saves_the_very_step():
    make_dataset(settings=SETTINGS | {"checkpoint_seconds": 300})
    assert train_until(CONTROL, STEP, 5, "time limit") == 143
    assert torch.load(results_folder(CONTROL) / "checkpoint_latest.pth")["ssl"]["schedule"]["step"] == 5


@pytest.mark.parametrize("trainer", TRAINERS)
def test_sigterm_saves_the_very_step(trainer):
    make_dataset(settings=SETTINGS | {"checkpoint_seconds": 300})
    assert train_until(trainer, STEP, 5, "terminate") == 143
    assert torch.load(results_folder(trainer) / "checkpoint_latest.pth")["ssl"]["schedule"]["step"] == 5
    assert_same_run(train(trainer, "--c"), uninterrupted(trainer))


@pytest.mark.parametrize("step", [1, 2, 3])
def test_a_run_resumes_on_either_side_of_the_supervised_start(step):
    make_dataset(settings=SETTINGS | {"supervised_steps": 2})
    assert train_until(RAHP, STEP, step, "terminate") == 143
    assert_same_run(train(RAHP, "--c"), uninterrupted(RAHP))


def test_sigterm_after_the_last_step_still_ends_the_process():
    make_dataset(settings={"epochs": 1})
    assert train_until(CONTROL, "nnunet_ssl.trainers.epoch_log:EpochLog.end_epoch", 1, "terminate") == 143
    assert (results_folder(CONTROL) / "checkpoint_final.pth").exists()


def test_a_drawn_seed_is_kept_on_resuming():
    make_dataset(settings={"seed": "auto"})
    train_until(CONTROL, STEP, 2, "terminate")
    folder = train(CONTROL, "--c")
    assert "Changed since" not in log_of(folder)
    configure(seed=json.loads((folder / "ssl_run.json").read_text())["settings"]["seed"])
    assert_same_run(folder, uninterrupted(CONTROL))


def test_a_checkpoint_that_does_not_fit_on_the_disk_leaves_the_last_one():
    make_dataset(settings=SETTINGS)
    assert train_until(RAHP, STEP, 5, "small files only") == 1
    assert torch.load(results_folder(RAHP) / "checkpoint_latest.pth")["current_epoch"] == 1


def test_resuming_says_what_changed():
    raw = make_dataset()
    train(RAHP)
    configure(epochs=3, rahp__threshold=0.8)
    (raw / "imagesUn/extra0_0000.nii.gz").unlink()
    log = log_of(train(RAHP, "--c"))
    for change in ("epochs: 2 -> 3", "rahp.threshold: 0.95 -> 0.8", "unlabelled cases: 1 removed, such as extra0"):
        assert f"Changed since the checkpoint: {change}" in log
    assert "Epoch 2" in log
    configure(rahp__rpal_size=8)
    with pytest.raises(InputError, match="rpal_size: 64 -> 8"):
        train(RAHP, "--c")


def test_a_lengthened_run_resumes_from_its_latest_step():
    make_dataset(settings=SETTINGS | {"epochs": 1})
    train(CONTROL)
    configure(epochs=3)
    train_until(CONTROL, STEP, 5, "kill", "--c")
    assert [file.name for file in results_folder(CONTROL).glob("checkpoint_[fl]*")] == ["checkpoint_latest.pth"]


def test_a_new_start_sets_the_earlier_run_aside():
    make_dataset()
    first = deployed_weights(train(CONTROL))
    configure(seed=2)
    folder = train(CONTROL)
    (earlier,) = folder.glob("earlier_run_*")
    assert torch.equal(deployed_weights(earlier), first)
    assert (earlier / "validation/summary.json").exists()
    assert not torch.equal(deployed_weights(folder), first)
    assert str(earlier) in log_of(folder)


def test_a_start_that_fails_leaves_the_earlier_run_in_place():
    raw = make_dataset()
    folder = train(RAHP)
    (raw / "imagesUn/extra0_0000.nii.gz").write_text("garbage")
    with pytest.raises(InputError):
        train(RAHP)
    assert (folder / "checkpoint_final.pth").exists()


@pytest.mark.parametrize(
    ("content", "message"), [({"ssl_format_version": 99}, "format version 99"), (None, "is damaged")]
)
def test_an_unreadable_checkpoint_is_named(content, message):
    make_dataset()
    (folder := results_folder(CONTROL)).mkdir(parents=True)
    torch.save(content or {}, file := folder / "checkpoint_latest.pth")
    if content is None:
        file.write_bytes(file.read_bytes()[:100])
    with pytest.raises(InputError, match=f"checkpoint_latest.pth.*{message}"):
        train(CONTROL, "--c")


def test_a_lasting_non_finite_loss_stops_the_run_and_names_the_case(nnunet_root):
    raw = make_dataset(labeled=1, settings={"epochs": 10, "checkpoint_seconds": 0})
    file = nnunet_root / "preprocessed" / raw.name / "nnUNetPlans_2d/case0.b2nd"
    blosc2.asarray(np.full((1, 8, 32, 32), np.nan, np.float32), urlpath=str(file), mode="w")
    with pytest.raises(InputError, match=r"not finite.*loss/supervised.*case0 hold NaN"):
        train(CONTROL, fold="all")
    assert deployed_weights(results_folder(CONTROL, fold="all"), "checkpoint_latest.pth").isfinite().all()
