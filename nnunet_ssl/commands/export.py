"""nnUNetSSL_export: pack a model for someone who has only nnU-Net."""

import argparse
import shlex
from pathlib import Path

from nnunet_ssl.commands.entry import Arguments, command
from nnunet_ssl.commands.flags import add_model_flags, chosen_model
lazy from nnunet_ssl.inference.export import export_model


@command
def main(arguments: Arguments) -> None:
    parser = argparse.ArgumentParser(description="Pack a model, without its training state, for stock nnU-Net.")
    parser.add_argument("-o", type=Path, required=True, metavar="FILE.zip")
    add_model_flags(parser)
    options = parser.parse_args(arguments)
    folder = chosen_model(options)

    provenance = export_model(folder, options.o)
    print(f"Wrote {options.o} ({options.o.stat().st_size / 2**20:.1f} MB). To use it:")
    print(f"  nnUNetv2_install_pretrained_model_from_zip {shlex.quote(options.o.name)}")
    print(f"  {provenance['predict_with']}")
    print(f"It needs {' and '.join(['nnU-Net', *provenance['needs_besides_nnunet']])}.")
    for remark in provenance["remarks"]:
        print(remark)
