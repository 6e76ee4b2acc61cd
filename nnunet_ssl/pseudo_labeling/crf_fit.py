"""Choosing the CRF's strength on the fold's training cases, so that it cannot do harm unnoticed.

The network has memorised these cases, and no CRF improves a memorised answer. So they are perturbed first.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np
import torch

from nnunet_ssl.augment.appearance import strong_appearance
from nnunet_ssl.augment.intensity import clipped_noise
from nnunet_ssl.crf.settings import CRFSettings
from nnunet_ssl.data.cases import Box, Case, Openers, draw_voxel
from nnunet_ssl.pseudo_labeling.labeler import Labeler

STRENGTH_FACTORS = (0, 0.5, 1, 2, 4)
CROPS = 8
SLICES_OF_A_2D_CROP = 8
NOISE = 0.25


def dice_by_variant(labeler: Labeler, training: Openers, variants: Sequence[CRFSettings], seed: int) -> list[float]:
    """The mean Dice, over crops and the classes in them, that each variant of the CRF reaches."""
    task, random = labeler.task, np.random.default_rng(seed)
    size = (SLICES_OF_A_2D_CROP, *task.patch_size)[-3:]
    in_3d = dataclasses.replace(
        task, patch_size=size, has_thick_slices=task.has_thick_slices or len(task.patch_size) == 2
    )
    torch.manual_seed(seed)
    scores = []
    for name in np.resize(random.permutation(sorted(training)), CROPS):
        case = training[name]()
        arrays = case.crop(_box_around_foreground(case, size, random), labeler.foreground_labels)
        inputs, segmentation = (torch.from_numpy(array)[None] for array in arrays)
        inputs = strong_appearance(inputs, segmentation >= 0, in_3d)
        inputs[:, : task.image_channels] = clipped_noise(inputs[:, : task.image_channels], NOISE)
        target = task.labels.target(segmentation)
        predicted = torch.cat(labeler.decisions(case, inputs[0].numpy(), variants)) & target.mask
        wanted = target.positive & target.mask
        overlap, predicted_size, wanted_size = (
            voxels[:, task.labels.foreground].flatten(2).sum(2) for voxels in (predicted & wanted, predicted, wanted)
        )
        # Each class of each crop counts alike, so erasing a small lesion costs as much as missing a liver.
        scores.append((2 * overlap / (predicted_size + wanted_size))[:, wanted_size[0] > 0])
    return torch.cat(scores, dim=1).mean(1).nan_to_num().tolist()


def _box_around_foreground(case: Case, size: Sequence[int], random: np.random.Generator) -> Box:
    shape = np.array(case.image.shape[1:])
    center = draw_voxel(case.locations, random) if case.locations else shape // 2
    sides = np.minimum(size, shape)
    starts = np.clip(center - sides // 2, 0, shape - sides)
    return np.stack([starts, starts + sides], axis=1).tolist()
