"""Keeping a step within a memory budget, by measuring what it would store before it runs."""

import dataclasses
import weakref
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn

from nnunet_ssl.augment.views import Batch
from nnunet_ssl.errors import InputError
from nnunet_ssl.losses.target import Target
from nnunet_ssl.methods.base import Method, Notes
from nnunet_ssl.ranks import gather

GB = 2**30
NNUNET_TARGET = 8 * GB
BACKWARD_OVERHEAD = 1.3  # gradients of activations, and workspaces
GPU_OVERHEAD = GB / 4  # what a step on a GPU takes besides, however small it is


class MemoryPlan(NamedTuple):
    recompute: bool  # this and `chunk` as in `Execution`
    chunk: int | None
    estimate: float
    budget: float


def fit_in_memory(method: Method, batch: Batch, *, budget_gb: float | None, stock_batch: int) -> MemoryPlan:
    """Whether, and in what chunks, activations must be recomputed. The caller then sets each network's `execution`."""
    # Chunks would change batch statistics. Elsewhere, measuring by the sample keeps the measuring within the budget.
    can_split = not any(isinstance(layer, nn.modules.batchnorm._BatchNorm) for layer in method.modules())

    def stored(*, recompute: bool) -> float:
        for segmenter in method.segmenters:
            segmenter.execution = dataclasses.replace(
                segmenter.execution, chunk=1 if can_split else None, recompute=recompute
            )
        return BACKWARD_OVERHEAD * largest_stored(method.terms(batch, Notes()), method)

    def one_supervised_sample() -> Iterator[Tensor]:
        target = Target(batch.target.positive[:1], batch.target.mask[:1])
        yield method.supervised_loss(method.student(batch.labeled[:1]), target)

    whole = stored(recompute=False)
    per_sample = BACKWARD_OVERHEAD * largest_stored(one_supervised_sample(), method)
    if budget_gb is None:
        stock = weight_bytes(method.student) + stock_batch * per_sample
        budget = min(max(stock, NNUNET_TARGET), _usable_memory(batch.labeled.device))
    else:
        budget = budget_gb * GB
    # Loaded patches, sampling grids, views and targets come to about eight times the batch's images.
    fixed = weight_bytes(method) + 8 * (batch.labeled.nbytes + batch.weak.nbytes)
    fixed += GPU_OVERHEAD if batch.labeled.is_cuda else 0
    # Losses are summed over the ranks, so all must take the same branch.
    if all(gather(fixed + whole <= budget)):
        return MemoryPlan(False, None, fixed + whole, budget)

    fixed += stored(recompute=True)
    samples = len(batch.labeled) + len(batch.weak)
    chunk = min(max(1, int((budget - fixed) / per_sample)), samples) if can_split else None
    estimate = fixed + (chunk or samples) * per_sample
    if budget_gb is not None and estimate > budget:
        raise InputError(
            f"memory_gb is {budget_gb:g}, but this run needs about {estimate / GB:.2f} GB at the least. "
            "Raise memory_gb, or lower labeled_batch and unlabeled_batch."
        )
    return MemoryPlan(True, chunk, estimate, budget)


def device_with_room(size: int, device: torch.device) -> torch.device:
    """`device`, or the CPU if `size` bytes would crowd it: the logits of a large scan can outgrow a GPU."""
    return device if size < _usable_memory(device) / 2 else torch.device("cpu")


def largest_stored(steps: Iterable[object], model: nn.Module) -> int:
    """The most bytes that one of `steps` would keep for its backward pass. They are counted, not kept."""
    weight_shapes = {parameter.shape for parameter in model.parameters()}  # also matches their 16-bit copies
    seen: weakref.WeakSet[torch.UntypedStorage] = weakref.WeakSet()
    totals = [0]

    def count(tensor: Tensor) -> None:
        if tensor.shape not in weight_shapes and (storage := tensor.untyped_storage()) not in seen:
            seen.add(storage)
            totals[-1] += storage.nbytes()

    with torch.autograd.graph.saved_tensors_hooks(count, lambda nothing: nothing):
        for _ in steps:
            totals.append(0)
    return max(totals)


def weight_bytes(model: nn.Module) -> float:
    """Trained weights come with a gradient, a second one while it accumulates, momentum and a 16-bit copy."""
    return sum(parameter.nbytes * (4.5 if parameter.requires_grad else 1) for parameter in model.parameters())


def _usable_memory(device: torch.device) -> float:
    if device.type != "cuda":
        return float("inf")
    free, _ = torch.cuda.mem_get_info(device)
    return 0.9 * (free + torch.cuda.memory_reserved(device))
