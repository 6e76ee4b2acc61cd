"""nnUNetSSL_evaluate: score predictions against references."""

import argparse
from pathlib import Path

from nnunet_ssl.commands.entry import Arguments, command
from nnunet_ssl.commands.flags import at_least
lazy from nnunet_ssl.evaluation.folders import Scorer, pair_files
lazy from nnunet_ssl.evaluation.structures import Structures
lazy from nnunet_ssl.evaluation.surface import DEFAULT_TOLERANCE
lazy from nnunet_ssl.evaluation.table import summary, write_scores


@command
def main(arguments: Arguments) -> None:
    parser = argparse.ArgumentParser(description="Score every reference mask against the prediction of the same name.")
    parser.add_argument("references", type=Path, metavar="REFERENCE_DIR")
    parser.add_argument("predictions", type=Path, metavar="PREDICTION_DIR")
    parser.add_argument("-o", type=Path, metavar="FILE.csv", help="write one row per case and label")
    parser.add_argument(
        "-djfile",
        "--dataset_json",
        type=Path,
        metavar="FILE",
        help="names, regions and the ignore label (default: dataset.json above REFERENCE_DIR or in PREDICTION_DIR)",
    )
    parser.add_argument("--voxels", action="store_true", help="distances in voxels, as many papers report them")
    parser.add_argument("--tolerance", type=at_least(0.0), help="of surface Dice, in the distances' unit (default: 2)")
    parser.add_argument("--cases", nargs="+", action="extend", default=[], metavar="CASE", help="score only these")
    parser.add_argument("-np", type=at_least(1), metavar="N", help="cases scored at once (default: the cores, up to 8)")
    options = parser.parse_args(arguments)

    pairs = pair_files(options.references, options.predictions, options.cases)
    nearby = (folder / "dataset.json" for folder in (options.references.absolute().parent, options.predictions))
    dataset_json = options.dataset_json or next(filter(Path.is_file, nearby), None)
    tolerance = DEFAULT_TOLERANCE if options.tolerance is None else options.tolerance
    structures = Structures.read(dataset_json) if dataset_json else None
    scores = Scorer(structures, options.voxels, tolerance).score(pairs, options.np)
    if options.o:
        write_scores(options.o, scores)

    unit = scores[0].unit
    print(f"{len(pairs)} cases" + (f", with the labels of {dataset_json}" if dataset_json else ""))
    print(summary(scores))
    print(f"Surface Dice has a tolerance of {tolerance:g} {unit}.")
    if unit == "voxels" and not options.voxels:
        print("These files have no spacing, so distances are in voxels.")
    if any(score.status != "found" for score in scores):
        print("Missed and invented structures score Dice 0, and the image's diagonal as their distances.")
        print("Structures that are absent from both masks have no Dice and no distances.")
