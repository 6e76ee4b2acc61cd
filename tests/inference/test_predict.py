import json
import shutil

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image
from support import run
from synthetic import blob, make_dataset, train, write_image

from nnunet_ssl.images import Conversion


def voxels(file):
    return sitk.GetArrayFromImage(sitk.ReadImage(file))


@pytest.mark.parametrize("flags", [["-f", 0, 1], ["-f", 1, "--disable_tta", "-step_size", 0.8]])
def test_it_predicts_what_nnunet_predicts(trained, tmp_path, flags):
    # Larger than a patch, and in need of resampling.
    write_image(trained.images / "wide_0000.nii.gz", blob(np.random.default_rng(0), (3, 40, 50))[0][0], (2, 1.2, 0.9))
    ours = trained.predict(trained.images, tmp_path / "ours", *flags, "--save_probabilities")
    stock = trained.predict(
        trained.images, tmp_path / "stock", *flags, "--save_probabilities", command="nnUNetv2_predict"
    )
    assert {file.name for file in ours.iterdir()} >= {file.name for file in stock.iterdir() if "args" not in file.name}
    for case in ("extra0", "wide"):
        masks = [voxels(folder / f"{case}.nii.gz") for folder in (ours, stock)]
        assert set(np.unique(masks[0])) == {0, 1, 2}
        assert (masks[0] != masks[1]).mean() < 1e-3  # nnU-Net adds the tiles up in half precision
        probabilities = [np.load(folder / f"{case}.npz")["probabilities"] for folder in (ours, stock)]
        np.testing.assert_allclose(*probabilities, atol=0.02)


def test_new_files_get_masks_with_their_own_names_formats_and_geometry(trained, tmp_path):
    expected = voxels(trained.predict(trained.images, tmp_path / "plain") / "extra0.nii.gz")
    (new := tmp_path / "new" / "ward 3").mkdir(parents=True)
    image = sitk.ReadImage(trained.images / "extra0_0000.nii.gz")
    image.SetOrigin((5, -7, 30))
    sitk.WriteImage(image, new / "Müller.v2.nrrd")
    sheared = np.diag([-1.0, -1, 2, 1])
    sheared[0, 1] = 0.001
    nibabel.save(nibabel.Nifti1Image(sitk.GetArrayFromImage(image).T, sheared), new / "sheared.nii")
    masks = trained.predict(new.parent, tmp_path / "masks") / "ward 3"
    assert sitk.ReadImage(masks / "Müller.v2.nrrd").GetOrigin() == (5, -7, 30)
    np.testing.assert_array_equal(voxels(masks / "Müller.v2.nrrd"), expected)
    np.testing.assert_allclose(nibabel.load(masks / "sheared.nii").affine, sheared, atol=1e-7)
    np.testing.assert_array_equal(nibabel.load(masks / "sheared.nii").get_fdata().T, expected)


def test_a_photograph_is_resized_for_the_model_and_its_mask_back(trained, tmp_path):
    conversion = Conversion(".png", ("MR",), dimensions=2, size=(32, 32), label_values={0: 0, 128: 1, 255: 2})
    description = json.loads((trained.model / "dataset.json").read_text()) | conversion.record()
    (trained.model / "dataset.json").write_text(json.dumps(description))
    plans = json.loads((trained.model / "plans.json").read_text()) | {"image_reader_writer": "NaturalImage2DIO"}
    (trained.model / "plans.json").write_text(json.dumps(plans))
    image, labels = blob(np.random.default_rng(0), (1, 32, 32))
    Image.fromarray(image[0, 0].astype(np.uint8)).resize((200, 120)).convert("RGB").save(tmp_path / "Frame 7.JPG")
    mask = np.array(
        Image.open(trained.predict(tmp_path / "Frame 7.JPG", tmp_path / "m", "--source_values") / "Frame 7.png")
    )
    wanted = np.array([0, 128, 255])[np.array(Image.fromarray(labels[0]).resize((200, 120), Image.Resampling.NEAREST))]
    assert (mask == wanted).mean() > 0.85


