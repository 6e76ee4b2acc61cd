"""Muon (Jordan et al. 2024): a kernel moves equally far in every direction in which its momentum points at all.

PyTorch's own takes no convolutions, computes in bfloat16 on every CPU, and cannot skip a step on the device.
"""

from collections import defaultdict
from collections.abc import Mapping

import torch
from torch import Tensor

from nnunet_ssl.engine.streams import side_by_side

# Whole kernels of 512 channels would cost a CPU as much as the passes do. In blocks, the cost is linear in the weights.
MAX_BLOCK_ROWS = 64
ITERATIONS = 5
LINEAR, CUBIC, QUINTIC = 3.4445, -4.7750, 2.0315


def orthogonalized(matrices: Tensor, dtype: torch.dtype) -> Tensor:
    """(batch, rows, columns) with their singular values brought near one, by Newton-Schulz steps in `dtype`."""
    result = (matrices / (torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True) + 1e-12)).to(dtype)
    for _ in range(ITERATIONS):
        gram = result @ result.mT
        result = result.baddbmm(gram.baddbmm(gram, gram, beta=CUBIC, alpha=QUINTIC), result, beta=LINEAR)
    return result.to(matrices.dtype)


@torch.no_grad()
def move_kernels(directions: Mapping[Tensor, Tensor], rate: Tensor, decay: float, dtype: torch.dtype) -> None:
    """Move each kernel against its direction. At `rate` zero none changes, even if a direction is not finite."""
    by_shape = defaultdict(list)
    for kernel in directions:
        by_shape[kernel.shape].append(kernel)

    def move(kernels: list[Tensor]) -> None:
        shape = kernels[0].shape
        rows = max(size for size in range(1, MAX_BLOCK_ROWS + 1) if shape[0] % size == 0)
        blocks = torch.stack([directions[kernel] for kernel in kernels]).reshape(-1, rows, shape[1:].numel())
        steps = orthogonalized(blocks, dtype).nan_to_num_(0, 0, 0).mul_(rate)
        torch._foreach_mul_(kernels, 1 - rate * decay)
        torch._foreach_sub_(kernels, steps.view(-1, *shape).unbind())

    side_by_side(move, by_shape.values(), rate.device)
