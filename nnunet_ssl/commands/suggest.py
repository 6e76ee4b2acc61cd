"""nnUNetSSL_suggest: which unlabelled cases to label next."""

import argparse
from pathlib import Path

from nnunet_ssl.commands.entry import Arguments, command
from nnunet_ssl.commands.flags import add_prediction_flags, at_least, chosen_model
from nnunet_ssl.data.case_table import CaseTable
from nnunet_ssl.data.layout import dataset_folder
from nnunet_ssl.errors import InputError
lazy from nnunet_ssl.inference.pipeline import Pipeline
lazy from nnunet_ssl.inference.suggestions import draft, unlabeled_sources, write_ranking


@command
def main(arguments: Arguments) -> None:
    parser = argparse.ArgumentParser(description="Rank unlabelled cases by the model's doubt, and draft their masks.")
    parser.add_argument("-o", type=Path, required=True, metavar="FOLDER", help="for ranking.csv and drafts/")
    parser.add_argument("-i", type=Path, metavar="IMAGES", help="images in any format (default: the unlabelled cases)")
    parser.add_argument("-n", type=at_least(0), default=10, metavar="N", help="cases to show (default: %(default)s)")
    add_prediction_flags(parser)
    options = parser.parse_args(arguments)
    folder, drafts, ranking = chosen_model(options), options.o / "drafts", options.o / "ranking.csv"
    if any(file.is_file() for file in drafts.rglob("*")):
        raise InputError(f"{drafts} holds masks, which may have been corrected since. Choose another output folder.")

    pipeline = Pipeline.from_flags(folder, options, drafts)
    if options.i:
        table, sources = CaseTable(), {source.name: source for source in pipeline.find(options.i)}
    else:
        raw = dataset_folder("nnUNet_raw", pipeline.model.plans.dataset_name)
        table = CaseTable.read(raw)
        sources = unlabeled_sources(raw, table, pipeline.conversion.file_ending)
    options.o.mkdir(parents=True, exist_ok=True)
    rows = write_ranking(ranking, pipeline, sources, draft(pipeline, list(sources.values())), table)
    print("rank  doubt  case")
    for rank, case, _, score, *_ in rows[: options.n]:
        print(f"{rank:4}  {score:.3f}  {case}")
    print(f"All {len(rows)} cases: {ranking}")
    print(f"Model-labelled drafts: {drafts}")
    print("Correct the first few, save them in a folder of their own, and give that to nnUNetSSL_add_labels.")
    pipeline.raise_faults()
