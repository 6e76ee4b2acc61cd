import json
import os
import subprocess
import sys
import zipfile

import numpy as np
import SimpleITK as sitk
import torch
from support import run

# -S keeps Python from reading the .pth files that announce our trainers, and None in sys.modules bars our package.
STOCK_ONLY = """
import sys
sys.modules["nnunet_ssl"] = None
from nnunetv2.inference.predict_from_raw_data import predict_entry_point
from nnunetv2.model_sharing.entry_points import install_from_zip_entry_point
archive, *flags = sys.argv[1:]
sys.argv[1:] = [archive]
install_from_zip_entry_point()
sys.argv[1:] = flags
predict_entry_point()
"""


def export(trained, archive):
    run("nnUNetSSL_export", *trained.flags, "-o", archive)
    with zipfile.ZipFile(archive) as packed:
        packed.extractall(archive.parent / "unpacked")
    (folder,) = archive.parent.glob("unpacked/*/*")
    return folder, json.loads((folder / "provenance.json").read_text())


def test_stock_nnunet_without_us_predicts_the_same_masks(trained, tmp_path):
    _, provenance = export(trained, tmp_path / "model.zip")
    assert provenance["needs_besides_nnunet"] == []
    environment = {name: value for name, value in os.environ.items() if not name.startswith("nnUNet_")}
    environment |= {"nnUNet_results": str(tmp_path / "theirs"), "PYTHONPATH": os.pathsep.join(sys.path)}
    places = {"IMAGES": trained.images, "MASKS": tmp_path / "their masks"}
    flags = [places.get(word, word) for word in provenance["predict_with"].split()[1:]]
    command = [sys.executable, "-S", "-c", STOCK_ONLY, tmp_path / "model.zip", *flags]
    subprocess.run([*command, "-device", "cpu", "-npp", "0", "-nps", "0"], env=environment, check=True)

    ours = trained.predict(trained.images, tmp_path / "our masks", "-f", 0, 1, command="nnUNetv2_predict")
    for case in ("extra0", "extra1", "extra2"):
        masks = [sitk.GetArrayFromImage(sitk.ReadImage(f / f"{case}.nii.gz")) for f in (ours, places["MASKS"])]
        assert masks[0].any()
        np.testing.assert_array_equal(*masks)


def test_the_archive_holds_weights_and_provenance_but_no_training_state_or_case_name(trained, tmp_path):
    folder, provenance = export(trained, tmp_path / "model.zip")
    checkpoint = torch.load(folder / "fold_0/checkpoint_final.pth", weights_only=True)
    assert set(checkpoint) == {"network_weights", "trainer_name", "init_args", "inference_allowed_mirroring_axes"}
    assert provenance["trained_by"] == "nnUNetTrainerSupervised"
    assert provenance["folds"]["1"]["training"]["settings"]["steps_per_epoch"] == 200
    assert not any(b"case0" in file.read_bytes() for file in folder.rglob("*.*"))

    # It is now a stock model, which our predictor takes too.
    run("nnUNetSSL_predict", "-m", folder, "-i", trained.images, "-o", tmp_path / "exported", "-device", "cpu")
    masks = tmp_path / "exported", trained.predict(trained.images, tmp_path / "original")
    assert len({(folder / "extra0.nii.gz").read_bytes() for folder in masks}) == 1


def test_a_network_of_ours_says_that_it_needs_us(trained, tmp_path, capsys):
    plans = json.loads((trained.model / "plans.json").read_text())
    plans["configurations"]["2d"]["architecture"]["network_class_name"] = "nnunet_ssl.networks.some.Network"
    (trained.model / "plans.json").write_text(json.dumps(plans))
    (needs,) = export(trained, tmp_path / "model.zip")[1]["needs_besides_nnunet"]
    assert needs.startswith("the package nnunet-ssl")
    assert needs in capsys.readouterr().out
