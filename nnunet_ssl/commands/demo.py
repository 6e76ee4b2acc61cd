"""nnUNetSSL_demo: the whole workflow on synthetic pictures, with no download, variable or GPU."""

import argparse
import os
import shlex
from pathlib import Path

from nnunet_ssl.commands.entry import Arguments, command
from nnunet_ssl.commands.flags import at_least
from nnunet_ssl.errors import InputError
lazy from nnunet_ssl.demo import steps


@command
def main(arguments: Arguments) -> None:
    parser = argparse.ArgumentParser(description="Compare nnUNetTrainerSSL with its control on synthetic pictures.")
    parser.add_argument("-o", type=Path, default="nnunet-ssl-demo", metavar="FOLDER", help="default: %(default)s")
    parser.add_argument("--steps", type=at_least(1), default=800, metavar="N", help="per run (default: %(default)s)")
    parser.add_argument("--seeds", type=at_least(1), default=3, metavar="N", help="runs of each (default: %(default)s)")
    parser.add_argument("-device", choices=["cuda", "cpu", "mps"], default="cpu", help="default: %(default)s")
    options = parser.parse_args(arguments)
    folder = options.o.absolute()

    if folder.exists() and any(folder.iterdir()) and not (folder / steps.LOG).exists():
        raise InputError(f"{folder} holds other files. Name a new folder with -o.")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / steps.LOG).touch()
    print(
        f"SSL learns from {steps.LABELED} labelled and {steps.PICTURES - steps.LABELED - steps.HELD_OUT} unlabelled "
        f"synthetic pictures, its control from the labelled ones alone. {steps.HELD_OUT} others are held out.\n"
    )
    for name in ("raw", "preprocessed", "results"):
        (folder / name).mkdir(exist_ok=True)
        os.environ[f"nnUNet_{name}"] = str(folder / name)
        print(f"$ export nnUNet_{name}={shlex.quote(str(folder / name))}")
    steps.prepare(folder)
    steps.compare(folder, options.steps, options.seeds, options.device)
    print(f"\nPicture: {steps.draw_predictions(folder)}")
    print(f"Open the report in a browser: {(folder / 'report' / 'report.html').as_uri()}")
