"""Small files as users and public data sets have them, and ways to look at a converted data set."""

import json
import os
from pathlib import Path

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image
from support import run

from nnunet_ssl.data.case_table import CaseTable

SHAPE = (6, 20, 24)  # z, y, x
SPACING = (0.8, 0.9, 3.0)  # x, y, z
AFFINE = np.array([[-0.8, 0, 0, 5], [0, -0.9, 0, 6], [0, 0, 3, 7], [0, 0, 0, 1]])


def noise(seed, shape=SHAPE, dtype=np.int16):
    return np.random.default_rng(seed).integers(0, 250, shape).astype(dtype)


def box(values=(1,), shape=SHAPE, dtype=np.uint8):
    """One stripe per value, off centre, so that any flip shows."""
    labels = np.zeros(shape, dtype)
    for index, value in enumerate(values):
        labels[..., 2:11, 1 + index * 4 % 20 : 5 + index * 4 % 20][..., index // 5 * 3 :, :] = value
    return labels


def made_room(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def volume(path, voxels, spacing=SPACING, origin=(-5, -6, 7), direction=None):
    image = sitk.GetImageFromArray(voxels)
    image.SetSpacing(spacing[: voxels.ndim])
    image.SetOrigin(origin[: voxels.ndim])
    if direction:
        image.SetDirection(direction)
    sitk.WriteImage(image, str(made_room(path)))
    return path


def nifti(path, voxels, sform=AFFINE, qform=None, sform_code=2):
    """`voxels` are (z, y, x) or (channel, z, y, x). The pixdim is the qform's, or else the sform's."""
    image = nibabel.Nifti1Image(voxels.T, None)
    image.header.set_qform(sform if qform is None else qform, code=int(qform is not None))
    image.header.set_sform(sform, code=sform_code)
    nibabel.save(image, made_room(path))
    return path


def picture(path, pixels, mode=None, **options):
    image = Image.fromarray(pixels)
    (image.convert(mode) if mode else image).save(made_room(path), **options)
    return path


def photograph(path, seed, shape=SHAPE[1:], **options):
    return picture(path, noise(seed, (*shape, 3), np.uint8), **options)


def dicom_series(folder, voxels, patient="", series=1, heights=None, ending=".dcm"):
    """File names run against the slice order."""
    writer = sitk.ImageFileWriter()
    writer.KeepOriginalImageUIDOn()
    writer.SetImageIO("GDCMImageIO")
    for index, plane in enumerate(voxels):
        image = sitk.GetImageFromArray(plane)
        image.SetSpacing(SPACING[:2])
        height = 7 + SPACING[2] * index if heights is None else heights[index]
        tags = {"0008|0060": "CT", "0010|0020": patient, "0020|000e": f"1.2.826.{series}"}
        tags |= {"0020|0032": f"-5\\-6\\{height}", "0020|0037": "1\\0\\0\\0\\1\\0"}
        for tag, value in tags.items():
            image.SetMetaData(tag, value)
        writer.SetFileName(str(made_room(folder / f"IM{series}_{len(voxels) - index}{ending}")))
        writer.Execute(image)
    return folder


def volumes(root, names, unlabeled=(), values=(1,)):
    for seed, name in enumerate([*names, *unlabeled]):
        volume(root / "images" / f"{name}.nii.gz", noise(seed))
    for name in names:
        volume(root / "masks" / f"{name}.nii.gz", box(values))


def photographs(root, names, unlabeled=()):
    for seed, name in enumerate([*names, *unlabeled]):
        photograph(root / "images" / f"{name}.png", seed)
    for name in names:
        picture(root / "masks" / f"{name}.png", box([255], SHAPE[1:]))


def convert_folder(root, *options, number=1):
    folders = "--images", root / "images", "--labels", root / "masks"
    run("nnUNetSSL_convert", "folder", *folders, "-d", number, "--name", "Own", *options)
    return Dataset(number)


def refusal(function, *arguments, **options):
    """The message with which a command stops."""
    with pytest.raises(SystemExit) as stop:
        function(*arguments, **options)
    assert str(stop.value).startswith("error: ")
    return str(stop.value)


def contents(folder):
    return {file.relative_to(folder): file.read_bytes() for file in sorted(folder.rglob("*")) if file.is_file()}


class Dataset:
    """A raw data set, read with nnU-Net's own readers."""

    def __init__(self, number=1):
        (self.folder,) = Path(os.environ["nnUNet_raw"]).glob(f"Dataset{number:03d}_*")

    @property
    def description(self):
        return json.loads((self.folder / "dataset.json").read_text())

    @property
    def folds(self):
        return json.loads((self.folder / "splits_final.json").read_text())

    @property
    def records(self):
        return CaseTable.read(self.folder).records

    def cases(self, subfolder):
        return sorted({file.name.rpartition("_")[0] for file in (self.folder / subfolder).glob("*_0000.*")})

    def patients(self, subfolder):
        return {self.records[case].patient for case in self.cases(subfolder)}

    def files(self, case, subfolder="imagesTr"):
        return sorted(map(str, (self.folder / subfolder).glob(f"{case}_[0-9][0-9][0-9][0-9].*")))

    def label_file(self, case, subfolder="labelsTr"):
        return str(self.folder / subfolder / (case + self.description["file_ending"]))

    def reader(self):
        from nnunetv2.imageio.reader_writer_registry import determine_reader_writer_from_dataset_json
        from nnunetv2.imageio.simpleitk_reader_writer import SimpleITKIO

        reader = determine_reader_writer_from_dataset_json(self.description, verbose=False)
        return SimpleITKIO if issubclass(reader, SimpleITKIO) else reader  # in the stored order, unlike 2.9's default

    def image(self, case, subfolder="imagesTr"):
        return self.reader()().read_images(self.files(case, subfolder))[0]

    def spacing(self, case, subfolder="imagesTr"):
        return self.reader()().read_images(self.files(case, subfolder))[1]["spacing"]

    def labels(self, case, subfolder="labelsTr"):
        (labels,) = self.reader()().read_seg(self.label_file(case, subfolder))[0]
        return labels

    def passes_nnunets_check(self):
        """What --verify_dataset_integrity does with each case, without its pool of processes."""
        from nnunetv2.experiment_planning.verify_dataset_integrity import check_cases, verify_labels

        cases, channels = self.cases("imagesTr"), len(self.description["channel_names"])
        values = list(range(len(self.description["labels"])))
        return len(cases) == self.description["numTraining"] and all(
            verify_labels(self.label_file(case), self.reader(), values)
            and check_cases(self.files(case), self.label_file(case), channels, self.reader())
            for case in cases
        )


def stock_dataset(root, names="abc", channels=1):
    """Data set 1 as nnU-Net's manual has it, with nothing of ours."""
    folder = root / "raw/Dataset001_Stock"
    folder.mkdir()
    for seed, name in enumerate(names):
        for channel in range(channels):
            volume(folder / f"imagesTr/{name}_{channel:04d}.nii.gz", noise((seed, channel, 1)))
        volume(folder / f"labelsTr/{name}.nii.gz", box())
    description = {
        "channel_names": {str(channel): "MRI" for channel in range(channels)},
        "labels": {"background": 0, "organ": 1},
        "numTraining": len(names),
        "file_ending": ".nii.gz",
    }
    (folder / "dataset.json").write_text(json.dumps(description))
    return folder
