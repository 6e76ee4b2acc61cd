"""Flags that several commands share."""

import argparse
import math
from collections.abc import Callable
from pathlib import Path

from nnunet_ssl.data.layout import FINAL_CHECKPOINT
from nnunet_ssl.errors import InputError
from nnunet_ssl.inference.model_folder import ModelFolder, find_model


def at_least[Number: (int, float)](lowest: Number, at_most: float = math.inf) -> Callable[[str], Number]:
    """An argparse type for a number of the same kind as `lowest`."""

    def number(text: str) -> Number:
        value = type(lowest)(text)
        if not (lowest <= value <= at_most and math.isfinite(value)):
            limits = f"at least {lowest}" if at_most == math.inf else f"from {lowest} to {at_most}"
            raise argparse.ArgumentTypeError(f"must be {limits}, not {text}")
        return value

    return number


def add_model_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("model")
    group.add_argument("-d", metavar="ID", help="data set number or name")
    group.add_argument("-c", metavar="CONFIG", help="configuration, such as 2d or 3d_fullres")
    group.add_argument("-tr", default="nnUNetTrainer", metavar="TRAINER", help="trainer (default: %(default)s)")
    group.add_argument("-p", default="nnUNetPlans", metavar="PLANS", help="plans identifier (default: %(default)s)")
    group.add_argument("-m", type=Path, metavar="FOLDER", help="the model's folder, instead of the four above")
    group.add_argument("-f", nargs="+", metavar="FOLD", help="folds (default: the numbered ones there are, else all)")
    group.add_argument("-chk", default=FINAL_CHECKPOINT, metavar="FILE", help="checkpoint (default: %(default)s)")


def chosen_model(options: argparse.Namespace) -> ModelFolder:
    if not options.m and not (options.d and options.c):
        raise InputError("Name the model with -d and -c, or give its folder with -m.")
    folder = options.m or find_model(options.d, options.tr, options.p, options.c)
    return ModelFolder.open(folder, options.f, options.chk)


def add_device_flag(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("-device", choices=["cuda", "cpu", "mps"], help="default: cuda if there is a GPU, else cpu")


def add_prediction_flags(parser: argparse.ArgumentParser) -> None:
    add_model_flags(parser)
    add_device_flag(parser)
    parser.add_argument("-step_size", type=at_least(0.05, 1), default=0.5, help="between tiles (default: %(default)s)")
    parser.add_argument("--disable_tta", action="store_true", help="no mirroring: faster, and a little less accurate")
    parser.add_argument("-npp", type=at_least(0), default=2, metavar="N", help="threads that preprocess (default: 2)")
    parser.add_argument("-nps", type=at_least(0), default=2, metavar="N", help="threads that write masks (default: 2)")
    parser.add_argument("-prev_stage_predictions", type=Path, metavar="FOLDER", help="for a cascade's second stage")
    parser.add_argument("--disable_progress_bar", action="store_true")
    parser.add_argument(
        "--source_values", action="store_true", help="write the values of the original masks, such as 255 for 1"
    )
