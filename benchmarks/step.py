"""Time nnUNetv2_train with our trainers beside stock nnU-Net, in one run: start-up, a step with its loading, a
checkpoint, validation and pseudo-labelling.

    python benchmarks/step.py -d 3 -c 2d -device cpu -tr nnUNetTrainerSupervised nnUNetTrainerRAHP

All trainers get the same plans, hence the same network, patch and batch. Settings and results go to a scratch folder.
"""

import argparse
import json
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

from measure import header, nnunet_folders, ratio, row, run

from nnunet_ssl.data.layout import dataset_folder
from nnunet_ssl.settings.training import DEFAULT_EPOCHS, TrainingSettings

STOCK, CONTROL, RAHP = "nnUNetTrainerPlain", "nnUNetTrainerSupervised", "nnUNetTrainerRAHP"
SELF_TRAINING = "nnUNetTrainerCRFSelfTraining"
STOCK_EPOCHS = 1000


def borrow_dataset(dataset, scratch):
    """The environment in which a preprocessed data set has settings and results of its own."""
    source = dataset_folder("nnUNet_preprocessed", dataset)
    (borrowed := scratch / "preprocessed" / source.name).mkdir(parents=True)
    for entry in source.iterdir():
        if entry.is_dir():
            (borrowed / entry.name).symlink_to(entry.resolve())
        else:
            shutil.copy(entry, borrowed)
    return {name: folder for name, folder in nnunet_folders(scratch).items() if name != "nnUNet_raw"}


def train(trainer, options, *, literal=False):
    # Self-training's first half is supervised.
    length = (options.warm_up + options.steps) * (2 if trainer == SELF_TRAINING else 1)
    settings = ["epochs=1", f"steps_per_epoch={length}", "minutes=auto", "seed=0", "supervised_steps=0"]
    settings += ["self_training.rounds=1", "self_training.crf=off"]  # crf.py times the CRF
    settings += ["compile=false", "cuda_graph=false", "memory_gb=1000"] * literal
    wishes = {
        "steps": options.steps,
        "literal": literal,
        "validation": options.validation and trainer in (STOCK, CONTROL),
    }
    with tempfile.TemporaryDirectory() as scratch:
        environment, result = borrow_dataset(options.d, Path(scratch)), Path(scratch, "figures.json")
        environment["nnUNet_compile"] = os.environ.get("nnUNet_compile", "1")  # as in a run of full length
        run(
            "nnUNetSSL_configure", "-d", options.d, "-c", options.c, "-p", options.p, *settings, environment=environment
        )
        script = [sys.executable, Path(__file__).with_name("instrumented.py"), result, json.dumps(wishes)]
        arguments = [options.d, options.c, "all", "-tr", trainer, "-p", options.p, "-device", options.device]
        cost = run(*script, *arguments, environment=environment)
        (log,) = Path(scratch).glob("results/*/*/fold_all/training_log_*")
        budgets = re.findall(r"A step needs about \S+ of (\S+) GB", log.read_text("utf-8"))
        return json.loads(result.read_text()) | {"peak_gb": cost.peak_gb, "budget_gb": budgets[-1] if budgets else None}


def print_steps(runs):
    stock = runs[STOCK]
    titles = ["Trainer", "Step, ms", "Stock's / this", "Waiting for data", "To first step, s", "Checkpoint, s"]
    header(*titles, "Peak GB", "Default run, h", *["GPU GB, of memory_gb"] * ("gpu_gb" in stock))
    for name, figures in runs.items():
        steps = (STOCK_EPOCHS if name == STOCK else DEFAULT_EPOCHS) * TrainingSettings.steps_per_epoch
        budget = f" of {figures['budget_gb']}" if figures["budget_gb"] else ""
        row(
            "Stock nnU-Net" if name == STOCK else name.removeprefix("nnUNetTrainer"),
            f"{1000 * figures['step']:,.0f}",
            f"{stock['step'] / figures['step']:.2f}",
            "" if name == STOCK else f"{figures['waiting'] / figures['step']:.1%}",
            f"{figures['first_step']:.1f}",
            f"{figures['save_checkpoint']:.2f}",
            f"{figures['peak_gb']:.2f}",
            f"{steps * figures['step'] / 3600:.2f}",
            *[f"{figures['gpu_gb']:.2f}{budget}"] if "gpu_gb" in figures else [],
        )


def print_prediction(runs, *, validation):
    header("Part", "Ours, s", "nnU-Net, s", "Ratio", "Equal voxels")
    if validation and CONTROL in runs:
        ours, theirs = (runs[name]["perform_actual_validation"] for name in (CONTROL, STOCK))
        row("Validation", f"{ours:.2f}", f"{theirs:.2f}", ratio(theirs, ours), "")
    if figures := runs.get(SELF_TRAINING):
        ours, theirs = figures["_label_cases"], figures["nnunet_labeling"]
        row("Pseudo-labelling", f"{ours:.2f}", f"{theirs:.2f}", ratio(theirs, ours), f"{figures['equal_voxels']:.2%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("-d", required=True)
    parser.add_argument("-c", required=True)
    parser.add_argument("-p", default="nnUNetPlans")
    parser.add_argument("-tr", nargs="+", default=[CONTROL, RAHP])
    parser.add_argument("-device", default="cuda")
    parser.add_argument("--steps", type=int, default=50)
    parser.add_argument("--warm-up", type=int, default=10)
    parser.add_argument(
        "--literal", action="store_true", help="also RAHP as the tests write it: eager, a pass per view"
    )
    parser.add_argument("--validation", action="store_true", help="also time the validation after training")
    options = parser.parse_args()
    if min(options.steps, options.warm_up) < 1:
        parser.error("--steps and --warm-up must be at least 1")

    runs = {trainer: train(trainer, options) for trainer in (STOCK, *options.tr)}
    if options.literal:
        runs["RAHP, literal"] = train(RAHP, options, literal=True)
    print_steps(runs)
    if options.validation or SELF_TRAINING in runs:
        print_prediction(runs, validation=options.validation)


if __name__ == "__main__":
    main()