def test_a_damaged_file_is_named_and_costs_no_other_its_mask(trained, tmp_path):
    (trained.images / "extra1_0000.nii.gz").write_bytes(b"half a download")
    with pytest.raises(SystemExit, match=r"(?s)1 of the cases got no mask.*extra1_0000\.nii\.gz: It cannot be read"):
        trained.predict(trained.images, tmp_path / "masks")
    assert sorted(file.name for file in (tmp_path / "masks").glob("*.gz")) == ["extra0.nii.gz", "extra2.nii.gz"]


def test_parts_add_up_and_continuing_leaves_finished_masks_alone(trained):
    masks = trained.predict(trained.images, trained.images / "masks", "-num_parts", 2, "-part_id", 1)
    assert [file.name for file in masks.glob("*.gz")] == ["extra1.nii.gz"]
    (masks / "extra1.nii.gz").write_bytes(b"kept")
    trained.predict(trained.images, masks, "--continue_prediction")
    assert len(list(masks.rglob("*.gz"))) == 3
    assert (masks / "extra1.nii.gz").read_bytes() == b"kept"


def test_images_are_never_overwritten(trained, tmp_path):
    with pytest.raises(SystemExit, match="Choose another output folder"):
        trained.predict(trained.images, trained.images)
    shutil.copy(trained.images / "extra0_0000.nii.gz", tmp_path / "scan.nii.gz")
    with pytest.raises(SystemExit, match="would replace the image"):
        trained.predict(tmp_path / "scan.nii.gz", tmp_path)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["-f", 4], "for fold 4, only for 0, 1"),
        (["-tr", "nnUNetTrainer"], r"(?s)There is no model.*-tr nnUNetTrainerSupervised -p nnUNetPlans -c 2d"),
        (["-chk", "progress.png"], "is not a checkpoint"),
    ],
)
def test_a_wrong_model_is_explained(trained, tmp_path, flags, message):
    with pytest.raises(SystemExit, match=message):
        trained.predict(trained.images, tmp_path / "masks", *flags)


def test_the_second_stage_of_a_cascade_predicts_as_in_nnunet(nnunet_root):
    def add_cascade(plans):
        stages = plans["configurations"]
        stages["3d_lowres"] = stages["3d_fullres"] | {"next_stage": "3d_cascade_fullres"}
        stages["3d_cascade_fullres"] = {"inherits_from": "3d_fullres", "previous_stage": "3d_lowres"}

    raw = make_dataset(configuration="3d_fullres", labeled=2, shape=(8, 16, 16), edit_plans=add_cascade)
    run("nnUNetSSL_configure", "-d", 1, "-c", "3d_lowres", "epochs=1", "steps_per_epoch=2")
    for stage in ("3d_lowres", "3d_cascade_fullres"):
        train("nnUNetTrainerSupervised", configuration=stage, fold="all")
    flags = ["-i", raw / "imagesTr", "-d", 1, "-c", stage, "-tr", "nnUNetTrainerSupervised", "-f", "all"]
    flags += ["-device", "cpu", "-npp", 0, "-nps", 0, "--save_probabilities"]
    with pytest.raises(SystemExit, match="-prev_stage_predictions"):
        run("nnUNetSSL_predict", *flags, "-o", nnunet_root / "none")
    commands = "nnUNetSSL_predict", "nnUNetv2_predict"
    for command in commands:
        run(command, *flags, "-o", nnunet_root / command, "-prev_stage_predictions", raw / "labelsTr")
    ours, stock = (np.load(nnunet_root / command / "case0.npz")["probabilities"] for command in commands)
    assert np.percentile(abs(ours - stock), 90) < 1e-3  # in a tile's corners, nnU-Net's half precision underflows
