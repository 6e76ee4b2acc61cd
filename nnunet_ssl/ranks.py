"""Agreement between the processes of a multi-GPU run. With one process, nothing is communicated."""

from datetime import timedelta
from functools import cache
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor


def world_size() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def rank() -> int:
    return dist.get_rank() if world_size() > 1 else 0


def gather[Value](value: Value) -> list[Value]:
    """Every rank's `value`, in the order of the ranks. No rank returns before all have called."""
    if world_size() == 1:
        return [value]
    values: list[Any] = [None] * world_size()
    dist.all_gather_object(values, value, group=_host_group())
    return values


def sum_over_ranks(tensor: Tensor) -> Tensor:
    """Differentiable. Averaging the ranks' gradients then gives the gradient of one process with the whole batch."""
    return _Sum.apply(tensor) if world_size() > 1 else tensor


@cache
def _host_group() -> Any:
    # Gloo leaves the GPUs' queues alone, and a rank may wait long while another preprocesses.
    return dist.new_group(backend="gloo", timeout=timedelta(hours=24))


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, tensor: Tensor) -> Tensor:
        total = tensor.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(total)
        return total

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return _Sum.forward(context, gradient)
