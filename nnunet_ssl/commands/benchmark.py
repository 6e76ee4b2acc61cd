"""nnUNetSSL_benchmark: did the unlabelled data help?"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from nnunet_ssl.benchmark.study import SCORED_ON, Run, Study
from nnunet_ssl.commands.entry import Arguments, command
from nnunet_ssl.commands.flags import add_device_flag, at_least
from nnunet_ssl.errors import InputError
lazy from nnunet_ssl.benchmark import local, slurm
lazy from nnunet_ssl.benchmark.cases import Cases
lazy from nnunet_ssl.benchmark.design import Design
lazy from nnunet_ssl.benchmark.job import Job
lazy from nnunet_ssl.benchmark.report import write_report
lazy from nnunet_ssl.benchmark.results import Results
lazy from nnunet_ssl.benchmark.verdicts import verdicts
lazy from nnunet_ssl.inference.model import choose_device


def parse(arguments: Arguments) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description="Train and score plain nnU-Net, the supervised control and methods alike, and write a report. "
        "Run it again to go on: finished runs are kept."
    )
    parser.add_argument("-d", required=True, metavar="ID", help="data set number or name")
    parser.add_argument("-c", required=True, metavar="CONFIG", help="configuration, such as 2d or 3d_fullres")
    parser.add_argument("-p", default="nnUNetPlans", metavar="PLANS", help="plans of the control and the methods")
    parser.add_argument(
        "-tr", nargs="+", action="extend", metavar="TRAINER[:CONFIG]", help="methods (default: nnUNetTrainerRAHP)"
    )
    parser.add_argument(
        "--on", choices=SCORED_ON, help="what to score (default: val if there is imagesVal, else cross-validation)"
    )
    parser.add_argument("-f", nargs="+", metavar="FOLD", help="folds (default: every one for cv, else fold all)")
    parser.add_argument(
        "--seeds", nargs="+", type=at_least(0, 2**32 - 1), default=[1, 2, 3], metavar="SEED", help="default: 1 2 3"
    )
    parser.add_argument("-o", type=Path, metavar="FOLDER", help="for the report (default: in nnUNet_results)")
    parser.add_argument("--dry_run", action="store_true", help="list the runs and stop")
    parser.add_argument("--report_only", action="store_true", help="train nothing; report on what has finished")

    group = parser.add_argument_group("budget of every run (default: the configuration's settings)")
    group.add_argument("--epochs", metavar="N")
    group.add_argument("--steps_per_epoch", metavar="N")
    group.add_argument("--minutes", metavar="M", help="equal time instead of equal steps")

    group = parser.add_argument_group("plain nnU-Net")
    group.add_argument("--plain_plans", default="nnUNetPlans", metavar="PLANS", help="default: %(default)s")
    group.add_argument("--plain_config", metavar="CONFIG", help="default: the one that CONFIG is made from")
    group.add_argument("--no_plain", action="store_true", help="leave it out, and judge against the control")

    group = parser.add_argument_group("where to run")
    add_device_flag(group)
    group.add_argument("--parallel", type=at_least(1), metavar="N", help="local runs at once (default: one per GPU)")
    group.add_argument(
        "--slurm", nargs="*", metavar="OPTION=VALUE", help="a Slurm job per run, with sbatch's options: partition=gpu"
    )
    group.add_argument("--no_wait", action="store_true", help="submit to Slurm and return")
    options = parser.parse_args(arguments)
    if options.no_wait and options.slurm is None:
        parser.error("--no_wait goes with --slurm")
    return options


@command
def main(arguments: Arguments) -> None:
    options = parse(arguments)
    if options.slurm is not None:
        slurm.require_slurm()

    cases = Cases(options.d, options.on, options.f)

    length = {key: getattr(options, key) for key in ("epochs", "steps_per_epoch", "minutes")}
    design = Design(cases, options.p, options.c, length)
    arms = [] if options.no_plain else [design.plain_arm(options.plain_plans, options.plain_config)]
    study = design.study(arms + design.own_arms(options.tr or ["nnUNetTrainerRAHP"]), options.seeds)
    pending = [run for run in study.runs if run.state != "finished"]
    print(
        f"{len(study.runs)} runs of {study.budget}: {', '.join(arm.name for arm in study.arms)}; "
        f"seeds {' '.join(map(str, options.seeds))}; folds {' '.join(cases.by_fold)}; "
        f"scored on {SCORED_ON[study.scored_on][1]}.\n"
        f"{len(study.runs) - len(pending)} finished earlier, {len(pending)} to do.",
        flush=True,
    )
    if options.dry_run:
        for run in study.runs:
            print(f"{run.state:<10}  {run}")
        return
    if pending and not options.report_only:
        design.configure(pending)
        try:
            _execute(study, pending, options)
        except KeyboardInterrupt:
            still = " The jobs stay in Slurm's queue." * (options.slurm is not None)
            print(f"Interrupted.{still} Run the same command to go on.", file=sys.stderr)
            sys.exit(130)
        if options.no_wait:
            return
    default_folder = study.runs[0].fold_folder.parents[1] / f"benchmark_{options.p}_{options.c}_{study.scored_on}"
    _report(study, options.o or default_folder)
    if not options.report_only and (troubled := sum(run.state != "finished" for run in study.runs)):
        raise InputError(f"{troubled} of {len(study.runs)} runs have no result. The same command tries them again.")


def _execute(study: Study, pending: Sequence[Run], options: argparse.Namespace) -> None:
    ended: list[Run] = []

    def on_end(run: Run) -> None:
        ended.append(run)
        trouble = "" if run.state == "finished" else f" {run.cause}\n  Its log: {run.log_file}"
        print(f"[{len(ended)}/{len(pending)}] {run}: {run.state}.{trouble}", flush=True)

    # A login node has no GPU to go by.
    device = choose_device(options.device).type if options.slurm is None else options.device or "cuda"
    jobs = [Job.of(study, run, device) for run in pending]
    if options.slurm is None:
        slots = local.slots(local.visible_gpus() if device == "cuda" else [], options.parallel)
        print(f"Running {len(slots)} at a time on {device}. The first log: {pending[0].log_file}", flush=True)
        local.run_locally(jobs, slots, on_end)
        return
    submitted = slurm.submit(jobs, dict(pair.partition("=")[::2] for pair in options.slurm), gpu=device == "cuda")
    print(f"In Slurm's queue: {' '.join(submitted)}. Run the same command later for the report.", flush=True)
    if not options.no_wait:
        slurm.wait(submitted, on_end)


def _report(study: Study, folder: Path) -> None:
    results = Results(study)
    page = write_report(results, folder)
    print()
    for arm in results.counted:
        print(f"Dice of {arm.name}: {100 * results.by_seed(arm).mean():.1f}")
    for verdict in (verdict for group in verdicts(results) for verdict in group):
        print(f"{verdict.headline}. {verdict.evidence}")
    print(f"Report: {page}")
