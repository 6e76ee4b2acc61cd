"""Tiny data sets, planned by nnU-Net's planner and preprocessed by its preprocessor, without their process pools."""

import json
import shutil
from pathlib import Path
from unittest.mock import patch

import numpy as np
import SimpleITK as sitk
import torch
from nnunetv2.experiment_planning.dataset_fingerprint.fingerprint_extractor import DatasetFingerprintExtractor
from nnunetv2.experiment_planning.experiment_planners.default_experiment_planner import ExperimentPlanner
from nnunetv2.preprocessing.preprocessors.default_preprocessor import DefaultPreprocessor
from nnunetv2.utilities.plans_handling.plans_handler import PlansManager
from support import run

from nnunet_ssl.data.case_files import store_locations
from nnunet_ssl.data.layout import find_cases, root_folder

LABELS = {"background": 0, "shell": 1, "core": 2}
QUICK = {"epochs": 2, "steps_per_epoch": 3, "seed": 1, "supervised_steps": 1}
METHODS = "Supervised SSL RAHP UDSMT CRFSelfTraining MeanTeacher UAMT CPS FixMatch UniMatch BCP"
TRAINERS = [f"nnUNetTrainer{method}" for method in METHODS.split()]


def blob(random, shape, channels=1):
    """A noisy image (channel, z, y, x) of a ball with a core, and its labels."""
    axes = np.meshgrid(*[np.linspace(-1, 1, side) * (side > 1) for side in shape], indexing="ij")
    radius = np.sqrt(sum((axis - random.uniform(-0.2, 0.2)) ** 2 for axis in axes))
    labels = (radius < 0.7).astype(np.uint8) + (radius < 0.4)
    return (100 + 40 * labels + random.normal(0, 8, (channels, *shape))).astype(np.float32), labels


def write_image(path, voxels, spacing=(1, 1, 1)):
    image = sitk.GetImageFromArray(voxels)
    image.SetSpacing([float(side) for side in spacing[::-1]])
    path.parent.mkdir(exist_ok=True)
    sitk.WriteImage(image, str(path))


def write_raw(
    number=1,
    *,
    labeled=5,
    unlabeled=4,
    shape=(8, 32, 32),
    spacing=(1, 1, 1),
    channels=("MR",),
    edit=None,
    **dataset_json,
):
    """A raw data set. `edit(image, labels)` may change each case in place."""
    raw = root_folder("nnUNet_raw") / f"Dataset{number:03d}_Blobs"
    raw.mkdir()
    random = np.random.default_rng(number)
    for folder, prefix, count in (("imagesTr", "case", labeled), ("imagesUn", "extra", unlabeled)):
        for index in range(count):
            image, labels = blob(random, shape, len(channels))
            if edit:
                edit(image, labels)
            for channel, voxels in enumerate(image):
                write_image(raw / folder / f"{prefix}{index}_{channel:04d}.nii.gz", voxels, spacing)
            if folder == "imagesTr":
                write_image(raw / "labelsTr" / f"{prefix}{index}.nii.gz", labels, spacing)
    description = {"channel_names": dict(enumerate(channels)), "labels": LABELS, "numTraining": labeled}
    (raw / "dataset.json").write_text(json.dumps(description | {"file_ending": ".nii.gz"} | dataset_json))
    return raw


