"""What a training recorded about itself."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from nnunet_ssl.data.layout import HISTORY_FILE, RUN_FILE
from nnunet_ssl.files import read_json


class Epoch(NamedTuple):
    step: float
    seconds: float
    loss: float
    pseudo_dice: float
    peak_memory_gb: float


@dataclass(frozen=True)
class History:
    epochs: Sequence[Epoch]
    hardware: str

    @classmethod
    def read(cls, fold_folder: Path) -> History:
        """Empty if the files were cleared away."""
        history, record = fold_folder / HISTORY_FILE, fold_folder / RUN_FILE
        if not (history.exists() and record.exists()):
            return cls([], "unknown")
        epochs = [
            Epoch(*(math.nan if epoch.get(name) is None else epoch[name] for name in Epoch._fields))
            for epoch in read_json(history)
        ]
        hardware = read_json(record)["hardware"]
        threads = f", {hardware['threads']} thread" + "s" * (hardware["threads"] > 1)
        return cls(epochs, hardware["device"] + threads * hardware["device"].startswith("cpu"))

    @property
    def steps(self) -> float:
        return self.epochs[-1].step if self.epochs else math.nan

    @property
    def seconds(self) -> float:
        return sum(epoch.seconds for epoch in self.epochs) or math.nan

    @property
    def peak_gb(self) -> float:
        return max((epoch.peak_memory_gb for epoch in self.epochs), default=math.nan)
