"""nnUNetSSL_plan_and_preprocess: plans from labelled and unlabelled images, and both kinds preprocessed."""

import argparse
from pathlib import Path

from nnunet_ssl.commands.entry import Arguments, command
from nnunet_ssl.commands.flags import at_least
from nnunet_ssl.data.layout import dataset_folder
from nnunet_ssl.errors import InputError
from nnunet_ssl.parallel import available_cores

from .network_choice import ATTENTIONS, NETWORKS
lazy from .steps import plan_and_preprocess

PLANNER_NAMES = ("SSLPlanner", "SSLResEncPlanner", "RAHPPlanner", "UDSMTPlanner", "SelfTrainingPlanner")


@command
def main(arguments: Arguments) -> None:
    options = _parser().parse_args(arguments)
    if options.np and len(options.np) not in (1, len(options.c or range(3))):
        raise InputError("-np takes one number, or one for each configuration of -c.")
    if options.overwrite_target_spacing and len(options.overwrite_target_spacing) not in (2, 3):
        raise InputError("-overwrite_target_spacing takes three numbers, or two for the axes within a slice.")
    if options.encoder_weights not in (None, "pretrained", "none"):
        options.encoder_weights = str(Path(options.encoder_weights).resolve(strict=True))
    datasets = [dataset_folder("nnUNet_raw", dataset) for dataset in options.d]

    commands = [line for raw in datasets for line in plan_and_preprocess(raw, options)]
    print("Run this again without --no_pp, then train with:" if options.no_pp else "Train with:", *commands, sep="\n")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description="Plan from labelled and unlabelled images, and preprocess both.")
    add = parser.add_argument
    add("-d", nargs="+", required=True, metavar="ID", help="data set numbers or names")
    add("-c", nargs="+", metavar="CONFIG", help="to preprocess (default: 2d 3d_fullres 3d_lowres, where planned)")
    add("-pl", choices=PLANNER_NAMES, default="SSLPlanner", help="planner (default: %(default)s)")
    add("-tr", metavar="TRAINER", help="the trainer to size the patch for (default: the paper's, else SSL)")
    add("-gpu_memory_target", type=at_least(0.01, 1024), default=8.0, metavar="GB", help="default: 8")
    add("-overwrite_target_spacing", type=at_least(1e-9), nargs="+", metavar="MM", help="three values, or two in-plane")
    add("-overwrite_plans_name", metavar="PLANS", help="default: after the planner and the network")
    add("--no_pp", action="store_true", help="plan only")

    add = parser.add_argument_group("network").add_argument
    add("-network", choices=NETWORKS, help="default: the paper's, else planned")
    add("-attention", choices=ATTENTIONS, help="a block after each decoder stage (default: scse+ in scse_unet only)")
    add("-base_width", type=at_least(2, 256), metavar="N", help="channels of the finest stage")
    add("-encoder", metavar="NAME", help="for pvt: a timm model with features at strides 4 to 32 (default: pvt_v2_b2)")
    add("-encoder_weights", metavar="FILE", help="for pvt: a file, none, or pretrained (default; training downloads)")

    add = parser.add_argument_group("as in nnUNetv2_plan_and_preprocess").add_argument
    add("-np", type=at_least(1), nargs="+", metavar="N", help="threads for the labelled cases, per configuration")
    add("-npfp", type=at_least(1), default=min(8, available_cores()), metavar="N", help="processes for the fingerprint")
    add("-fpe", default="DatasetFingerprintExtractor", metavar="CLASS", help="extracts the labelled fingerprint")
    add("-preprocessor_name", default="DefaultPreprocessor", metavar="CLASS", help="one of nnU-Net's")
    add("--verify_dataset_integrity", action="store_true", help="run nnU-Net's checks on the labelled cases")
    add("--clean", action="store_true", help="read all images again, even those that have not changed")
    add("--verbose", action="store_true", help="show what nnU-Net prints")
    add("--no_pbar", action="store_true", help="no progress bars from nnU-Net")
    return parser
