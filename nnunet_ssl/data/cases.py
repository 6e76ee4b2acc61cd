"""Preprocessed cases, opened when they are needed."""

import hashlib
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from nnunet_ssl.errors import InputError

CACHE_BYTES = 2**30
LARGEST_CACHED_CASE = CACHE_BYTES // 16

Box = list[list[int]]  # start and end along each of three axes
Locations = Mapping[Any, Callable[[np.random.Generator], Any]]  # for each class in a case, draws a voxel of it


@dataclass(frozen=True)
class Case:
    """The arrays are (channel, x, y, z), and may be compressed files that are read only where they are indexed."""

    image: Any
    segmentation: Any  # -1 outside the non-zero mask; for an unlabelled case, 0 or a stored pseudo-label inside
    previous_stage: Any  # (x, y, z), in the cascade only
    properties: dict[str, Any]
    locations: Locations = field(default_factory=dict)
    unlabeled_where: int | None = None  # a sparsely labelled case serves as unlabelled data where it has this label

    @property
    def whole(self) -> Box:
        return [[0, side] for side in self.image.shape[1:]]

    def crop(self, box: Box, foreground_labels: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """The network's input and the labels within `box`, padded with 0 and -1."""
        inputs, labels = _cut(self.image, box, np.float32(0)), _cut(self.segmentation, box, np.int16(-1))
        if self.unlabeled_where is not None:
            # The ignore label hides the non-zero mask, but masked normalisation leaves zeros outside it.
            labels = ((labels == self.unlabeled_where) & inputs.any(0)).astype(np.int16) - 1
        if self.previous_stage is not None:
            previous = _cut(self.previous_stage, box, np.int16(0))
            inputs = np.concatenate([inputs, [previous == label for label in foreground_labels]])
        return inputs, labels


def _cut(array: Any, box: Box, padding: np.generic) -> np.ndarray:
    """In the type of `padding`. nnU-Net's own function holds the interpreter lock too long to keep a GPU fed."""
    patch = np.full((*array.shape[:-3], *(end - start for start, end in box)), padding)
    inside = [slice(max(start, 0), min(end, side)) for (start, end), side in zip(box, array.shape[-3:], strict=True)]
    if all(part.start < part.stop for part in inside):
        x, y, z = (slice(part.start - start, part.stop - start) for part, (start, _) in zip(inside, box, strict=True))
        patch[..., x, y, z] = array[..., *inside]
    return patch


Openers = dict[str, Callable[[], Case]]


def draw_voxel(locations: Locations, random: np.random.Generator) -> Any:
    """A voxel of a random one of the classes."""
    return list(locations.values())[random.integers(len(locations))](random)


def digest(image: np.ndarray) -> str:
    return hashlib.sha256(np.ascontiguousarray(image, dtype=np.float32).data).hexdigest()


def unreadable(name: str, error: Exception) -> InputError:
    return InputError(
        f"The preprocessed case {name} cannot be read: {type(error).__name__}: {error}. "
        "If it is labelled, preprocess again; if not, delete its files from the preprocessed folder."
    )


class Cases:
    """Cases by name. Small ones stay in memory up to a fixed total; the rest are streamed from disk."""

    def __init__(self, sources: Mapping[str, Callable[[], Case]]) -> None:
        self.sources = sources
        self.identifiers = sorted(sources)
        self._cached: dict[str, Case] = {}
        self._room = CACHE_BYTES
        self._lock = threading.Lock()

    def __getitem__(self, name: str) -> Case:
        if name in self._cached:
            return self._cached[name]
        case = self.sources[name]()
        locations = case.properties.get("class_locations", {}).values()
        size = 4 * (case.image.size + case.segmentation.size) + sum(np.asarray(found).nbytes for found in locations)
        with self._lock:
            if size > min(self._room, LARGEST_CACHED_CASE):
                return case
            self._room -= size
        self._cached[name] = replace(
            case,
            image=np.array(case.image[:]),
            segmentation=np.array(case.segmentation[:]),
            previous_stage=None if case.previous_stage is None else np.array(case.previous_stage[:]),
        )
        return self._cached[name]
