"""Labels and pseudo-labels, in one form for classes and regions."""

from typing import NamedTuple

from torch import Tensor


class Target(NamedTuple):
    """`positive` may also hold probabilities, if cross-entropy is the only loss."""

    positive: Tensor  # bool (batch, outputs, *space): one-hot for classes, any number of ones for regions
    mask: Tensor  # bool (batch, 1 or outputs, *space): the voxels that count

    def at_size(self, size: tuple[int, ...]) -> Target:
        """Nearest-neighbour subsampling by whole factors, for deep supervision."""
        steps = [full // part for full, part in zip(self.positive.shape[2:], size, strict=True)]
        index = tuple([slice(None)] * 2 + [slice(step // 2, None, step) for step in steps])
        return Target(self.positive[index], self.mask[index])
