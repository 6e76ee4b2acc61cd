import json

import blosc2
import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from nnunetv2.imageio.simpleitk_reader_writer import SimpleITKIO, SimpleITKIOWithReorient
from PIL import Image
from support import needs_2_9, run
from synthetic import LABELS, blob, make_dataset, train, write_image

from nnunet_ssl.data.case_files import save_properties

SPACING = (2.0, 1.0, 1.0)


def flawed_probabilities(labels, random):
    """Unsure on a tenth of the voxels, and wrong on most of those."""
    unsure = random.random(labels.shape) < 0.1
    logits = np.where(unsure, random.normal(0, 0.5, (3, *labels.shape)), 12 * np.moveaxis(np.eye(3)[labels], -1, 0))
    return (np.exp(logits) / np.exp(logits).sum(0)).astype(np.float32)


def describe(folder, **changes):
    description = {"channel_names": {"0": "MR"}, "labels": LABELS, "file_ending": ".nii.gz"}
    (folder / "dataset.json").write_text(json.dumps(description | changes))


@pytest.fixture
def predicted(tmp_path):
    """Two cases in images/ and saved/. Returns their true labels."""
    random, truths = np.random.default_rng(0), {}
    (tmp_path / "saved").mkdir()
    for name in "a", "b.1":
        image, truths[name] = blob(random, (8, 28, 32))
        write_image(tmp_path / "images" / f"{name}_0000.nii.gz", image[0], SPACING)
        np.savez(tmp_path / "saved" / f"{name}.npz", probabilities=flawed_probabilities(truths[name], random))
    describe(tmp_path / "saved")
    return truths


def refine(root, *flags, output="refined"):
    folders = ["-i", root / "images", "-probabilities", root / "saved", "-o", root / output]
    run("nnUNetSSL_refine", *folders, "-device", "cpu", "-strength", 1, *flags)


def voxels(file):
    return sitk.GetArrayFromImage(sitk.ReadImage(str(file)))


def test_mends_the_masks_and_keeps_their_geometry(tmp_path, predicted, capsys):
    refine(tmp_path, "--save_probabilities")
    printed = capsys.readouterr().out
    for name, truth in predicted.items():
        before = np.load(tmp_path / "saved" / f"{name}.npz")["probabilities"].argmax(0)
        after = voxels(file := tmp_path / "refined" / f"{name}.nii.gz")
        assert (after != truth).sum() < 0.05 * (before != truth).sum()
        assert sitk.ReadImage(str(file)).GetSpacing() == SPACING[::-1]
        assert np.array_equal(np.load(tmp_path / "refined" / f"{name}.npz")["probabilities"].argmax(0), after)
        assert f"{name}: {(before != after).sum():,} voxels changed" in printed


def test_regions_become_labels_in_their_order(tmp_path, predicted):
    labels = {"background": 0, "whole": [1, 2], "core": 2}
    describe(tmp_path / "saved", labels=labels, regions_class_order=[1, 2])
    for file in (tmp_path / "saved").glob("*.npz"):
        classes = np.load(file)["probabilities"]
        np.savez(file, probabilities=np.stack([classes[1:].sum(0), classes[2]]))
    refine(tmp_path)
    assert (voxels(tmp_path / "refined" / "a.nii.gz") != predicted["a"]).mean() < 0.005


def test_a_reader_that_reorients_is_undone(tmp_path, predicted):
    (tmp_path / "saved" / "b.1.npz").unlink()
    (tmp_path / "saved" / "plans.json").write_text('{"image_reader_writer": "NibabelIOWithReorient"}')
    assert nibabel.aff2axcodes(nibabel.load(tmp_path / "images" / "a_0000.nii.gz").affine) == ("L", "P", "S")
    saved = np.load(tmp_path / "saved" / "a.npz")["probabilities"]
    np.savez(tmp_path / "saved" / "a.npz", probabilities=saved[:, :, ::-1, ::-1])
    refine(tmp_path)
    assert (voxels(tmp_path / "refined" / "a.nii.gz") != predicted["a"]).mean() < 0.005


@pytest.mark.parametrize("reader", [SimpleITKIO, SimpleITKIOWithReorient])
def test_without_plans_the_saved_properties_tell_the_orientation(tmp_path, predicted, reader):
    (tmp_path / "saved" / "b.1.npz").unlink()
    save_properties(reader().read_images([str(tmp_path / "images" / "a_0000.nii.gz")])[1], tmp_path / "saved" / "a")
    if reader is SimpleITKIOWithReorient:
        saved = np.load(tmp_path / "saved" / "a.npz")["probabilities"]
        np.savez(tmp_path / "saved" / "a.npz", probabilities=saved[:, :, ::-1, ::-1])
    refine(tmp_path)
    assert (voxels(tmp_path / "refined" / "a.nii.gz") != predicted["a"]).mean() < 0.005


