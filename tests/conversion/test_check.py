"""nnUNetSSL_check, on data sets that were laid out or changed by hand."""

import json
import re
import shutil

import numpy as np
import pytest
from conversion.samples import (
    AFFINE,
    SHAPE,
    box,
    convert_folder,
    nifti,
    noise,
    photograph,
    photographs,
    refusal,
    stock_dataset,
    volume,
    volumes,
)
from PIL import Image
from support import run

from nnunet_ssl.compatibility import is_nnunet_2_8
from nnunet_ssl.pictures import label_color
from nnunet_ssl.spreadsheet import read_csv


def check(*options):
    run("nnUNetSSL_check", "-d", 1, *options)


def listed(folder, severity):
    rows = [row for _, row in read_csv(folder / "faults.csv", ["severity", "file", "cause", "remedy"])]
    return {row["file"].removeprefix(f"{folder}/"): row for row in rows if row["severity"] == severity}


def edit_json(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def test_a_sound_data_set_passes_and_gets_a_sheet_of_overlays(nnunet_root, capsys):
    stock_dataset(nnunet_root)
    check("-o", nnunet_root / "report")
    assert "No errors, 0 warnings" in capsys.readouterr().out
    pixels = np.asarray(Image.open(nnunet_root / "report/overlays.png")).astype(int)
    tinted = pixels[np.ptp(pixels, axis=2) > 40]
    assert len(tinted) > 1000
    assert (tinted.argmax(1) == np.argmax(label_color(1))).all()


def test_all_faults_come_out_in_one_pass_with_file_cause_and_remedy(nnunet_root):
    folder = stock_dataset(nnunet_root, "abcdefgh", channels=2)
    sheared = AFFINE.copy()
    sheared[0, 2] = 0.003
    (folder / "imagesTr/a_0000.nii.gz").write_bytes(b"damaged")
    (folder / "imagesTr/b_0001.nii.gz").unlink()
    volume(folder / "labelsTr/c.nii.gz", box(), spacing=(1, 1, 1))
    volume(folder / "labelsTr/d.nii.gz", box(), direction=(1, 0, 0, 0, -1, 0, 0, 0, 1))
    nifti(folder / "imagesTr/e_0001.nii.gz", np.where(box(), np.nan, 1).astype(np.float32))
    volume(folder / "labelsTr/f.nii.gz", box([1, 7]))
    (folder / "labelsTr/g.nii.gz").rename(folder / "labelsTr/z.nii.gz")
    volume(folder / "imagesTr/h_0001.nii.gz", 0 * noise(0))
    nifti(folder / "imagesUn/i_0000.nii.gz", noise(50), sheared)
    nifti(folder / "imagesUn/i_0001.nii.gz", noise(51))
    volume(folder / "imagesUn/j.nii.gz", noise(52))
    volume(folder / "imagesUn/k_0000.nrrd", noise(53))
    volume(folder / "imagesUn/l_0001.nii.gz", noise(54))
    expected = {
        "imagesTr/a_0000.nii.gz": "cannot be read",
        "imagesTr/b_0000.nii.gz": "1 of 2 channels",
        "labelsTr/c.nii.gz": "spacing differs",
        "labelsTr/d.nii.gz": "direction differs",
        "imagesTr/e_0001.nii.gz": "NaN",
        "labelsTr/f.nii.gz": "unknown label value 7",
        "imagesTr/g_0000.nii.gz": "has no mask",
        "labelsTr/z.nii.gz": "has no image",
        "imagesUn/i_0000.nii.gz": "nnU-Net cannot read it",
        "imagesUn/j.nii.gz": "no channel number",
        "imagesUn/k_0000.nrrd": "does not end in .nii.gz",
        "imagesUn/l_0001.nii.gz": "lacks a channel",
    }
    message, errors = refusal(check), listed(folder, "error")
    assert errors.keys() == expected.keys()
    for file, cause in expected.items():
        assert cause in errors[file]["cause"]
        assert errors[file]["remedy"]
        assert file in message
    assert listed(folder, "warning")["imagesTr/h_0001.nii.gz"]["cause"] == "Every voxel is 0."


def test_pictures_that_nnunet_would_read_differently_are_errors(own):
    photographs(own, "ab")
    folder = convert_folder(own).folder
    photograph(folder / "imagesTr/a_0000.png", 0, mode="RGBA")
    Image.open(folder / "labelsTr/b.png").convert("RGB").save(folder / "labelsTr/b.png")
    message = refusal(check)
    assert "a_0000.png: The case has 4 of 3 channels" in message
    if is_nnunet_2_8():
        assert "b.png: nnU-Net does not read it as one channel" in message
    else:
        assert re.search(r"b.png: nnU-Net cannot read it: Segmentation file .* has 3 channels", message)


@pytest.mark.parametrize("copy", ["imagesUn/other_0000.nii.gz", "imagesTr/a_0000.nii.gz"])
def test_a_renamed_test_scan_is_found_by_content(nnunet_root, copy):
    folder = stock_dataset(nnunet_root)
    volume(folder / "imagesTs/secret_0000.nii.gz", noise(77))
    volume(folder / copy, noise(77, dtype=np.float32))
    assert f"{copy}: It is the same image as imagesTs/secret_0000.nii.gz" in refusal(check)


def test_a_copy_of_a_labelled_scan_needs_the_same_patient(nnunet_root):
    folder = stock_dataset(nnunet_root, "ab")
    (folder / "imagesUn").mkdir()
    shutil.copy(folder / "imagesTr/a_0000.nii.gz", folder / "imagesUn/u_0000.nii.gz")
    assert "same image as imagesTr/a_0000.nii.gz" in refusal(check)
    (folder / "cases.csv").write_text("case,patient\na,1\nb,2\nu,1\n")
    check()
    assert list(listed(folder, "warning")) == ["imagesUn/u_0000.nii.gz"]


def test_a_patient_on_both_sides_of_a_split_is_an_error(own):
    volumes(own, "abcd")
    dataset = convert_folder(own, "--test", 1)
    (tested,), (first, second, third) = dataset.cases("imagesTs"), dataset.cases("imagesTr")
    (dataset.folder / "cases.csv").write_text(f"case,patient\n{tested},1\n{first},1\n{second},2\n{third},2\n")
    message = refusal(check)
    assert f"{first}_0000.nii.gz: Its patient, 1, also has the test case {tested}" in message
    assert "both trains and validates on the patients 2" in message


def test_case_names_that_a_spreadsheet_changed_are_an_error(own):
    volumes(own, ["007", "008"])
    (convert_folder(own).folder / "cases.csv").write_text("case,patient\n7,A\n8,A\n")
    assert "It lacks 2 cases, such as 007" in refusal(check)


def test_a_case_added_by_hand_is_not_left_out_of_the_folds(own, nnunet_root):
    volumes(own, "abc")
    dataset = convert_folder(own)
    preprocessed = nnunet_root / "preprocessed" / dataset.folder.name
    preprocessed.mkdir()
    shutil.copy(dataset.folder / "splits_final.json", preprocessed)
    (preprocessed / "dataset_fingerprint.json").write_text(json.dumps({"spacings": [[3, 1, 1]] * 3}))
    volume(dataset.folder / "imagesTr/new_0000.nii.gz", noise(9))
    volume(dataset.folder / "labelsTr/new.nii.gz", box())
    assert refusal(check).count("No fold holds the labelled cases new") == 2
    assert any("fingerprint" in file for file in listed(dataset.folder, "warning"))
    check("--update-folds")
    assert dataset.folds[-1] == {"train": ["a", "b", "c"], "val": ["new"]}
    assert json.loads((preprocessed / "splits_final.json").read_text()) == dataset.folds
    assert not (preprocessed / "dataset_fingerprint.json").exists()
    assert dataset.passes_nnunets_check()


def test_unlabelled_images_far_from_the_labelled_ones_are_warned_of(nnunet_root):
    folder = stock_dataset(nnunet_root)
    edit_json(folder / "dataset.json", channel_names={"0": "CT"})
    volume(folder / "imagesUn/usual_0000.nii.gz", noise(20), spacing=(0.7, 0.7, 5))
    volume(folder / "imagesUn/metres_0000.nii.gz", noise(21), spacing=(0.0008, 0.0009, 0.003))
    volume(folder / "imagesUn/shifted_0000.nii.gz", noise(22) + 1024)
    volume(folder / "imagesUn/scaled_0000.nii.gz", noise(23) / 250)
    volume(folder / "imagesUn/unit_0000.nii.gz", noise(24), spacing=(1, 1, 1.0))
    volume(folder / "imagesUn/flipped_0000.nii.gz", noise(25), direction=(1, 0, 0, 0, -1, 0, 0, 0, 1))
    check()
    warnings = {file[9:-12]: row["cause"] for file, row in listed(folder, "warning").items()}
    expected = {
        "metres": "spacing",
        "shifted": "intensities",
        "scaled": "intensities",
        "unit": "spacing",
        "flipped": "axes",
    }
    assert {case: cause.split()[1].rstrip(",") for case, cause in warnings.items()} == expected


def test_ct_under_another_channel_name_is_warned_of(own, capsys):
    volumes(own, "a")
    volume(own / "images/a.nii.gz", noise(0, SHAPE) * 8 - 1024)
    convert_folder(own)
    assert "--channels CT" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"labels": {"0": "background", "1": "organ"}}, "must map names to numbers"),
        ({"labels": {"background": 0, "organ": 1, "other": 3}}, "not consecutive"),
        ({"labels": {"background": 0, "ignore": 1, "organ": 2}}, "ignore label is not the highest"),
        ({"labels": {"Background": 0, "organ": 1}}, "no background"),
        ({"labels": {"background": 0, "all": [1, 2]}}, "no regions_class_order"),
        ({"channel_names": {"0": None}}, "must map numbers to names"),
        ({"numTraining": 9}, "numTraining is 9"),
        ({"file_ending": None}, 'needs an entry like "file_ending"'),
        ({"nnunet_ssl_conversion": {"format": 2}}, "Upgrade nnunet-ssl"),
    ],
)
def test_faults_of_the_description_are_named(nnunet_root, changes, cause):
    edit_json(stock_dataset(nnunet_root) / "dataset.json", **changes)
    assert cause in refusal(check)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_description_saved_on_windows_passes_only_if_nnunet_can_read_it(nnunet_root, encoding):
    file = stock_dataset(nnunet_root) / "dataset.json"
    text = json.dumps(json.loads(file.read_text()), indent=2)
    file.write_text(text, newline="\r\n")
    check()
    file.write_text(text, encoding=encoding, newline="\r\n")
    assert refusal(check).startswith("error: 1 fault.")
    assert "byte order mark" in listed(file.parent, "error")["dataset.json"]["cause"]