def plan_and_preprocess(raw, configurations=("2d",), *, planner=ExperimentPlanner, edit_plans=None):
    """Plans with a four-channel network and batch 2, so that a step takes milliseconds. Returns their folder."""
    folder = root_folder("nnUNet_preprocessed") / raw.name
    folder.mkdir(exist_ok=True)
    dataset_json = json.loads((raw / "dataset.json").read_text())
    ending = dataset_json["file_ending"]
    cases = {
        name: ([str(file) for file in files], str(raw / "labelsTr" / (name + ending)))
        for name, files in find_cases(raw / "imagesTr", ending).items()
    }
    _write_fingerprint(folder, cases, dataset_json)
    # Naming the files spares the planner a pool of twelve processes.
    listed = {name: {"images": images, "label": label} for name, (images, label) in cases.items()}
    with patch(f"{ExperimentPlanner.__module__}.get_filenames_of_train_images_and_targets", return_value=listed):
        planning = planner(raw.name)
    planning.UNet_base_num_features = 4
    plans = json.loads(json.dumps(planning.plan_experiment()))
    for configuration in plans["configurations"].values():
        configuration["batch_size"] = 2
    if edit_plans:
        edit_plans(plans)
    Path(folder, f"{plans['plans_name']}.json").write_text(json.dumps(plans))
    manager = PlansManager(plans)
    for configuration in map(manager.get_configuration, configurations):
        shutil.rmtree(target := folder / configuration.data_identifier, ignore_errors=True)
        target.mkdir()
        for name, files in cases.items():
            DefaultPreprocessor(False).run_case_save(str(target / name), *files, manager, configuration, dataset_json)
        store_locations(target, cases, manager.get_label_manager(dataset_json), 1)
    shutil.copytree(raw / "labelsTr", folder / "gt_segmentations", dirs_exist_ok=True)
    return folder


def configure(number=1, configuration="2d", *flags, **settings):
    """Keys of a method are written with two underscores: rahp__threshold."""
    pairs = [f"{key.replace('__', '.')}={value}" for key, value in settings.items()]
    run("nnUNetSSL_configure", "-d", number, "-c", configuration, *flags, *pairs)


def make_dataset(number=1, configuration="2d", *, settings=None, edit_plans=None, **raw_options):
    """A raw, planned and preprocessed data set, configured for runs of a few steps. Returns the raw folder."""
    raw = write_raw(number, **raw_options)
    plan_and_preprocess(raw, [configuration], edit_plans=edit_plans)
    configure(number, configuration, **QUICK | (settings or {}))
    return raw


def train(trainer, *flags, number=1, configuration="2d", fold=0, plans="nnUNetPlans"):
    """Run nnUNetv2_train on the CPU, and return the fold's results folder."""
    run("nnUNetv2_train", number, configuration, fold, "-tr", trainer, "-p", plans, "-device", "cpu", *flags)
    return results_folder(trainer, number, configuration, fold, plans)


def results_folder(trainer, number=1, configuration="2d", fold=0, plans="nnUNetPlans"):
    model = f"{trainer}__{plans}__{configuration}"
    return root_folder("nnUNet_results") / f"Dataset{number:03d}_Blobs" / model / f"fold_{fold}"


def _write_fingerprint(folder, cases, dataset_json):
    from nnunetv2.imageio.reader_writer_registry import determine_reader_writer_from_dataset_json

    reader = determine_reader_writer_from_dataset_json(dataset_json, next(iter(cases.values()))[0][0], verbose=False)
    shapes, spacings, intensities, _, sizes = zip(
        *(DatasetFingerprintExtractor.analyze_case(*files, reader, 100) for files in cases.values()), strict=True
    )
    per_channel = {}
    for channel, samples in enumerate(zip(*intensities, strict=True)):
        values = np.concatenate(samples).astype(float)
        low, high = np.percentile(values, [0.5, 99.5])
        per_channel[channel] = {
            "mean": values.mean(),
            "std": values.std(),
            "percentile_00_5": low,
            "percentile_99_5": high,
        }
    fingerprint = {
        "image_reader_writer": reader.__name__,
        "spacings": np.array(spacings).tolist(),
        "shapes_after_crop": shapes,
        "foreground_intensity_properties_per_channel": per_channel,
        "median_relative_size_after_cropping": float(np.median(sizes)),
    }
    (folder / "dataset_fingerprint.json").write_text(json.dumps(fingerprint))


def deployed_weights(folder, checkpoint="checkpoint_final.pth"):
    weights = torch.load(folder / checkpoint, weights_only=True)["network_weights"]
    return torch.cat([tensor.flatten() for tensor in weights.values()])


def log_of(folder):
    return "".join(file.read_text() for file in sorted(folder.glob("training_log_*.txt")))