def test_colour_photographs(tmp_path):
    random = np.random.default_rng(0)
    image, truth = blob(random, (1, 40, 48), channels=3)
    for folder in "images", "saved":
        (tmp_path / folder).mkdir()
    Image.fromarray(np.moveaxis(image[:, 0], 0, -1).astype(np.uint8)).save(tmp_path / "images" / "a_0000.png")
    np.savez(tmp_path / "saved" / "a.npz", probabilities=flawed_probabilities(truth, random))
    describe(tmp_path / "saved", channel_names=dict(enumerate("RGB")), file_ending=".png")
    refine(tmp_path)
    assert (np.asarray(Image.open(tmp_path / "refined" / "a.png")) != truth[0]).mean() < 0.005


def test_with_no_strength_a_folds_validation_masks_come_back(nnunet_root):
    raw = make_dataset(settings={"epochs": 1})
    validation = train("nnUNetTrainerSupervised", "--npz") / "validation"
    output = nnunet_root / "refined"
    run("nnUNetSSL_refine", "-i", raw / "imagesTr", "-probabilities", validation, "-o", output, "-strength", 0)
    (mask,) = validation.glob("*.nii.gz")
    assert np.array_equal(voxels(output / mask.name), voxels(mask))


@needs_2_9
@pytest.mark.parametrize("flags", [[], ["--float32"]])
def test_with_no_strength_the_streaming_predictors_masks_come_back(nnunet_root, flags):
    images, saved, output = make_dataset(unlabeled=1) / "imagesUn", nnunet_root / "saved", nnunet_root / "refined"
    train("nnUNetTrainerSupervised")
    model = ["-d", 1, "-c", "2d", "-f", 0, "-tr", "nnUNetTrainerSupervised", "-device", "cpu"]
    run("nnUNetv2_predict_streaming", "-i", images, "-o", saved, *model, "--save_probabilities", *flags)
    run("nnUNetSSL_refine", "-i", images, "-probabilities", saved, "-o", output, "-strength", 0)
    (mask,) = saved.glob("*.nii.gz")
    assert len(np.unique(voxels(mask))) > 1
    assert (voxels(output / mask.name) != voxels(mask)).mean() < 0.001  # ties in 16 bits


def test_other_arrays_beside_the_probabilities_are_passed_over(tmp_path, predicted):
    for name in "a", "c.partial":
        blosc2.asarray(np.zeros(3), urlpath=str(tmp_path / "saved" / f"{name}.b2nd"))
    (tmp_path / "saved" / "a_properties.json").write_text("{}")
    refine(tmp_path)
    assert {file.name for file in (tmp_path / "refined").glob("*.gz")} == {"a.nii.gz", "b.1.nii.gz"}


@pytest.mark.parametrize("kept_bytes", [0, 100, None])
def test_a_bad_streamed_file_is_named(tmp_path, predicted, kept_bytes):
    (tmp_path / "saved" / "a.npz").rename(tmp_path / "saved" / "a_properties.json")
    blosc2.asarray(np.zeros(3), urlpath=str(file := tmp_path / "saved" / "a.b2nd"))
    file.write_bytes(file.read_bytes()[:kept_bytes])
    with pytest.raises(SystemExit, match=r"a\.b2nd is damaged"):
        refine(tmp_path)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda file: file.write_bytes(file.read_bytes()[:500]), "damaged"),
        (lambda file: np.savez(file, logits=np.zeros(3)), "no array named probabilities"),
        (lambda file: np.savez(file, probabilities=np.zeros((3, 8, 32, 28))), "has the shape"),
        (lambda file: np.savez(file, probabilities=np.full((3, 8, 28, 32), np.nan)), "no probabilities"),
    ],
)
def test_a_bad_file_is_named_and_stops_no_other(tmp_path, predicted, spoil, message):
    spoil(tmp_path / "saved" / "a.npz")
    with pytest.raises(SystemExit, match=rf"a\.npz .*{message}"):
        refine(tmp_path)
    assert [file.name for file in (tmp_path / "refined").glob("*.gz")] == ["b.1.nii.gz"]


@pytest.mark.parametrize(
    ("removed", "flags", "output", "message"),
    [
        ("images/a*", [], "refined", r"no image for 1 case.*a\.npz"),
        ("saved/*.npz", [], "refined", "--save_probabilities"),
        ("saved/*.json", [], "refined", "no dataset.json"),
        ("nothing", [], "saved", "would mix"),
        ("nothing", ["-strength", "strong"], "refined", "-strength must be a number"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(tmp_path, predicted, removed, flags, output, message):
    for file in tmp_path.glob(removed):
        file.unlink()
    before = set(tmp_path.rglob("*"))
    with pytest.raises(SystemExit, match=message):
        refine(tmp_path, *flags, output=output)
    assert set(tmp_path.rglob("*")) == before
