"""Small files in the layout of each public download. Each function returns the arguments that convert them."""

import json

import numpy as np
from conversion.samples import SHAPE, SPACING, box, nifti, noise, photograph, picture, volume

POLYP = box([255], SHAPE[1:])
HEART = [205, 420, 500, 550, 600, 820, 850]


def acdc(root, patients=range(1, 101)):
    for number in [*patients, 101]:
        folder = root / "database" / ("training" if number <= 100 else "testing") / f"patient{number:03d}"
        for frame in (4 if number == 90 else 1, 12):
            volume(folder / f"{folder.name}_frame{frame:02d}.nii.gz", noise(number * 20 + frame, (2, 20, 24)))
            volume(folder / f"{folder.name}_frame{frame:02d}_gt.nii.gz", box([1, 2, 3], (2, 20, 24)))
        (folder / f"{folder.name}_4d.nii.gz").touch()
        (folder / "Info.cfg").touch()
    return ["acdc", root]


def synapse(root):
    for number in [*range(1, 11), *range(21, 41)]:
        volume(root / f"RawData/Training/img/img{number:04d}.nii.gz", noise(number))
        volume(root / f"RawData/Training/label/label{number:04d}.nii.gz", box(range(1, 14)))
    volume(root / "RawData/Testing/img/img0061.nii.gz", noise(61))
    return ["synapse", root, "--organs", 8]


def mmwhs(root):
    for number in range(1001, 1021):
        volume(root / f"ct_train/ct_train_{number}_image.nii.gz", noise(number))
        volume(root / f"ct_train/ct_train_{number}_label.nii.gz", box([*HEART, 421], dtype=np.int16))
    volume(root / "ct_test/ct_test_2001_image.nii.gz", noise(0))
    volume(root / "mr_train/mr_train_1001_image.nii.gz", noise(1))
    return ["mmwhs", root]


def kvasir(root, count=100):
    for index in range(count):
        photograph(root / f"Kvasir-SEG/images/cju{index}.jpg", index)
        picture(root / f"Kvasir-SEG/masks/cju{index}.jpg", POLYP, "RGB", quality=95)
    return ["kvasir", root, "--size", "24x20"]


def colondb(root):
    for frame in (1, 38, 39, 60, 61, 77, 97, 98, 148, 149, 361, 380):
        photograph(root / f"CVC-ColonDB/{frame}.{'tif' if 77 <= frame <= 97 else 'tiff'}", frame)
        picture(root / f"CVC-ColonDB/p{frame}.tiff", POLYP)
        picture(root / f"CVC-ColonDB/cp{frame}.tiff", 255 - POLYP)
    return ["colondb", root]


def etis(root, count=196):
    for frame in range(1, count + 1):
        photograph(root / f"ETIS-LaribPolypDB/{frame}.tif", 20 if frame == 22 else frame)
        picture(root / f"Ground Truth/p{frame}.tif", POLYP)
    return ["etis", root, "--size", 32]


def lits(root, numbers=(0, 1, 28, 48, 49, 130)):
    for number in numbers:
        folder = root / f"Training Batch {1 + (number > 27)}"
        spacing = (1, 1, 1) if 28 <= number <= 47 else SPACING
        volume(folder / f"volume-{number}.nii", noise(number), spacing)
        volume(folder / f"segmentation-{number}.nii", box([1, 2]), (1, 1, 1) if number == 48 else spacing)
    volume(root / "test-volume-0.nii", noise(999))
    return ["lits", root]


def sliver07(root):
    for number in range(1, 21):
        volume(root / f"training-scans/scan/liver-orig{number:03d}.mhd", noise(1000 + number))
        volume(root / f"training-labels/label/liver-seg{number:03d}.mhd", box(dtype=np.int8))
    volume(root / "test-scans/liver-orig001.mhd", noise(2000))
    return ["sliver07", root]


def msd(root, prefix="prostate"):
    task = root / "Task05_Prostate"
    for number in range(1, 13):
        nifti(task / f"images{'Tr' if number <= 10 else 'Ts'}/{prefix}_{number:03d}.nii.gz", noise(number, (2, *SHAPE)))
    for number in range(1, 11):
        nifti(task / f"labelsTr/{prefix}_{number:03d}.nii.gz", box([1, 2], dtype=np.float32))
    (task / f"imagesTr/._{prefix}_001.nii.gz").write_bytes(b"\0\5\26\7")
    labels = {"0": "background", "1": "PZ", "2": "TZ"}
    description = {"modality": {"0": "T2", "1": "ADC"}, "labels": labels, "numTraining": 10}
    (task / "dataset.json").write_text(json.dumps(description, indent=1), encoding="utf-8-sig", newline="\r\n")
    return ["msd", root]


LAYOUTS = [acdc, synapse, mmwhs, kvasir, colondb, etis, lits, sliver07, msd]
