"""Where patches are cut, beside nnU-Net's own loader."""

from collections import Counter

import numpy as np
import pytest
import torch
from nnunetv2.run.run_training import get_trainer_from_args
from nnunetv2.training.dataloading.data_loader import nnUNetDataLoader
from synthetic import LABELS, make_dataset

from nnunet_ssl.compatibility import is_nnunet_2_8
from nnunet_ssl.data.cases import Cases
from nnunet_ssl.data.samplers import PatchSampler

DRAWS = 3000
pytestmark = pytest.mark.usefixtures("nnunet_root")


def a_voxel_of_each_class(image, labels):
    labels[:] = 0
    labels[4, 16, 2], labels[5, 18, 17:19] = 1, 2


def mostly_ignored(image, labels):
    a_voxel_of_each_class(image, labels)
    labels[labels == 0] = 3
    labels[3, 14:17, 16] = 0


KINDS = {
    "classes": {"edit": a_voxel_of_each_class},
    "regions": {
        "edit": a_voxel_of_each_class,
        "labels": {"background": 0, "whole": [1, 2], "core": 2},
        "regions_class_order": [1, 2],
    },
    "ignore label": {"edit": mostly_ignored, "labels": LABELS | {"ignore": 3}},
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("loaded", "patch"), [((21, 20), (16, 16)), ((11, 19, 16), (10, 16, 16))])
def test_boxes_are_distributed_as_nnunets(kind, loaded, patch):
    make_dataset(labeled=2, unlabeled=0, **KINDS[kind])
    trainer = get_trainer_from_args("1", "2d", "all", "nnUNetTrainerSupervised", device=torch.device("cpu"))
    trainer.initialize()
    dataset, case = trainer.dataset_class(trainer.preprocessed_dataset_folder), trainer.data.training["case0"]()
    shape, random = case.image.shape[1:], np.random.default_rng(0)
    ours = PatchSampler(Cases(trainer.data.training), 6, loaded, patch, trainer.label_manager, 0.33)
    stock = nnUNetDataLoader(dataset, 6, loaded, patch, trainer.label_manager, 0.33)
    assert [stock.get_do_oversample(slot) for slot in range(6)].index(True) == ours.first_foreground_slot

    np.random.seed(0)
    for wanted in (False, True):
        given = (shape, wanted, case.properties["class_locations"]) if is_nnunet_2_8() else ("case0", shape, wanted)
        expected = np.array([np.transpose(stock.get_bbox(*given)) for _ in range(DRAWS)])
        found = np.array([ours.box(shape, case.locations, wanted, random) for _ in range(DRAWS)])
        assert (np.diff(found) == np.diff(expected)).all()
        for axis in range(3):
            if not is_nnunet_2_8():  # 2.9 lets a box around a voxel begin before any other can
                expected[:, axis, 0] = expected[:, axis, 0].clip(min=found[:, axis, 0].min())
            counts = [Counter(boxes[:, axis, 0]) for boxes in (found, expected)]
            assert counts[0].keys() == counts[1].keys()
            assert max(abs(counts[0][start] - counts[1][start]) for start in counts[0]) < 0.05 * DRAWS
