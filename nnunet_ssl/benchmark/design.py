"""From the user's choices to the runs of a benchmark.

Each seed of each arm trains under a configuration of its own, named after a digest of its plans, settings and data.
So a finished run is reused exactly when nothing that it depends on has changed.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from nnunetv2.utilities.plans_handling.plans_handler import PlansManager

from nnunet_ssl.benchmark.cases import Cases, digest
from nnunet_ssl.benchmark.study import CONTROL_NAME, CONTROL_TRAINER, PLAIN_TRAINER, Arm, Run, Study
from nnunet_ssl.data.layout import UNLABELED_FOLDER, root_folder
from nnunet_ssl.errors import InputError
from nnunet_ssl.inference.model import trainer_class
from nnunet_ssl.inference.model_folder import model_name
from nnunet_ssl.methods.base import Method
from nnunet_ssl.settings.catalog import build, declared_settings, validated
from nnunet_ssl.settings.store import SettingsStore, lineage
from nnunet_ssl.settings.training import DEFAULT_EPOCHS, TrainingSettings

WITHOUT_EFFECT = ("checkpoint_seconds", "compile", "cuda_graph")  # on what a run learns
STOCK_CONFIGURATIONS = ("2d", "3d_fullres", "3d_lowres")


@dataclass(frozen=True)
class Budget:
    epochs: int | None
    steps_per_epoch: int
    minutes: float | None

    @classmethod
    def of(cls, configured: Mapping[str, Any], given: Mapping[str, Any]) -> Budget:
        """A length that is `given`, in epochs or in minutes, replaces the configured one."""
        given = validated({key: value for key, value in given.items() if value is not None})
        no_length = {"epochs": None, "minutes": None} if given.keys() & {"epochs", "minutes"} else {}
        settings = build(TrainingSettings, {**configured, **no_length, **given})
        epochs = settings.epochs or (None if settings.minutes else DEFAULT_EPOCHS)
        return cls(epochs, settings.steps_per_epoch, settings.minutes)

    def __str__(self) -> str:
        steps = self.epochs and f"{self.epochs * self.steps_per_epoch:,} steps"
        minutes = self.minutes and f"{self.minutes:g} minutes"
        return f"{steps} or {minutes}, whichever ends first" if steps and minutes else str(steps or minutes)


class Design:
    def __init__(self, cases: Cases, plans: str, configuration: str, length: Mapping[str, Any]) -> None:
        self.cases, self.plans, self.configuration = cases, plans, configuration
        self.configured = self._store(plans).values(configuration)
        self.budget = Budget.of(self.configured, length)

    def plain_arm(self, plans: str, configuration: str | None) -> Arm:
        """By default, with the stock configuration that the benchmark's is made from."""
        family = lineage(self._store(self.plans).plans, self.configuration)
        stock = next((name for name in STOCK_CONFIGURATIONS if family[-1].startswith(name)), family[-1])
        if not (self.cases.preprocessed / f"{plans}.json").exists():
            raise InputError(
                f"Plain nnU-Net needs its own plans, {plans}. Run `nnUNetv2_plan_and_preprocess -d "
                f"{int(self.cases.raw.name[7:10])} -c {configuration or stock}` first, or pass --no_plain."
            )
        return Arm("plain nnU-Net", PLAIN_TRAINER, plans, configuration or stock)

    def own_arms(self, choices: Sequence[str]) -> list[Arm]:
        """The control, then an arm for each TRAINER or TRAINER:CONFIGURATION."""
        arms = [Arm(CONTROL_NAME, CONTROL_TRAINER, self.plans, self.configuration)]
        for choice in choices:
            trainer, _, configuration = choice.partition(":")
            configuration = configuration or self.configuration
            name = trainer.removeprefix("nnUNetTrainer") + f" ({configuration})" * (configuration != self.configuration)
            is_listed = any((arm.trainer, arm.configuration) == (trainer, configuration) for arm in arms)
            if not is_listed and trainer != PLAIN_TRAINER:
                arms.append(Arm(name, trainer, self.plans, configuration))
        return arms

    def study(self, arms: Sequence[Arm], seeds: Sequence[int]) -> Study:
        cases, scoring = self.cases, self.cases.scoring_digest()
        digests = {arm: self._digest(arm) for arm in arms}
        runs = []
        for seed in dict.fromkeys(seeds):  # seed by seed, so that a benchmark cut short has a report of every arm
            for arm in arms:
                configuration = f"{arm.configuration}_seed{seed}_{digests[arm]}"
                model = (
                    root_folder("nnUNet_results") / cases.raw.name / model_name(arm.trainer, arm.plans, configuration)
                )
                for fold, scored in cases.by_fold.items():
                    trained = model / f"fold_{fold}"
                    folder = model / "benchmark" / f"fold_{fold}_{cases.scored_on}_{scoring}"
                    predictions = trained / "validation" if cases.scored_on == "cv" else folder / "predictions"
                    runs.append(Run(arm, seed, fold, configuration, scored, trained, folder, predictions))
        remarks = []
        if any(arm.trainer == PLAIN_TRAINER for arm in arms) and self.configured.get("mirror") is False:
            remarks.append("Plain nnU-Net mirrors and the others do not, which may account for a difference.")
        return Study(
            raw=cases.raw,
            scored_on=cases.scored_on,
            budget=str(self.budget),
            runs=runs,
            table=cases.table,
            image_files=cases.images,
            references=cases.references,
            file_ending=cases.file_ending,
            labeled=len(cases.labeled),
            unlabeled=len(cases.unlabeled),
            remarks=remarks,
        )

    def configure(self, runs: Sequence[Run]) -> None:
        """Add the runs' configurations to their plans."""
        saving = {key: value for key, value in self.configured.items() if key == "checkpoint_seconds"}
        for run in {(run.arm, run.seed): run for run in runs}.values():
            settings = {**vars(self.budget), **saving, "seed": run.seed}
            self._store(run.arm.plans).update(run.arm.configuration, settings, name=run.configuration)

    def _store(self, plans: str) -> SettingsStore:
        return SettingsStore(self.cases.preprocessed / f"{plans}.json")

    def _digest(self, arm: Arm) -> str:
        store = self._store(arm.plans)
        settings = store.values(arm.configuration)
        general = {key: value for key, value in store.plans.items() if key != "configurations"}
        planned = PlansManager(store.plans).get_configuration(arm.configuration)
        if planned.previous_stage_name:
            raise InputError(f"{arm.configuration} is the second stage of a cascade. Benchmark its first stage.")
        parts = [general, planned.configuration, vars(self.budget), self.cases.labeled_digest(planned.data_identifier)]
        if arm.trainer == PLAIN_TRAINER:
            return digest(parts)
        method = getattr(trainer_class(arm.trainer), "method_class", None)
        if method is None:
            raise InputError(f"{arm.trainer} is no trainer of nnunet-ssl, so it would ignore the seed and the budget.")
        if method.uses_unlabeled:
            if not self.cases.unlabeled and "ignore" not in self.cases.dataset_json["labels"]:
                raise InputError(f"{arm.name} needs unlabelled cases in {self.cases.raw / UNLABELED_FOLDER}.")
            parts.append(self.cases.unlabeled_digest())
        foreign = tuple(f"{name}." for name, other in Method.registry.items() if not issubclass(method, other))
        replaced = ("seed", *vars(self.budget), *WITHOUT_EFFECT)
        # A release may change a default, and runs from before it must not be compared with runs from after.
        defaults = {key: field.default for key, field in declared_settings().items()}
        parts += [
            {key: value for key, value in layer.items() if key not in replaced and not key.startswith(foreign)}
            for layer in (defaults, settings)
        ]
        return digest(parts)
