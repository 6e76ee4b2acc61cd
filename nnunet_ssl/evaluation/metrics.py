"""Every metric of every structure in one pair of label maps."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from scipy.ndimage import find_objects

from nnunet_ssl.evaluation.overlap import Confusion, overlap_metrics
from nnunet_ssl.evaluation.saliency import e_measure, s_measure
from nnunet_ssl.evaluation.structures import Structures
from nnunet_ssl.evaluation.surface import DEFAULT_TOLERANCE, surface_metrics

Box = tuple[slice, ...]


class LabelMap:
    """Labels without their axes of length one, and the box around each label.

    A single slice stored as a volume would otherwise be all surface.
    """

    def __init__(self, labels: np.ndarray) -> None:
        self.shape = labels.shape
        self.labels = np.atleast_1d(labels.squeeze())
        self.boxes: dict[int, Box] = {}
        foreground = self.labels != 0
        if not foreground.any():
            return
        outer = _box_around(foreground)
        crop = self.labels[outer]
        values: Iterable[int] = itertools.count(1)
        if crop.min() < 0 or crop.max() >= 2**16:  # find_objects takes only small, positive labels
            found = np.unique(crop)
            values, crop = found.tolist(), np.searchsorted(found, crop) + 1
        for label, box in zip(values, find_objects(crop), strict=False):
            if label and box is not None:
                sides = zip(outer, box, strict=True)
                self.boxes[label] = tuple(slice(o.start + i.start, o.start + i.stop) for o, i in sides)

    def renamed(self, new_values: Mapping[int, int]) -> LabelMap:
        if not (changed := [label for label in self.boxes if new_values.get(label, label) != label]):
            return self
        labels = self.labels.astype(np.int32)
        for label in changed:
            labels[self.labels == label] = new_values[label]
        return LabelMap(labels.reshape(self.shape))

    def mask(self, values: Iterable[int], box: Box) -> np.ndarray:
        crop = self.labels[box]
        mask = np.zeros(crop.shape, bool)
        for value in self.boxes.keys() & values:
            mask |= crop == value
        return mask


def score_structures(
    reference: np.ndarray | LabelMap,
    prediction: np.ndarray | LabelMap,
    spacing: Sequence[float],
    structures: Structures | None = None,
    tolerance: float = DEFAULT_TOLERANCE,
) -> dict[str, dict[str, float]]:
    """The metrics by structure; by default, of each label in either map. Distances are in the unit of `spacing`."""
    spacing = [step for step, length in zip(spacing, reference.shape, strict=True) if length > 1] or [min(spacing)]
    true, predicted = (m if isinstance(m, LabelMap) else LabelMap(m) for m in (reference, prediction))
    structures = structures or Structures.numbered(true.boxes.keys() | predicted.boxes.keys())
    shape = true.labels.shape
    diagonal = math.hypot(*(length * step for length, step in zip(shape, spacing, strict=True)))
    ignored = true.labels == structures.ignore if structures.ignore in true.boxes else None
    total = true.labels.size - (0 if ignored is None else int(np.count_nonzero(ignored)))

    scores = {}
    for name, values in structures.values.items():
        box = _joined([m.boxes[value] for m in (true, predicted) for value in values if value in m.boxes], shape)
        true_mask, predicted_mask = true.mask(values, box), predicted.mask(values, box)
        ignored_here = None if ignored is None else ignored[box]
        if ignored_here is not None:
            predicted_mask &= ~ignored_here
        counts = Confusion.count(true_mask, predicted_mask, total)
        scores[name] = {
            **overlap_metrics(counts),
            **surface_metrics(
                true_mask, predicted_mask, spacing, tolerance=tolerance, worst=diagonal, ignored=ignored_here
            ),
            "s_measure": s_measure(true_mask, predicted_mask, counts, box, shape, ignored),
            "e_measure": e_measure(counts),
            "reference_voxels": counts.reference,
            "predicted_voxels": counts.predicted,
        }
    return scores


def _box_around(mask: np.ndarray) -> Box:
    box = []
    for _ in range(mask.ndim):
        (occupied,) = np.nonzero(mask.reshape(len(mask), -1).any(1))
        box.append(slice(int(occupied[0]), int(occupied[-1]) + 1))
        mask = np.asarray(mask[box[-1]].any(0))
    return tuple(box)


def _joined(boxes: Sequence[Box], shape: Sequence[int]) -> Box:
    """The box around `boxes`, with a margin in which to see whether a voxel's neighbour is ignored."""
    return tuple(
        slice(
            max(0, min((box[axis].start for box in boxes), default=0) - 1),
            min(length, max((box[axis].stop for box in boxes), default=0) + 1),
        )
        for axis, length in enumerate(shape)
    )
