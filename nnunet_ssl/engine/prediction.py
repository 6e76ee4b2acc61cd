"""nnU-Net's sliding-window prediction, with tiles and mirrored copies batched into few forward passes."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import torch
from acvl_utils.cropping_and_padding.padding import pad_nd_image
from nnunetv2.inference.sliding_window_prediction import compute_gaussian, compute_steps_for_sliding_window
from torch import Tensor

from nnunet_ssl.engine.memory import device_with_room
from nnunet_ssl.engine.precision import mixed_dtype
from nnunet_ssl.networks.segmenter import Execution

# Voxels in one forward pass: enough to fill a GPU, and few enough to stay in a CPU's cache.
GPU_BATCH_VOXELS = 2**22
CPU_BATCH_VOXELS = 2**16


@contextmanager
def _without_kernel_search() -> Iterator[None]:
    """nnUNetv2_train lets cuDNN time its kernels for each new shape, and every case may end on a new batch size."""
    searching, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, False
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = searching


@torch.no_grad()
@_without_kernel_search()
def predict_logits(
    network: Callable[[Tensor], Tensor | Sequence[Tensor]],
    image: Tensor,
    patch_size: Sequence[int],
    device: torch.device,
    *,
    mirror_axes: Sequence[int] | None = None,
    tile_step: float = 0.5,
    dtype: torch.dtype | None = None,
) -> Tensor:
    """Float32 logits (outputs, x, y, z) on the CPU, for a preprocessed image (channel, x, y, z).

    `network` is on `device` and in evaluation mode. It runs in `dtype`, by default the device's fastest.
    """
    padded, unpad = pad_nd_image(image, tuple(patch_size), "constant", {"value": 0}, True)
    flips = [[axis + 2 for axis in axes] for axes in _subsets(mirror_axes or ())]
    per_pass = max(1, (GPU_BATCH_VOXELS if device.type == "cuda" else CPU_BATCH_VOXELS) // math.prod(patch_size))
    tiles_per_pass = max(1, per_pass // len(flips))
    tiles = _tiles(padded.shape[1:], patch_size, tile_step)
    execution = Execution(dtype or mixed_dtype(device))

    def finest_logits(batch: Tensor) -> Tensor:
        with execution.autocast(device):
            logits = network(batch)
        return logits if isinstance(logits, Tensor) else logits[0]

    total = weights = gaussian = torch.empty(0)
    for start in range(0, len(tiles), tiles_per_pass):
        chosen = tiles[start : start + tiles_per_pass]
        batch = torch.stack([padded[tile] for tile in chosen]).to(device)
        logits = _mean_over_flips(finest_logits, batch, flips, per_pass)
        if start == 0:
            shape = logits.shape[1], *padded.shape[1:]
            total = torch.zeros(shape, device=device_with_room(4 * math.prod(shape), device))
            weights = torch.zeros_like(total[:1])
            # nnU-Net's weights, with the rounding of its half precision.
            gaussian = compute_gaussian(tuple(patch_size), value_scaling_factor=10, device=total.device).float()
        for tile, tile_logits in zip(chosen, logits.to(total.device), strict=True):
            total[tile].addcmul_(tile_logits, gaussian)
            weights[tile] += gaussian
    return total.div_(weights)[(slice(None), *unpad[1:])].cpu()


def _subsets(axes: Sequence[int]) -> list[tuple[int, ...]]:
    return [subset for size in range(len(axes) + 1) for subset in itertools.combinations(axes, size)]


def _tiles(shape: Sequence[int], patch_size: Sequence[int], tile_step: float) -> list[tuple[slice | int, ...]]:
    """Indices into (channel, x, y, z). A 2D patch visits every slice."""
    starts = compute_steps_for_sliding_window(shape[-len(patch_size) :], patch_size, tile_step)
    windows = [[slice(start, start + side) for start in axis] for axis, side in zip(starts, patch_size, strict=True)]
    slices = [range(shape[0])] if len(patch_size) == 2 else []
    return list(itertools.product([slice(None)], *slices, *windows))


def _mean_over_flips(
    forward: Callable[[Tensor], Tensor], batch: Tensor, flips: list[list[int]], per_pass: int
) -> Tensor:
    total = torch.zeros((), device=batch.device)
    for start in range(0, len(flips), per_pass):
        chosen = flips[start : start + per_pass]
        outputs = forward(torch.cat([batch.flip(axes) for axes in chosen])).float().chunk(len(chosen))
        for axes, logits in zip(chosen, outputs, strict=True):
            total = total + logits.flip(axes)
    return total / len(flips)
