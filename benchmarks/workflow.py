"""Time each command on the way from a folder of scans to a report, beside its peer, on synthetic scans.

    python benchmarks/workflow.py small -device cpu

Every command has one worker. Where nnU-Net's would skip unlabelled scans, it gets them with their labels.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import SimpleITK as sitk
from conversion import STOCK_CHECK
from evaluation import organ
from measure import header, nnunet_folders, ratio, row, run

HERE = Path(__file__).parent
MAIN_METHODS = ["Supervised", "SSL", "RAHP", "UDSMT", "CRFSelfTraining"]
METHODS = [*MAIN_METHODS, "MeanTeacher", "UAMT", "CPS", "FixMatch", "UniMatch", "BCP"]
USUAL_CONVERSION = """
import sys, pathlib, SimpleITK as sitk
source, target = map(pathlib.Path, sys.argv[1:])
target.mkdir()
for file in source.glob("*/*.mha"):
    sitk.WriteImage(sitk.ReadImage(file), target / f"{file.parent.name}_{file.stem}.nii.gz")
"""


class Size(NamedTuple):
    shape: tuple[int, int, int]
    labeled: int
    unlabeled: int
    held_out: int
    networks: dict[str, str]  # per configuration, the flags of coarse_configuration.py
    methods: list[str]
    cpu_steps: int


SIZES = {
    "small": Size(
        (32, 48, 40),
        labeled=5,
        unlabeled=20,
        held_out=10,
        networks={
            "2d": "--patch 48 40 --features 16 32 64 128 --batch 4",
            "3d_fullres": "--patch 32 32 32 --features 8 16 32 --batch 2",
        },
        methods=METHODS,
        cpu_steps=6,
    ),
    "large": Size(
        (32, 192, 192),
        labeled=2,
        unlabeled=2,
        held_out=2,
        networks={
            "2d": "--patch 192 192 --features 16 32 64 128 256 256 --batch 4",
            "3d_fullres": "--spacing 1 2 2 --patch 32 96 96 --features 8 16 32 64 --batch 2",
        },
        methods=MAIN_METHODS,
        cpu_steps=2,
    ),
}


def write_scans(folder, size):
    for seed in range(size.labeled + size.unlabeled + size.held_out):
        mask = organ(size.shape, seed)
        image = (300.0 * mask + np.random.default_rng(seed).normal(500, 100, size.shape)).astype(np.int16)
        for kind, voxels in {"images": image, "masks": mask}.items():
            (folder / kind).mkdir(parents=True, exist_ok=True)
            sitk.WriteImage(sitk.GetImageFromArray(voxels), folder / kind / f"scan{seed}.mha")


def compare(feature, ours, peer="", theirs=None):
    own = run(*ours)
    other = theirs and run(*theirs)
    row(feature, own, peer, other or "", ratio(other.seconds, own.seconds) if other else "")


def prepare(root, size):
    """Data set 1 has all scans labelled, and 2 is split."""
    convert = ["nnUNetSSL_convert", "folder", "--images", root / "scans/images", "--labels", root / "scans/masks"]
    usual = [sys.executable, "-c", USUAL_CONVERSION, root / "scans", root / "usual"]
    compare("Convert, with its check", [*convert, "-d", 1, "--name", "All", "-np", 1], "A SimpleITK loop", usual)
    stock_check = [sys.executable, "-c", STOCK_CHECK, root / "raw/Dataset001_All"]
    compare("Check", ["nnUNetSSL_check", "-d", 1, "-np", 1], "nnU-Net's integrity check", stock_check)

    run(*convert, "-d", 2, "--name", "Split", "--labeled", size.labeled, "--val", size.held_out)
    run(*convert, "-d", 3, "--name", "Training", "--val", size.held_out)
    flags = ["-c", "3d_fullres", "-np", 1, "-npfp", 1]
    ours, theirs = (
        ["nnUNetSSL_plan_and_preprocess", "-d", 2, *flags],
        ["nnUNetv2_plan_and_preprocess", "-d", 3, *flags],
    )
    compare("Plan and preprocess", ours, "`nnUNetv2_plan_and_preprocess`", theirs)

    run("nnUNetv2_plan_and_preprocess", "-d", 2, "-npfp", 1, "--no_pp")
    for configuration, network in size.networks.items():
        run(sys.executable, HERE / "coarse_configuration.py", "-d", 2, "-c", configuration, *network.split())
    run("nnUNetv2_preprocess", "-d", 2, "-c", *(f"{name}_coarse" for name in size.networks), "-np", 1)


def use_model(root, device):
    raw, masks = root / "raw/Dataset002_Split", root / "masks"
    study = ["nnUNetSSL_benchmark", "-d", 2, "-c", "2d_coarse", "-tr", "nnUNetTrainerSSL", "--no_plain", "--seeds", 1]
    study += ["--epochs", 1, "--steps_per_epoch", 20, "-device", device]
    run(*study)
    compare("Report", [*study, "--report_only"])

    (model,) = root.glob("results/*/nnUNetTrainerSupervised__*")
    images = ["-i", raw / "imagesVal", "-device", device]
    run("nnUNetSSL_predict", *images, "-o", masks, "-m", model, "--save_probabilities", "--disable_tta")
    compare("Refine with the CRF", ["nnUNetSSL_refine", *images, "-probabilities", masks, "-o", root / "refined"])
    stock = ["nnUNetv2_evaluate_simple", raw / "labelsVal", masks, "-l", 1, "-np", 1]
    ours = ["nnUNetSSL_evaluate", raw / "labelsVal", masks, "-o", root / "scores.csv", "-np", 1]
    compare("Evaluate, all metrics", ours, "`nnUNetv2_evaluate_simple`, overlap only", stock)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("size", choices=SIZES)
    parser.add_argument("-device", default="cuda")
    options = parser.parse_args()
    size = SIZES[options.size]
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        os.environ.update(nnunet_folders(root))
        write_scans(root / "scans", size)
        header("Feature", "Ours", "Peer", "Peer's cost", "Ratio")
        prepare(root, size)
        use_model(root, options.device)
        flags = ["-device", options.device, "--literal", "--validation"]
        flags += ["--steps", str(size.cpu_steps), "--warm-up", "2"] * (options.device == "cpu")
        flags += ["-tr", *(f"nnUNetTrainer{method}" for method in size.methods)]
        for name, network in size.networks.items():
            print(f"\n### {name}: {network}", flush=True)
            subprocess.run([sys.executable, HERE / "step.py", "-d", "2", "-c", f"{name}_coarse", *flags], check=True)


if __name__ == "__main__":
    main()
