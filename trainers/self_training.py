"""CRF-refined self-training. The run is cut into a supervised start and rounds of equal length."""

import dataclasses
import shutil
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from nnunet_ssl import ranks
from nnunet_ssl.crf.settings import CRFSettings
from nnunet_ssl.data.cases import Case, digest
from nnunet_ssl.data.loader import BatchLoader
from nnunet_ssl.methods.self_training import SelfTraining
from nnunet_ssl.pseudo_labeling.crf_fit import STRENGTH_FACTORS, dice_by_variant
from nnunet_ssl.pseudo_labeling.labeler import Labeler
from nnunet_ssl.pseudo_labeling.round_plan import RoundPlan
from nnunet_ssl.pseudo_labeling.rounds import Outcome, RoundFolder, most_stable
from nnunet_ssl.settings.catalog import build, flattened

from .base import SSLTrainer

LABELING_SHARE = 1 / 3  # of a round's minutes


@dataclasses.dataclass
class RoundState:
    number: int = 0
    kept: dict[str, str | None] = dataclasses.field(default_factory=dict)  # each case's digest when it was labelled

    def state_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.number, self.kept = state["number"], state["kept"]


class nnUNetTrainerCRFSelfTraining(SSLTrainer):
    """Train, label the unlabelled cases whole, refine the labels with a dense CRF, train on both, and repeat."""

    method_class = SelfTraining

    def initialize(self) -> None:
        super().initialize()
        self.crf = build(CRFSettings, self.setting_values)
        self.round = RoundState()

    def used_settings(self) -> dict[str, Any]:
        return super().used_settings() | flattened(self.crf)

    def stateful_parts(self) -> dict[str, Any]:
        return super().stateful_parts() | {"round": self.round}

    def get_dataloaders(self) -> tuple[BatchLoader, BatchLoader]:
        training, validation = super().get_dataloaders()
        self._feed_kept_cases(training)
        return training, validation

    def decay_progress(self) -> float:
        """The learning rate decays within each round, so that a settled network makes the next labels."""
        return self._plan().decay_progress(self.round.number)

    def on_train_epoch_start(self) -> None:
        self.before_step()
        super().on_train_epoch_start()

    def before_step(self) -> None:
        due = self._plan().due
        if due <= self.round.number or self.schedule.finished:
            return
        self.saver.save_latest()
        self.engine.release()
        with self.saver.terminating_at_once():
            self._begin_round(due)
        self.method.train()
        self._feed_kept_cases(self.dataloader_train)
        self.schedule.read_clock()
        self.saver.save_latest()
        if ranks.rank() == 0:
            for earlier in set(self._folder(due).folder.parent.iterdir()) - {self._folder(due).folder}:
                shutil.rmtree(earlier)

    def _begin_round(self, number: int) -> None:
        plan = self._plan()
        deadline = time.monotonic() + LABELING_SHARE * plan.round_share * self.schedule.total_seconds
        labeler = Labeler(
            lambda inputs: self.predict(inputs, mirrored=self.method_settings.mirrored),
            self.task,
            self.label_manager.foreground_labels,
            self._spacing,
            self.device,
        )
        crf = self._choose_crf(labeler, number)
        outcomes = self._label_cases(labeler, crf, number, deadline)
        kept = most_stable(outcomes, self.method_settings.keep)
        self.round.number, self.round.kept = number, {name: self.data.unlabeled_digests.get(name) for name in kept}
        for name in kept:
            for output, voxel in outcomes[name]["sightings"]:
                self.monitor.foreground.add(name, output, voxel)
        self.monitor.foreground.publish()

        total = len(self.data.unlabeled)
        changes = [outcome["change"] for outcome in outcomes.values() if outcome["change"] is not None]
        self.print_to_log_file(
            f"Round {number} of {plan.rounds}: kept {len(kept)} of {total} unlabelled cases"
            + (f" (the minutes allowed labelling {len(outcomes)}). " if len(outcomes) < total else ". ")
            + (f"Their labels changed by {np.mean(changes):.2%} since the last round. " if changes else "")
            + f"The CRF (strength {crf.strength:g}) changed "
            + f"{np.mean([outcome['crf_change'] for outcome in outcomes.values()]):.2%} of the foreground."
        )

    def _choose_crf(self, labeler: Labeler, number: int) -> CRFSettings:
        mode = self.method_settings.crf
        if mode == "off":
            return dataclasses.replace(self.crf, strength=0)
        factors = STRENGTH_FACTORS if mode == "fitted" else (0, 1)
        variants = [dataclasses.replace(self.crf, strength=factor * self.crf.strength) for factor in factors]
        scores = ranks.gather(dice_by_variant(labeler, self.data.training, variants, seed=number))[0]
        shown = [
            f"{score:.4f} at strength {crf.strength:g}" for crf, score in zip(variants[1:], scores[1:], strict=True)
        ]
        self.print_to_log_file(
            f"Dice on perturbed training cases: {scores[0]:.4f} without the CRF, {', '.join(shown)}."
        )
        return variants[int(np.argmax(scores))] if mode == "fitted" else self.crf

    def _label_cases(self, labeler: Labeler, crf: CRFSettings, number: int, deadline: float) -> dict[str, Outcome]:
        weights = np.concatenate([weight.detach().cpu().flatten().numpy() for weight in self.network.parameters()])
        model = f"{digest(weights)} {crf} {self.method_settings.mirrored}"
        # A short budget reaches only the first cases, so they are shuffled.
        order = np.random.default_rng([self.settings.seed or 0, number]).permutation(sorted(self.data.unlabeled))
        outcomes = {}
        for name in tqdm(
            order.tolist()[ranks.rank() :: ranks.world_size()], "Pseudo-labels", leave=False, disable=None
        ):
            outcomes[name] = self._folder(number).label(
                name,
                self.data.unlabeled[name],
                labeler,
                crf,
                made_from=f"{model} {self.data.unlabeled_digests.get(name)}",
                earlier=self._folder(self.round.number),
            )
            if time.monotonic() > deadline:
                break
        return {name: outcome for of_rank in ranks.gather(outcomes) for name, outcome in of_rank.items()}

    def _feed_kept_cases(self, loader: BatchLoader) -> None:
        unchanged = {
            name: self.data.unlabeled[name]
            for name, labeled_as in self.round.kept.items()
            if name in self.data.unlabeled and labeled_as == self.data.unlabeled_digests.get(name)
        }
        cases = self._folder(self.round.number).with_labels(unchanged)
        sampler = self.data.unlabeled_sampler(cases, self.settings, self.monitor.foreground) if cases else None
        loader.use_unlabeled(sampler, self.schedule.step)

    def _plan(self) -> RoundPlan:
        return RoundPlan(self.schedule, self.method_settings.rounds)

    def _folder(self, number: int) -> RoundFolder:
        return RoundFolder(Path(self.output_folder, "self_training", f"round_{number}"))

    def _spacing(self, case: Case) -> Sequence[float]:
        """The case's own where the plans have none, as between the slices of a 2D configuration."""
        planned = [None, *self.configuration_manager.spacing][-3:]
        own = (case.properties["spacing"][axis] for axis in self.plans_manager.transpose_forward)
        return [step or own_step for step, own_step in zip(planned, own, strict=True)]
