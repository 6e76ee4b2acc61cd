"""The baseline of the benchmark."""

import math
import time
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch
from nnunetv2.training.nnUNetTrainer.nnUNetTrainer import nnUNetTrainer

from nnunet_ssl import ranks
from nnunet_ssl.compatibility import is_nnunet_2_8
from nnunet_ssl.data.layout import HISTORY_FILE, RUN_FILE
from nnunet_ssl.engine.monitor import peak_memory_gb
from nnunet_ssl.files import atomic, write_json
from nnunet_ssl.settings.catalog import build
from nnunet_ssl.settings.store import SettingsStore
from nnunet_ssl.settings.training import TrainingSettings

from .run_settings import limit_threads, run_record, wants_compiling

OBEYED = ("seed", "epochs", "steps_per_epoch", "minutes")


class _OutOfTime(Exception):
    """Leaves nnU-Net's loop, whose length is fixed when it starts."""


class nnUNetTrainerPlain(nnUNetTrainer):
    """Stock nnU-Net with a seed and a length. It learns exactly as nnUNetTrainer does.

    Besides, it saves often and safely enough for a cluster, and keeps the records that the report reads.
    """

    num_epochs: int
    num_iterations_per_epoch: int
    num_val_iterations_per_epoch: int

    def initialize(self) -> None:
        plans = self.plans_manager
        store = SettingsStore(Path(self.preprocessed_dataset_folder_base, f"{plans.plans_name}.json"), plans.plans)
        self.settings = build(TrainingSettings, store.values(self.configuration_name))
        shortening = self.settings.steps_per_epoch / self.num_iterations_per_epoch
        self.num_val_iterations_per_epoch = math.ceil(self.num_val_iterations_per_epoch * shortening)
        self.num_iterations_per_epoch = self.settings.steps_per_epoch
        self.num_epochs = self.settings.epochs or (10**6 if self.settings.minutes else self.num_epochs)
        self._most_epochs, self._saved_at = self.num_epochs, time.monotonic()
        limit_threads()  # as for the methods
        self._seed()
        super().initialize()

    def _do_i_compile(self) -> bool:
        """As for the methods: compiling must not use up a short budget of one arm alone."""
        return wants_compiling(self.settings) and super()._do_i_compile()

    def run_training(self) -> None:
        try:
            super().run_training()
        except _OutOfTime:
            self.on_train_end()

    def on_train_start(self) -> None:
        if self.was_initialized:
            self._seed()  # a resumed run must not draw its first patches again
        super().on_train_start()
        if ranks.rank() == 0:
            used = {key: getattr(self.settings, key) for key in OBEYED}
            write_json(Path(self.output_folder, RUN_FILE), run_record(used, self.device))

    def on_epoch_start(self) -> None:
        if self.settings.minutes and self.current_epoch:
            # Rounded up, so that the baseline never gets less time than the methods.
            affordable = math.ceil(60 * self.settings.minutes / np.mean(self._epoch_seconds()))
            self.num_epochs = self.lr_scheduler.max_steps = min(self._most_epochs, affordable)
            if self.current_epoch >= self.num_epochs:
                raise _OutOfTime
        super().on_epoch_start()

    def on_epoch_end(self) -> None:
        is_due = time.monotonic() - self._saved_at >= self.settings.checkpoint_seconds
        self.save_every = 1 if is_due else math.inf
        super().on_epoch_end()
        if is_due:
            self._saved_at = time.monotonic()
        if ranks.rank() == 0:
            write_json(Path(self.output_folder, HISTORY_FILE), self._history())

    def save_checkpoint(self, filename: str) -> None:
        # 2.9 writes whole files itself, and must see the folder to remove what 2.8 left there.
        with atomic(Path(filename)) if is_nnunet_2_8() else nullcontext(Path(filename)) as staged:
            super().save_checkpoint(str(staged))

    def _seed(self) -> None:
        if self.settings.seed is not None:
            np.random.seed([self.settings.seed, self.current_epoch, ranks.rank()])
            torch.manual_seed(np.random.randint(2**31))

    def _epoch_seconds(self) -> list[float]:
        starts, ends = (self.logger.get_value(f"epoch_{edge}_timestamps", None) for edge in ("start", "end"))
        return [end - start for start, end in zip(starts, ends, strict=False)]

    def _history(self) -> list[dict[str, Any]]:
        history = []
        for epoch, seconds in enumerate(self._epoch_seconds()):
            figures = {
                "loss": self.logger.get_value("train_losses", epoch),
                "pseudo_dice": self.logger.get_value("mean_fg_dice", epoch),
                "seconds": seconds,
                "peak_memory_gb": peak_memory_gb(self.device),
            }
            finite = {name: float(value) if math.isfinite(value) else None for name, value in figures.items()}
            history.append({"epoch": epoch, "step": (epoch + 1) * self.num_iterations_per_epoch, **finite})
        return history
