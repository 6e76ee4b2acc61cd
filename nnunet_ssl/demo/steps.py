"""The demo's steps: the commands that a user would run on their own data."""

import shlex
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

from nnunet_ssl.benchmark.job import run_command
from nnunet_ssl.data.layout import find_cases
from nnunet_ssl.demo.phantoms import LABELS, write_phantoms
from nnunet_ssl.images import read_image, read_labels
from nnunet_ssl.parallel import available_cores
from nnunet_ssl.pictures import overlay, sheet

PICTURES, LABELED, HELD_OUT = 262, 2, 60
DATASET, PLANS = ("-d", 1, "-c", "2d"), "narrowPlans"
SETTINGS = ("labeled_batch=4", "unlabeled_batch=4", "supervised_steps=100")
EPOCHS = 5
LOG = "demo.log"
SHOWN = 6


def run(*words: object, log: Path | None = None) -> None:
    """Show a command and run it. With `log`, its output goes there."""
    command = list(map(str, words))
    print(f"\n$ {shlex.join(command)}", flush=True)
    if log is None:
        run_command(command)
        return
    with open(log, "a", encoding="utf-8") as file, redirect_stdout(file), redirect_stderr(file):
        run_command(command)


def prepare(folder: Path) -> None:
    """Make data set 1, planned and preprocessed, with a configuration that is cheap to train."""
    log, pictures = folder / LOG, folder / "pictures"
    write_phantoms(pictures, PICTURES, seed=1)
    sources = ["--images", pictures / "images", "--labels", pictures / "masks"]
    names = [f"{value}={name}" for value, name in LABELS.items()]
    split = ["--labeled", LABELED, "--val", HELD_OUT]
    run(
        "nnUNetSSL_convert",
        "folder",
        "-d",
        1,
        "--name",
        "Cells",
        *sources,
        "--label",
        *names,
        *split,
        "--overwrite",
        log=log,
    )
    narrow = ["-base_width", 8, "-overwrite_plans_name", PLANS]
    run("nnUNetSSL_plan_and_preprocess", *DATASET, *narrow, "-np", 1, "-npfp", 1, log=log)
    run("nnUNetSSL_configure", *DATASET, "-p", PLANS, *SETTINGS, log=log)


def compare(folder: Path, steps: int, seeds: int, device: str) -> None:
    """Train the method and its control for the same number of steps, and score both on the held-out pictures."""
    epochs = min(EPOCHS, steps)
    budget = ["--epochs", epochs, "--steps_per_epoch", steps // epochs, "--seeds", *range(1, seeds + 1)]
    where = ["-device", device, "--parallel", min(available_cores(), 2 * seeds), "-o", folder / "report"]
    run("nnUNetSSL_benchmark", *DATASET, "-p", PLANS, "-tr", "nnUNetTrainerSSL", "--no_plain", *budget, *where)


def draw_predictions(folder: Path) -> Path:
    """The first held-out pictures, with the true masks and those of the latest runs of seed 1."""
    (raw,) = (folder / "raw").glob("Dataset*")
    masks = {"truth": raw / "labelsVal"}
    for name, trainer in {"control": "nnUNetTrainerSupervised", "SSL": "nnUNetTrainerSSL"}.items():
        runs = folder.glob(f"results/*/{trainer}__*_seed1_*/benchmark/*/predictions")
        masks[name] = max(runs, key=lambda predictions: predictions.stat().st_mtime)
    images = {case: read_image(files[0]).voxels[:, 0] for case, files in find_cases(raw / "imagesVal", ".png").items()}
    shown = list(images)[:SHOWN]
    tiles = [(case, overlay(images[case])) for case in shown]
    for name, masks_folder in masks.items():
        tiles += [(name, overlay(images[case], read_labels(masks_folder / f"{case}.png").array)) for case in shown]
    sheet(tiles, SHOWN).save(folder / "predictions.png")
    return folder / "predictions.png"
