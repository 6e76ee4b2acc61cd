"""nnUNetSSL_refine: a dense CRF on the saved probabilities of any nnU-Net model."""

import argparse
import dataclasses
from pathlib import Path

from nnunet_ssl.commands.entry import Arguments, command
from nnunet_ssl.commands.flags import add_device_flag
from nnunet_ssl.crf.settings import CRFSettings
from nnunet_ssl.errors import InputError
from nnunet_ssl.settings.fields import parse
lazy from nnunet_ssl.crf.folders import SavedProbabilities
lazy from nnunet_ssl.inference.model import choose_device


@command
def main(arguments: Arguments) -> None:
    parser = argparse.ArgumentParser(description="Refine saved probabilities with a dense CRF, and write new masks.")
    parser.add_argument("-i", type=Path, required=True, metavar="IMAGES", help="the images that were predicted")
    parser.add_argument("-probabilities", type=Path, required=True, metavar="FOLDER", help="their .npz or .b2nd files")
    parser.add_argument("-o", type=Path, required=True, metavar="FOLDER", help="where the refined masks go")
    add_device_flag(parser)
    parser.add_argument("--save_probabilities", action="store_true", help="also write the refined probabilities")
    group = parser.add_argument_group("CRF")
    for field in dataclasses.fields(CRFSettings):
        default = "" if field.default is None else f" Default: {field.default}."
        group.add_argument(f"-{field.name}", metavar="X", help=field.metadata["meaning"] + default)
    options = parser.parse_args(arguments)
    given = [(field, getattr(options, field.name)) for field in dataclasses.fields(CRFSettings)]
    settings = CRFSettings(**{f.name: parse(f"-{f.name}", value, f) for f, value in given if value is not None})
    for folder in options.i, options.probabilities:
        if not folder.exists():
            raise InputError(f"{folder} does not exist.")
        if options.o.resolve().is_relative_to(folder.resolve()):
            raise InputError(f"The refined masks would mix with the files in {folder}. Choose a folder outside it.")

    device = choose_device(options.device)
    saved = SavedProbabilities(options.probabilities)
    sources = saved.sources(options.i)
    options.o.mkdir(parents=True, exist_ok=True)
    saved.copy_descriptions(options.o)
    faults = []
    for source in sources:
        try:
            changed, foreground = saved.refine(
                source, options.o, settings, device, save_probabilities=options.save_probabilities
            )
            print(f"{source.name}: {changed:,} voxels changed; {foreground:,} were foreground")
        except InputError as fault:
            faults.append(f"\n  {fault}")
    if faults:
        raise InputError(f"{len(faults)} of the cases got no mask; any others did.{''.join(faults)}")
    print(f"The masks are in {options.o}")
