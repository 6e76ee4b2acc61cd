"""nnUNetSSL_configure: show or change the settings of a configuration."""

import argparse

from nnunet_ssl.commands.entry import Arguments, command
from nnunet_ssl.data.layout import dataset_folder
from nnunet_ssl.errors import InputError
lazy from nnunet_ssl.settings.catalog import as_text, declared_settings
lazy from nnunet_ssl.settings.store import SettingsStore


@command
def main(arguments: Arguments) -> None:
    parser = argparse.ArgumentParser(description="Change settings. With no KEY=VALUE, show them all.")
    parser.add_argument("-d", required=True, metavar="ID", help="data set number or name")
    parser.add_argument("-c", required=True, metavar="CONFIG", help="configuration, such as 2d or 3d_fullres")
    parser.add_argument("-p", default="nnUNetPlans", metavar="PLANS", help="plans identifier (default: %(default)s)")
    parser.add_argument(
        "--name", metavar="NEW_CONFIG", help="leave CONFIG as it is and set a new one, with its own results folder"
    )
    parser.add_argument("--unset", action="append", default=[], metavar="KEY", help="forget your value for KEY")
    parser.add_argument("pairs", nargs="*", metavar="KEY=VALUE")
    options = parser.parse_intermixed_args(arguments)
    if malformed := [pair for pair in options.pairs if "=" not in pair]:
        raise InputError(f"Expected KEY=VALUE with no spaces, not {malformed[0]!r}.")
    plans_file = dataset_folder("nnUNet_preprocessed", options.d) / f"{options.p}.json"

    store = SettingsStore(plans_file)
    configuration = options.name or options.c
    if options.pairs or options.name or options.unset:
        changes = dict(pair.split("=", 1) for pair in options.pairs)
        store.update(options.c, changes, name=options.name, unset=options.unset)
        chosen = " ".join(f"{key}={as_text(value)}" for key, value in store.user_values(configuration).items())
        print(f"Your settings for {configuration}, in {store.file}: {chosen or 'none'}")
        return
    recipe, user = store.recipe(configuration), store.user_values(configuration)
    for key, declared in declared_settings().items():
        value = as_text((recipe | user).get(key, declared.default))
        layer = "yours" if key in user else "plans" if key in recipe else "default"
        print(f"{key:<32} {value:<13} {layer:<8} {declared.metadata['meaning']}")
