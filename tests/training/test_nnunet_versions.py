"""What nnU-Net 2.9 stores and does differently from 2.8."""

import json
import shutil
from fractions import Fraction

import pytest
import torch
from support import needs_2_9, run
from synthetic import configure, log_of, make_dataset, results_folder, train

from nnunet_ssl.compatibility import is_nnunet_2_8
from nnunet_ssl.errors import InputError

CONTROL = "nnUNetTrainerSupervised"
pytestmark = pytest.mark.usefixtures("nnunet_root")


def predicted(raw, output):
    run(
        "nnUNetSSL_predict", "-i", raw / "imagesUn", "-o", output, "-d", 1, "-c", "2d", "-tr", CONTROL, "-device", "cpu"
    )
    return {file.name: file.read_bytes() for file in output.glob("*.nii.gz")}


def checkpoints(folder):
    return sorted(file.name for file in folder.glob("checkpoint_*"))


@needs_2_9
@pytest.mark.parametrize("flags", [[], ["--keep_pth"]])
def test_a_converted_model_predicts_the_same_and_trains_on(nnunet_root, flags):
    raw = make_dataset()
    folder = train(CONTROL)
    before = predicted(raw, nnunet_root / "before")
    run("nnUNetv2_convert_checkpoints_to_safetensors", "-i", folder, *flags)
    assert "checkpoint_final.safetensors" in checkpoints(folder)
    assert len(before) == 4
    assert predicted(raw, nnunet_root / "after") == before

    configure(epochs=3)
    train(CONTROL, "--c")
    assert [epoch["step"] for epoch in json.loads((folder / "ssl_history.json").read_text())] == [3, 6, 9]
    assert [name for name in checkpoints(folder) if "best" not in name] == ["checkpoint_final.pth"]
    assert torch.load(folder / "checkpoint_final.pth")["current_epoch"] == 3


@needs_2_9
def test_a_new_start_keeps_a_converted_model():
    make_dataset()
    folder = train(CONTROL)
    run("nnUNetv2_convert_checkpoints_to_safetensors", "-i", folder)
    train(CONTROL)
    (earlier,) = folder.glob("earlier_run_*")
    assert checkpoints(earlier) == ["checkpoint_best.safetensors", "checkpoint_final.safetensors"]
    assert "The earlier run was moved" in log_of(folder)


def test_a_checkpoint_that_cannot_be_read_is_named(nnunet_root):
    raw = make_dataset()
    (folder := results_folder(CONTROL)).mkdir(parents=True)
    for name, source in ("plans.json", "nnUNetPlans.json"), ("dataset.json", "dataset.json"):
        shutil.copy(nnunet_root / "preprocessed" / raw.name / source, folder.parent / name)
    (folder / "checkpoint_final.safetensors").write_bytes(b"cut short")
    cause = "is in the format of nnU-Net 2.9" if is_nnunet_2_8() else "is damaged"
    with pytest.raises(SystemExit, match=f"checkpoint_final.safetensors {cause}"):
        predicted(raw, nnunet_root / "masks")


@needs_2_9
def test_unfinished_preprocessing_is_not_taken_for_cases_without_foreground(nnunet_root):
    raw = make_dataset()
    shutil.rmtree(nnunet_root / "preprocessed" / raw.name / "nnUNetPlans_2d/fg_sampling")
    with pytest.raises(InputError, match="nnUNetPlans_2d did not finish"):
        train(CONTROL)


@needs_2_9
def test_a_checkpoint_with_more_than_plain_data_is_refused_as_nnunet_does(nnunet_root):
    raw = make_dataset()
    file = train(CONTROL) / "checkpoint_final.pth"
    torch.save(torch.load(file) | {"note": Fraction(1, 3)}, file)
    with pytest.raises(SystemExit, match=r"checkpoint_final.pth.*nnUNet_allow_unsafe_pickle"):
        predicted(raw, nnunet_root / "masks")


@needs_2_9
def test_plans_may_name_our_networks():
    from nnunetv2.utilities.get_network_from_plans import trusted_packages

    assert "nnunet_ssl.networks" in trusted_packages()
