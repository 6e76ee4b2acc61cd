"""nnUNetSSL_predict: masks for new images, from any nnU-Net model."""

import argparse
from pathlib import Path

from nnunet_ssl.commands.entry import Arguments, command
from nnunet_ssl.commands.flags import add_prediction_flags, at_least, chosen_model
from nnunet_ssl.errors import InputError
lazy from nnunet_ssl.files import write_json
lazy from nnunet_ssl.inference.pipeline import Pipeline


@command
def main(arguments: Arguments) -> None:
    parser = argparse.ArgumentParser(description="Predict masks with the names, size and geometry of the images.")
    parser.add_argument("-i", type=Path, required=True, metavar="IMAGES", help="a folder or a file, in any format")
    parser.add_argument("-o", type=Path, required=True, metavar="FOLDER", help="where the masks go")
    add_prediction_flags(parser)
    parser.add_argument("--save_probabilities", action="store_true", help="also write what nnUNetv2_ensemble needs")
    parser.add_argument("--continue_prediction", action="store_true", help="skip the cases that have a mask")
    parser.add_argument("-num_parts", type=at_least(1), default=1, metavar="N", help="split the cases into N parts")
    parser.add_argument("-part_id", type=at_least(0), default=0, metavar="I", help="and predict part I, from 0")
    parser.add_argument("--verbose", action="store_true", help="name each mask as it is written")
    parser.add_argument("--not_on_device", action="store_true", help="no effect: what does not fit leaves the GPU")
    options = parser.parse_args(arguments)
    if options.part_id >= options.num_parts:
        raise InputError(f"-part_id counts from 0, so it must be below -num_parts, which is {options.num_parts}.")
    if not options.i.exists():
        raise InputError(f"{options.i} does not exist.")
    folder = chosen_model(options)

    pipeline = Pipeline.from_flags(folder, options, options.o, probabilities=options.save_probabilities)
    sources = pipeline.find(options.i)[options.part_id :: options.num_parts]
    wanted = [source for source in sources if not (options.continue_prediction and pipeline.is_done(source))]
    print(
        f"Predicting {len(wanted)} of {len(sources)} cases with fold {', '.join(folder.checkpoints)} of {folder.path}"
    )
    options.o.mkdir(parents=True, exist_ok=True)
    # nnU-Net's ensembling and postprocessing look for these.
    write_json(options.o / "dataset.json", pipeline.model.dataset_json)
    write_json(options.o / "plans.json", pipeline.model.plans.plans)
    for _, mask in pipeline.run(wanted, lambda _, image: pipeline.model.logits(image)):
        if options.verbose:
            print(mask)
    pipeline.raise_faults()
    print(f"The masks are in {options.o}")
