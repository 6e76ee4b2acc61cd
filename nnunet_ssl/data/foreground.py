"""Where the model has lately seen foreground in the unlabelled cases.

The sightings come from the pseudo-labels of training steps, so they cost no pass of their own, however large the
pool. A patch drawn at random finds a structure; from then on it is drawn as often as one in a labelled case.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

Voxel = tuple[int, int, int]


class Draw(NamedTuple):
    """Where a patch was cut."""

    case: str
    corner: Voxel
    sought: int | None = None  # the output around whose sighting it was drawn


class ForegroundIndex:
    """One voxel per output and case, so that a case gains no weight by being drawn."""

    def __init__(self) -> None:
        self._seen: dict[int, dict[str, Voxel]] = {}
        self._published: list[tuple[int, list[tuple[str, Voxel]]]] = []

    def add(self, case: str, output: int, voxel: Sequence[int]) -> None:
        x, y, z = map(int, voxel)
        self._seen.setdefault(output, {})[case] = x, y, z

    def record(self, draws: Sequence[Draw], sightings: np.ndarray) -> None:
        """`sightings` (patch, output, axis) are positions within the patches, or NaN."""
        voxels = np.zeros((*sightings.shape[:2], 3))
        voxels[..., -sightings.shape[2] :] = sightings.round()
        voxels += np.array([draw.corner for draw in draws]).reshape(-1, 1, 3)
        for draw, of_patch in zip(draws, voxels.tolist(), strict=True):
            if draw.sought is not None:
                self._seen.get(draw.sought, {}).pop(draw.case, None)
            for output, voxel in enumerate(of_patch):
                if not math.isnan(voxel[-1]):
                    self.add(draw.case, output, voxel)

    def publish(self) -> None:
        """Make what was recorded available to `draw`. Until then, draws do not depend on the loaders' timing."""
        self._published = [(output, sorted(seen.items())) for output, seen in sorted(self._seen.items()) if seen]

    def draw(self, random: np.random.Generator) -> tuple[int, str, Voxel] | None:
        published = self._published
        if not published:
            return None
        output, entries = published[random.integers(len(published))]
        return output, *entries[random.integers(len(entries))]

    def state_dict(self) -> dict[str, Any]:
        return {"seen": self._seen, "published": self._published}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._seen, self._published = state["seen"], state["published"]
