"""The scores of cases and structures, as a CSV file and as a summary."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from nnunet_ssl.evaluation.surface import DISTANCES
from nnunet_ssl.spreadsheet import read_csv, write_csv

UNITS = ("mm", "voxels")
COLUMNS = (
    *("dice", *DISTANCES, "surface_dice", "jaccard", "sensitivity", "specificity", "ppv", "accuracy", "mae"),
    *("s_measure", "e_measure", "voe", "rvd", "reference_voxels", "predicted_voxels"),
)


@dataclass(frozen=True)
class Score:
    case: str
    label: str
    unit: str
    values: Mapping[str, float]

    @property
    def status(self) -> str:
        if self.values["reference_voxels"]:
            return "found" if self.values["predicted_voxels"] else "missed"
        return "invented" if self.values["predicted_voxels"] else "absent"

    def row(self) -> list[object]:
        numbers = ["" if math.isnan(self.values[name]) else round(self.values[name], 8) for name in COLUMNS]
        return [self.case, self.label, *numbers, self.status]


def column(metric: str, unit: str) -> str:
    return f"{metric}_{unit}" if metric in DISTANCES else metric


def score_header(unit: str) -> list[str]:
    return ["case", "label", *(column(metric, unit) for metric in COLUMNS), "status"]


def write_scores(path: Path, scores: Sequence[Score]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_csv(path, score_header(scores[0].unit), (score.row() for score in scores))


def read_scores(path: Path) -> list[Score]:
    optional = dict.fromkeys(column(metric, unit) for unit in UNITS for metric in COLUMNS)
    rows = [row for _, row in read_csv(path, ["case", "label"], list(optional))]
    unit = "voxels" if any(row["hd95_voxels"] for row in rows) else "mm"
    return [
        Score(row["case"], row["label"], unit, {name: _number(row[column(name, unit)]) for name in COLUMNS})
        for row in rows
    ]


def summary(scores: Sequence[Score]) -> str:
    """Each metric's mean over the cases where it is defined, a column per structure; then the mean of those."""
    by_label: dict[str, list[Score]] = {}
    for score in scores:
        by_label.setdefault(score.label, []).append(score)
    shown = {column(metric, scores[0].unit): metric for metric in COLUMNS if not metric.endswith("_voxels")}
    statuses = {label: Counter(score.status for score in group) for label, group in by_label.items()}
    lines = [["", *by_label, "mean"]]
    for title, metric in shown.items():
        # Too large and too small must not cancel out.
        means = [_mean([abs(score.values[metric]) for score in group]) for group in by_label.values()]
        lines.append(["|rvd|" if metric == "rvd" else title, *(f"{value:.4f}" for value in (*means, _mean(means)))])
    for status in ("missed", "invented", "absent"):
        lines.append([status, *(str(counts[status]) for counts in statuses.values()), ""])
    widths = [max(map(len, cells)) for cells in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:], strict=True)]) for line in lines
    )


def _mean(values: Sequence[float]) -> float:
    return fmean([value for value in values if not math.isnan(value)] or [math.nan])


def _number(cell: str) -> float:
    return int(cell) if cell.isdecimal() else float(cell or "nan")
