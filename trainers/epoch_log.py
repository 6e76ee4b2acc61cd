"""What the trainer writes after each epoch: the log, the history file, nnU-Net's loggers and the pictures."""

import math
import time
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import matplotlib
import numpy as np

from nnunet_ssl import ranks
from nnunet_ssl.data.layout import HISTORY_FILE
from nnunet_ssl.engine.monitor import peak_memory_gb, warnings
from nnunet_ssl.files import write_json

if TYPE_CHECKING:
    from .base import SSLTrainer

SECONDS_BETWEEN_PLOTS = 300  # nnU-Net's plot takes longer than a short epoch


class EpochLog:
    def __init__(self, trainer: SSLTrainer) -> None:
        self.trainer = trainer
        self.history: list[dict[str, Any]] = []
        self.validation_outputs: list[dict[str, Any]] = []
        self._last_plot = time.monotonic()

    def end_epoch(self) -> None:
        trainer = self.trainer
        epoch, logger, log = trainer.current_epoch, trainer.logger, trainer.print_to_log_file
        figures = trainer.monitor.end_epoch()
        logger.log("train_losses", figures["loss"], epoch)
        logger.log("epoch_end_timestamps", time.time(), epoch)
        figures |= {
            "seconds": trainer.schedule.seconds - sum(earlier["seconds"] for earlier in self.history),
            "data_wait_seconds": trainer.dataloader_train.seconds_waited,
            "peak_memory_gb": peak_memory_gb(trainer.device),
        }
        trainer.dataloader_train.seconds_waited = 0
        # nnU-Net's local logger takes only its own keys.
        for back_end in logger.loggers:
            for name, value in figures.items():
                back_end.log(f"ssl/{name}", value, epoch)
        validation = {
            "val_loss": logger.get_value("val_losses", -1),
            "pseudo_dice": logger.get_value("mean_fg_dice", -1),
        }
        finite = {
            name: float(value) if math.isfinite(value) else None for name, value in (figures | validation).items()
        }
        self.history.append({"epoch": epoch, "step": trainer.schedule.step, **finite})

        log(f"train_loss {figures['loss']:.4f}")
        log(f"val_loss {validation['val_loss']:.4f}")
        log("Pseudo dice", [round(float(dice), 4) for dice in logger.get_value("dice_per_class_or_region", -1)])
        for line in _grouped(figures):
            log(line)
        log(f"Epoch time: {figures['seconds']:.2f} s, of which {figures['data_wait_seconds']:.2f} s waiting for data")
        tp, fp, fn = (np.sum([o[key] for o in self.validation_outputs], 0) for key in ("tp_hard", "fp_hard", "fn_hard"))
        for warning in warnings(trainer.task.labels, self.history, predicted=tp + fp, present=tp + fn):
            log(f"WARNING: {warning}")

        if ranks.rank() == 0:
            write_json(Path(trainer.output_folder, HISTORY_FILE), self.history)
            trainer.monitor.draw(Path(trainer.output_folder), epoch)
        if time.monotonic() - self._last_plot > SECONDS_BETWEEN_PLOTS:
            self.plot()

    def plot(self) -> None:
        if ranks.rank() == 0:
            with matplotlib.rc_context({"savefig.dpi": 30}):  # the figure is 30 by 54 inches
                self.trainer.logger.plot_progress_png(self.trainer.output_folder)
        self._last_plot = time.monotonic()

    def state_dict(self) -> dict[str, Any]:
        return {"history": self.history}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.history = state["history"]


def _grouped(figures: dict[str, float]) -> list[str]:
    """A line for the loss terms, one for the accepted shares, and one for the method's own values."""
    titles = {"loss": "Loss terms", "accepted": "Accepted share of pseudo-labels", "method": "Method"}
    groups = defaultdict(list)
    for key, value in figures.items():
        group, _, name = key.partition("/")
        if name:
            groups[titles[group]].append(f"{name} {value:.4f}")
    return [f"{title}: {', '.join(parts)}" for title, parts in groups.items()]
