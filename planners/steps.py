"""Fingerprint, plans and preprocessing for one data set, as nnUNetSSL_plan_and_preprocess runs them."""

import io
import shlex
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, redirect_stdout
from pathlib import Path

import nnunetv2
from nnunetv2.experiment_planning.plan_and_preprocess_api import extract_fingerprints
from nnunetv2.utilities.find_class_by_name import recursive_find_python_class
from nnunetv2.utilities.plans_handling.plans_handler import PlansManager

from nnunet_ssl.data import fold_cases
from nnunet_ssl.data.case_table import CaseTable
from nnunet_ssl.data.folds import SPLITS_FILE
from nnunet_ssl.data.layout import UNLABELED_FOLDER, root_folder
from nnunet_ssl.data.unlabeled import UnlabeledCache
from nnunet_ssl.errors import InputError
from nnunet_ssl.files import read_json
from nnunet_ssl.parallel import available_cores

from .default import SSLPlanner, SSLResEncPlanner
from .fingerprint import stock_fingerprint_is_current
from .labeled import preprocess_labeled
from .network_choice import NetworkChoice
from .papers import RAHPPlanner, SelfTrainingPlanner, UDSMTPlanner
from .plans_file import require_own_name

PLANNERS: dict[str, type[SSLPlanner]] = {
    planner.__name__: planner
    for planner in (SSLPlanner, SSLResEncPlanner, RAHPPlanner, UDSMTPlanner, SelfTrainingPlanner)
}
STOCK_PROCESSES = {"2d": 8, "3d_fullres": 4, "3d_lowres": 8}


def plan_and_preprocess(raw: Path, options: Namespace) -> list[str]:
    """Returns the training commands."""
    planner = _plan(raw, options)
    plans = PlansManager(planner.plans)
    _describe(planner, plans)
    available = plans.available_configurations
    wanted = options.c or [name for name in STOCK_PROCESSES if name in available]
    if absent := [name for name in wanted if name not in available]:
        message = f"{plans.plans_name} has no {' or '.join(absent)} for {raw.name}, only {', '.join(available)}."
        if absent == wanted:
            raise InputError(message)
        print(message)
    counts = options.np or [min(STOCK_PROCESSES.get(name, 4), available_cores()) for name in wanted]
    processes = {name: counts[index % len(counts)] for index, name in enumerate(wanted) if name in available}

    table = fold_cases.case_table(raw, planner.preprocessed)
    if not options.no_pp:
        # The cascade's second stage shares the data of 3d_fullres.
        for name in {plans.get_configuration(name).data_identifier: name for name in processes}.values():
            print(f"Preprocessing the labelled cases for {name}.")
            with _running_nnunet(raw, options.verbose):
                cases, folder = planner.dataset, planner.preprocessed
                preprocess_labeled(cases, folder, plans, name, processes[name], verbose=options.verbose)
            UnlabeledCache(plans, plans.get_configuration(name), planner.dataset_json).update()
    return [_training_command(planner, name, table) for name in processes]


def _plan(raw: Path, options: Namespace) -> SSLPlanner:
    kind, preprocessed = PLANNERS[options.pl], root_folder("nnUNet_preprocessed") / raw.name
    network = NetworkChoice(
        options.network or kind.default_network,
        options.attention,
        options.base_width,
        options.encoder,
        options.encoder_weights,
    )
    plans_name = options.overwrite_plans_name or kind.plans_name_for(network)
    require_own_name(preprocessed, plans_name)
    _require_stock_class("experiment_planning", options.fpe)
    _require_stock_class("preprocessing", options.preprocessor_name)
    _require_same_folds(raw, preprocessed)
    read_json(raw / "dataset.json")  # for its message, where nnU-Net has a traceback
    with _running_nnunet(raw, options.verbose or options.verify_dataset_integrity):  # which prints its findings
        anew = not stock_fingerprint_is_current(raw, preprocessed) or options.clean
        extract_fingerprints(
            [_number(raw)],
            options.fpe,
            options.npfp,
            options.verify_dataset_integrity,
            anew,
            options.verbose,
            not options.no_pbar,
        )
    with _quiet(options.verbose):
        planner = kind(
            raw.name,
            memory_gb=options.gpu_memory_target,
            preprocessor_name=options.preprocessor_name,
            plans_name=plans_name,
            spacing=options.overwrite_target_spacing,
            network=network,
            trainer=options.tr,
            workers=options.npfp,
            clean=options.clean,
        )
        planner.plan_experiment()
    return planner


