"""nnU-Net's patch sampling, extended to unlabelled cases and made a pure function of a seed."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from nnunetv2.utilities.label_handling.label_handling import LabelManager
from torch import Tensor

from nnunet_ssl.data.cases import Box, Cases, Locations, draw_voxel, unreadable
from nnunet_ssl.data.foreground import Draw, ForegroundIndex
from nnunet_ssl.ranks import rank, world_size

# nnU-Net's transforms draw from NumPy's global generator.
_GLOBAL_GENERATOR = threading.Lock()


class PatchSampler:
    """Cuts patches of `loaded_size`, which leaves room to rotate one of `patch_size`, and augments nothing."""

    def __init__(
        self,
        cases: Cases,
        batch_size: int,
        loaded_size: Sequence[int],
        patch_size: Sequence[int],
        labels: LabelManager,
        foreground_share: float,
        *,
        pin_memory: bool = False,
        degrade_prior: Callable[[Tensor], Tensor] | None = None,
    ) -> None:
        self.cases = cases
        self.batch_size = batch_size
        self.first_foreground_slot = round(batch_size * (1 - foreground_share))
        # With an ignore label, nnU-Net lists the voxels that are not ignored as one more class.
        self.annotated = (-1, *labels.all_labels) if labels.has_ignore_label else None
        self.foreground_labels = labels.foreground_labels
        self.pin_memory = pin_memory
        self.degrade_prior = degrade_prior
        self.loaded_size = tuple(map(int, loaded_size))
        self._sides = (1, *self.loaded_size)[-3:]
        self._margins = (0, *(int(a - b) for a, b in zip(loaded_size, patch_size, strict=True)))[-3:]

    def sample(self, seed: Sequence[int]) -> tuple[Tensor, Tensor, list[Draw]]:
        """This rank's share of the batch that `seed` stands for: inputs, labels, and where they were cut."""
        slots = range(rank(), self.batch_size, world_size())
        patches, draws = [], []
        for slot in slots:
            random = np.random.default_rng([*seed, slot])
            wants_foreground = slot >= self.first_foreground_slot
            name, sought, locations = self._choose(random, wants_foreground)
            try:
                case = self.cases[name]
                box = self.box(
                    case.image.shape[1:], case.locations if locations is None else locations, wants_foreground, random
                )
                patches.append(case.crop(box, self.foreground_labels))
            except Exception as error:
                raise unreadable(name, error) from error
            draws.append(Draw(name, (box[0][0], box[1][0], box[2][0]), sought))
        inputs, labels = (self._stack(arrays) for arrays in zip(*patches, strict=True))
        if self.degrade_prior is not None:
            for slot, patch in zip(slots, inputs, strict=True):
                with _GLOBAL_GENERATOR:
                    np.random.seed([*seed, slot])
                    patch.copy_(self.degrade_prior(patch))
        return inputs, labels, draws

    def box(
        self, shape: Sequence[int], locations: Locations, wants_foreground: bool, random: np.random.Generator
    ) -> Box:
        """Around a voxel of a random class if that is wanted, else anywhere that is not ignored."""
        classes = {key: draw for key, draw in locations.items() if key != self.annotated} if wants_foreground else {}
        if not classes and self.annotated in locations:
            classes = {self.annotated: locations[self.annotated]}
        center = draw_voxel(classes, random) if classes else None
        box = []
        for axis, (length, side, margin) in enumerate(zip(shape, self._sides, self._margins, strict=True)):
            overhang = max(margin, side - length)
            first = -overhang // 2
            if center is None:
                start = int(random.integers(first, length - side - first, endpoint=True))
            else:
                start = max(first, int(center[axis]) - side // 2)
            box.append([start, start + side])
        return box

    def _choose(self, random: np.random.Generator, wants_foreground: bool) -> tuple[str, int | None, Locations | None]:
        """A case, the output sought in it, and class locations to use in place of the case's own."""
        return self.cases.identifiers[random.integers(len(self.cases.identifiers))], None, None

    def _stack(self, arrays: Sequence[np.ndarray]) -> Tensor:
        dtype = torch.from_numpy(arrays[0]).dtype
        stacked = torch.empty(len(arrays), *arrays[0].shape, dtype=dtype, pin_memory=self.pin_memory)
        np.stack(arrays, out=stacked.numpy())
        return stacked.view(len(arrays), -1, *self.loaded_size)


class UnlabeledSampler(PatchSampler):
    """Where nnU-Net would draw a patch around true foreground, this draws one around predicted foreground."""

    def __init__(self, *arguments: Any, foreground: ForegroundIndex, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.foreground = foreground

    def _choose(self, random: np.random.Generator, wants_foreground: bool) -> tuple[str, int | None, Locations | None]:
        if wants_foreground and (sighting := self.foreground.draw(random)):
            output, name, voxel = sighting
            if name in self.cases.sources:
                return name, output, {output: lambda _: voxel}
        return super()._choose(random, wants_foreground)[0], None, {}
