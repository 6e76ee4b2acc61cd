"""Metrics that follow from counting voxels."""

import math
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Confusion:
    """The voxels of one structure: in both masks, only predicted, only in the reference, and in neither."""

    hits: int
    extra: int
    missed: int
    rejected: int

    @classmethod
    def count(cls, reference: np.ndarray, prediction: np.ndarray, total: int) -> Confusion:
        """The masks may be cropped to the structure; `total` counts the scored voxels of the whole image."""
        hits = int(np.count_nonzero(reference & prediction))
        extra = int(np.count_nonzero(prediction)) - hits
        missed = int(np.count_nonzero(reference)) - hits
        return cls(hits, extra, missed, total - hits - extra - missed)

    @property
    def reference(self) -> int:
        return self.hits + self.missed

    @property
    def predicted(self) -> int:
        return self.hits + self.extra

    @property
    def total(self) -> int:
        return self.hits + self.extra + self.missed + self.rejected


def overlap_metrics(counts: Confusion) -> dict[str, float]:
    """All are shares, not percentages. What has no meaning, such as Dice of two empty masks, is NaN."""
    errors = counts.extra + counts.missed
    jaccard = _share(counts.hits, counts.hits + errors)
    is_miss = counts.reference > 0 and counts.predicted == 0
    return {
        "dice": _share(2 * counts.hits, counts.reference + counts.predicted),
        "jaccard": jaccard,
        "sensitivity": _share(counts.hits, counts.reference),
        "specificity": _share(counts.rejected, counts.rejected + counts.extra),
        # Left undefined, a miss would drop out of the mean and so raise it.
        "ppv": 0.0 if is_miss else _share(counts.hits, counts.predicted),
        "accuracy": _share(counts.total - errors, counts.total),
        "mae": _share(errors, counts.total),
        "voe": 1 - jaccard,
        "rvd": _share(counts.predicted - counts.reference, counts.reference),
    }


def _share(part: int, whole: int) -> float:
    return part / whole if whole else math.nan
