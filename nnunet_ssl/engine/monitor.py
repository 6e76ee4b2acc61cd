"""An epoch's figures and pictures, and warnings about a run that is going wrong."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
lazy import resource

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from nnunet_ssl.data.foreground import Draw, ForegroundIndex
from nnunet_ssl.engine.memory import GB
from nnunet_ssl.engine.report import StepReport
from nnunet_ssl.files import atomic
from nnunet_ssl.losses.label_space import LabelSpace
from nnunet_ssl.pictures import fullest_slice, heat_overlay, overlay, sheet
from nnunet_ssl.task import Task

PICTURED_PATCHES = 8
ACCEPTED = "accepted/"
STEPS_WITH = "_steps_with/"  # a term may begin in the middle of an epoch


class EpochMonitor:
    """Sums the steps' reports on the device, and reads them once per epoch."""

    def __init__(self, task: Task, device: torch.device) -> None:
        self.task = task
        self.device = device
        self.foreground = ForegroundIndex()
        self.steps = 0
        self._sums: dict[str, Tensor] = {}
        self._sightings: list[tuple[Sequence[Draw], Tensor]] = []
        self._last: tuple[StepReport, Sequence[Draw]] | None = None

    def add(self, report: StepReport, draws: Sequence[Draw]) -> None:
        self.steps += 1
        addends = {name: torch.where(report.applied, value, 0) for name, value in report.values.items()}
        addends |= dict.fromkeys(["_applied", *(STEPS_WITH + name for name in report.values)], report.applied.long())
        if report.counts is not None and report.sightings is not None:
            addends["_counts"] = report.counts
            self._sightings.append((draws, report.sightings.clone()))
        for name, addend in addends.items():
            self._sums[name] = self._sums.get(name, 0) + addend
        self._last = report, draws

    def end_epoch(self) -> dict[str, float]:
        """The mean of each value over the steps, and the accepted share of each output's pseudo-labels."""
        self._record_sightings()
        self.foreground.publish()
        applied, counts = int(self._sums.pop("_applied")), self._sums.pop("_counts", None)
        figures = {
            name: float(total) / max(int(self._sums[STEPS_WITH + name]), 1)
            for name, total in self._sums.items()
            if not name.startswith(STEPS_WITH)
        }
        if applied < self.steps:
            figures["skipped_steps"] = self.steps - applied
        if counts is not None:
            for name, (predicted, accepted) in zip(self.task.labels.names, counts.T.tolist(), strict=True):
                figures[ACCEPTED + name] = accepted / max(predicted, 1)
        self.steps, self._sums = 0, {}
        return figures

    def draw(self, folder: Path, epoch: int) -> None:
        """The last step's accepted pseudo-labels, and its heat maps, each in a subfolder of `folder`."""
        if self._last is None or self._last[0].pseudo_labels is None:
            return
        report, draws = self._last
        assert report.pseudo_labels is not None
        accepted = self.task.labels.segmentation(report.pseudo_labels.positive & report.pseudo_labels.mask)
        images, labels = _volumes(report.images[:, : self.task.image_channels]), _volumes(accepted)[:, 0]
        shown = [(index, draws[index].case, fullest_slice(labels[index])) for index in range(len(labels))]
        pictures = {"pseudo_labels": [(case, overlay(images[i, :, z], labels[i, z])) for i, case, z in shown]}
        for name, coarse in report.heat_maps.items():
            mode = "bilinear" if coarse.ndim == 4 else "trilinear"
            heat = _volumes(functional.interpolate(coarse, report.images.shape[2:], mode=mode))[:, 0]
            pictures[name] = [
                (f"{heat[i, z].min():.3f} to {heat[i, z].max():.3f} {case}", heat_overlay(images[i, :, z], heat[i, z]))
                for i, case, z in shown
            ]
        for name, tiles in pictures.items():
            (folder / name).mkdir(exist_ok=True)
            with atomic(folder / name / f"epoch_{epoch:04d}.png") as staged:
                sheet(tiles, columns=4).save(staged, compress_level=1)

    def state_dict(self) -> dict[str, Any]:
        self._record_sightings()
        return {"steps": self.steps, "sums": self._sums, "foreground": self.foreground.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.steps = state["steps"]
        sums = {name: total.to(self.device) for name, total in state["sums"].items()}
        # Checkpoints of 0.1.0 have one count for all terms.
        self._sums = {STEPS_WITH + name: sums["_applied"] for name in sums if not name.startswith("_")} | sums
        self.foreground.load_state_dict(state["foreground"])

    def _record_sightings(self) -> None:
        for draws, sightings in self._sightings:
            self.foreground.record(draws, sightings.cpu().numpy())
        self._sightings = []


def warnings(
    labels: LabelSpace, history: Sequence[Mapping[str, Any]], *, predicted: np.ndarray, present: np.ndarray
) -> Iterator[str]:
    """What is alarming in the latest epoch. The counts are voxels per foreground output in the validation patches."""
    latest = history[-1]
    if present.any() and not predicted.any():
        yield "The network predicts nothing but background. If this lasts, it has collapsed: lower the learning rates."
    absent = [name for name in labels.names[labels.foreground] if latest.get(ACCEPTED + name) == 0]
    vanished = [name for name in absent if any(earlier.get(ACCEPTED + name) for earlier in history)]
    if vanished:
        yield f"Vanished from the pseudo-labels: {', '.join(vanished)}."
    if never_seen := [name for name in absent if name not in vanished]:
        yield f"No pseudo-label has been accepted yet for: {', '.join(never_seen)}."
    if "skipped_steps" in latest:
        yield f"{latest['skipped_steps']} step(s) were not finite, and left the weights unchanged."


def peak_memory_gb(device: torch.device) -> float:
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device) / GB
    if sys.platform == "win32":
        return float("nan")

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / GB


def _volumes(batch: Tensor) -> np.ndarray:
    shown = batch[:PICTURED_PATCHES].cpu().numpy()
    return shown if shown.ndim == 5 else shown[:, :, None]
