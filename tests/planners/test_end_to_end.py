"""From raw images to masks, by the commands that the planner prints."""

import shlex

import blosc2
import numpy as np
import pytest
import SimpleITK as sitk
from support import run
from synthetic import TRAINERS, configure, deployed_weights, plan_and_preprocess, results_folder, train, write_raw

PVT = "-network pvt -encoder pvt_v2_b0 -encoder_weights none -base_width 8"


def prepare(capsys, configuration, flags):
    """Returns the printed training command's arguments."""
    run("nnUNetSSL_plan_and_preprocess", "-d", 1, "-c", configuration, "-np", 1, "-npfp", 1, *flags.split())
    name, *arguments = shlex.split(capsys.readouterr().out.splitlines()[-1])
    assert name == "nnUNetv2_train"
    configure(1, configuration, "-p", arguments[-1], epochs=2, steps_per_epoch=2, labeled_batch=2, unlabeled_batch=2)
    return arguments


def test_the_printed_command_trains_without_the_raw_data(nnunet_root, capsys):
    raw = write_raw(labeled=3)
    arguments = prepare(capsys, "2d", "-network rahp_unet -base_width 4")
    raw.rename(nnunet_root / "elsewhere")
    run("nnUNetv2_train", *arguments, "-device", "cpu")
    assert deployed_weights(results_folder("nnUNetTrainerSSL", plans=arguments[-1])).isfinite().all()


def test_labelled_cases_are_preprocessed_as_by_nnunet(nnunet_root, capsys):
    plan_and_preprocess(write_raw(labeled=2, unlabeled=0), configurations=())
    prepare(capsys, "2d", "-overwrite_target_spacing 1.5 1.5")
    folder = nnunet_root / "preprocessed/Dataset001_Blobs/nnUNetSSLPlans_2d"
    ours = folder.rename(nnunet_root / "ours")
    run("nnUNetv2_preprocess", "-d", 1, "-c", "2d", "-plans_name", "nnUNetSSLPlans", "-np", 1)
    assert sorted(file.name for file in ours.iterdir()) == sorted(file.name for file in folder.iterdir())
    for name in ("case1.b2nd", "case1_seg.b2nd"):
        np.testing.assert_array_equal(blosc2.open(ours / name, mode="r")[:], blosc2.open(folder / name, mode="r")[:])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("configuration", "flags", "trainers"),
    [
        ("2d", "-network rahp_unet -base_width 4", TRAINERS),
        ("2d", PVT, TRAINERS),
        ("3d_fullres", "-network scse_unet -base_width 4", TRAINERS),
        ("3d_fullres", "-pl SSLResEncPlanner -attention scse+ -base_width 4", ["nnUNetTrainerRAHP"]),
        ("2d", "-pl RAHPPlanner -base_width 2 --verify_dataset_integrity", ["nnUNetTrainerRAHP"]),
        ("2d", f"-pl UDSMTPlanner {PVT}", ["nnUNetTrainerUDSMT"]),
    ],
    ids=["rahp_unet", "pvt", "scse_unet", "resenc_scse", "RAHPPlanner", "UDSMTPlanner"],
)
def test_the_networks_train_with_every_trainer_and_stock_nnunet_predicts(
    nnunet_root, capsys, configuration, flags, trainers
):
    raw = write_raw(labeled=2, unlabeled=2, shape=(1 if configuration == "2d" else 8, 32, 32), spacing=(1.5, 1, 1))
    plan_and_preprocess(raw, configurations=())  # spares the pool that makes nnU-Net's fingerprint
    plans = prepare(capsys, configuration, flags)[-1]
    for trainer in trainers:
        folder = train(trainer, configuration=configuration, plans=plans)
        assert deployed_weights(folder).isfinite().all()
    model = ["-d", 1, "-c", configuration, "-tr", trainer, "-p", plans, "-f", 0, "-device", "cpu"]
    run("nnUNetv2_predict", "-i", raw / "imagesTr", "-o", nnunet_root / "masks", *model, "-npp", 0, "-nps", 0)
    (validated,) = (folder / "validation").glob("*.nii.gz")
    masks = [
        sitk.GetArrayFromImage(sitk.ReadImage(file)) for file in (validated, nnunet_root / "masks" / validated.name)
    ]
    assert np.mean(masks[0] == masks[1]) > 0.97
