"""Rotation, scaling and mirroring in one resampling, shared by image and labels."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from nnunet_ssl.augment.draw import chance, uniform
from nnunet_ssl.task import Task


class Warped(NamedTuple):
    images: Tensor
    segmentation: Tensor  # -1 outside the source
    source_voxels: Tensor  # (batch, *space, axis): where in the source each voxel comes from


def random_matrices(
    images: Tensor, task: Task, *, angle: float, scale: tuple[float, float], probability: float
) -> Tensor:
    """(batch, axis, axis) maps from a view to its source. Rotation and scaling each happen with `probability`."""
    identity = torch.eye(images.ndim - 2, device=images.device).repeat(len(images), 1, 1)
    matrices = identity.clone()
    zoom = torch.where(chance(images, probability), uniform(images, *scale), 1).flatten()
    for axis in task.fine_axes:
        matrices[:, axis, axis] *= zoom
    for axis in task.mirror_axes:
        matrices[:, axis, axis] *= 1 - 2 * chance(images, 0.5).flatten()
    rotates = chance(images, probability)
    for first, second in itertools.combinations(task.fine_axes, 2):
        turn = (rotates * uniform(images, -angle, angle)).flatten()
        rotation = identity.clone()
        rotation[:, first, first] = rotation[:, second, second] = turn.cos()
        rotation[:, first, second], rotation[:, second, first] = -turn.sin(), turn.sin()
        matrices = rotation @ matrices
    return matrices


def warp(images: Tensor, segmentation: Tensor, matrices: Tensor, size: Sequence[int]) -> Warped:
    """Resample a view of `size` around the source's centre: images linearly, labels from the nearest voxel."""
    sides = images.shape[2:]
    grid, moved = _grid(matrices, sides, size)
    labels = functional.grid_sample(segmentation.float() + 1, grid, mode="nearest", align_corners=False) - 1
    return Warped(
        functional.grid_sample(images, grid, align_corners=False),
        labels.to(segmentation.dtype),
        torch.stack([offset + (side - 1) / 2 for offset, side in zip(moved, sides, strict=True)], dim=-1),
    )


def resample(images: Tensor, matrices: Tensor) -> Tensor:
    """As `warp` does to images, at their own size."""
    return functional.grid_sample(images, _grid(matrices, images.shape[2:], images.shape[2:])[0], align_corners=False)


def _grid(matrices: Tensor, sides: Sequence[int], size: Sequence[int]) -> tuple[Tensor, Sequence[Tensor]]:
    """Where a view of `size` lies in a source of `sides`: for grid_sample, and per axis in voxels from the centre."""
    offsets = [torch.arange(side, device=matrices.device) - (side - 1) / 2 for side in size]
    centered = torch.stack(torch.meshgrid(offsets, indexing="ij"), dim=-1)
    moved = torch.einsum("bij,...j->b...i", matrices, centered).unbind(-1)
    # grid_sample wants coordinates from -1 to 1, last axis first.
    grid = torch.stack([offset * (2 / side) for offset, side in zip(moved, sides, strict=True)][::-1], dim=-1)
    return grid, moved