def _require_stock_class(package: str, name: str) -> None:
    if not recursive_find_python_class(str(Path(nnunetv2.__path__[0], package)), name, f"nnunetv2.{package}"):
        raise InputError(f"nnU-Net has no class {name!r} in nnunetv2.{package}.")


def _require_same_folds(raw: Path, preprocessed: Path) -> None:
    """nnU-Net's planner stops here with a bare assertion."""
    files = raw / SPLITS_FILE, preprocessed / SPLITS_FILE
    if all(file.exists() for file in files):
        given, used = ([(set(fold["train"]), set(fold["val"])) for fold in read_json(file)] for file in files)
        if given != used[: len(given)]:
            raise InputError(
                f"{files[0]} and {files[1]} hold different folds. Trained models have used the second: delete the one "
                f"you do not want, or run nnUNetSSL_check -d {_number(raw)} --update-folds."
            )


def _describe(planner: SSLPlanner, plans: PlansManager) -> None:
    print(
        f"{planner.dataset_name}: planned from {len(planner.dataset)} labelled and {len(planner.unlabeled)} "
        f"unlabelled cases, in {planner.preprocessed / plans.plans_name}.json"
    )
    for name in (name for name in STOCK_PROCESSES if name in plans.available_configurations):
        plan = plans.get_configuration(name)
        unlabeled = plan.configuration["ssl"].get("unlabeled_batch", plan.batch_size)
        print(
            f"  {name}: spacing {_times(plan.spacing)}, patch {_times(plan.patch_size)}, "
            f"batch {plan.batch_size} + {unlabeled}, {plan.network_arch_class_name.rpartition('.')[2]}"
        )
    for folder in planner.outdated:
        print(f"Removed {folder}, which was preprocessed for the earlier plans.")
    if not planner.unlabeled:
        print(f"Unlabelled images belong in {Path(planner.raw_dataset_folder, UNLABELED_FOLDER)}; there are none yet.")


def _training_command(planner: SSLPlanner, configuration: str, table: CaseTable) -> str:
    fold = "0" if len(set(map(table.patient, planner.dataset))) > 1 else "all"
    dataset = str(_number(Path(planner.dataset_name)))
    model = ["-tr", planner.trainer, "-p", planner.plans_identifier]
    return shlex.join(["nnUNetv2_train", dataset, configuration, fold, *model])


@contextmanager
def _running_nnunet(raw: Path, verbose: bool) -> Iterator[None]:
    try:
        with _quiet(verbose):
            yield
    except InputError:
        raise
    except Exception as error:  # its checks are assertions, and its readers raise whatever their libraries do
        raise InputError(
            f"nnU-Net stopped on {raw} ({type(error).__name__}: {str(error).strip()}). "
            f"nnUNetSSL_check -d {_number(raw)} lists the faults of a data set."
        ) from error


def _quiet(verbose: bool) -> AbstractContextManager[object]:
    """nnU-Net prints whole configurations, also those that it then drops."""
    return nullcontext() if verbose else redirect_stdout(io.StringIO())


def _number(dataset: Path) -> int:
    return int(dataset.name.removeprefix("Dataset").partition("_")[0])


def _times(values: Sequence[float]) -> str:
    return " x ".join(f"{value:.4g}" for value in values)
