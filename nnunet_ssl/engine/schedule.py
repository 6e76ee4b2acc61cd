"""How far a run has come, in steps or in minutes, and the learning rate there."""

import math
import time
from typing import Any

from nnunet_ssl.ranks import gather
from nnunet_ssl.settings.training import TrainingSettings

LONGEST_WARM_UP = 0.1
LONGEST_SUPERVISED_START = 0.5


def rate_share(settings: TrainingSettings, step: int, progress: float) -> float:
    """The share of the peak learning rate: a linear warm-up, times nnU-Net's polynomial decay."""
    warm_up = max((step + 1) / max(settings.warmup_steps, 1), progress / LONGEST_WARM_UP)
    return min(warm_up, 1) * (1 - progress) ** 0.9


def in_supervised_start(settings: TrainingSettings, step: int, progress: float) -> bool:
    """Its steps are cheap, and a network that labels too early goes on to teach itself its own mistakes."""
    return step < settings.supervised_steps and progress < LONGEST_SUPERVISED_START


class Schedule:
    def __init__(self, settings: TrainingSettings) -> None:
        self.total_steps = settings.epochs * settings.steps_per_epoch if settings.epochs else math.inf
        self.total_seconds = 60 * settings.minutes if settings.minutes else math.inf
        self.step = 0
        self.seconds = 0.0
        self.stop_requested = False
        self.stopping = False  # as all ranks have agreed
        self.start_clock()

    @property
    def progress(self) -> float:
        return min(1.0, max(self.step / self.total_steps, self.seconds / self.total_seconds))

    @property
    def finished(self) -> bool:
        return self.progress >= 1

    def start_clock(self) -> None:
        self._origin = time.monotonic() - self.seconds

    def read_clock(self) -> None:
        """The ranks take the slowest one's time, so that they all end with the same step."""
        seconds, stops = zip(*gather((time.monotonic() - self._origin, self.stop_requested)), strict=True)
        self.seconds, self.stopping = max(seconds), any(stops)

    def advance(self) -> None:
        self.step += 1
        self.read_clock()

    def state_dict(self) -> dict[str, Any]:
        return {"step": self.step, "seconds": self.seconds}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.step, self.seconds = state["step"], state["seconds"]
