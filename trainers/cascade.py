"""The cascade: the full-resolution stage also sees the low-resolution stage's prediction of each case."""

from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from batchgeneratorsv2.transforms.utils.compose import ComposeTransforms
from nnunetv2.inference.export_prediction import resample_and_save
from nnunetv2.training.dataloading.nnunet_dataset import nnUNetDatasetBlosc2
from nnunetv2.training.nnUNetTrainer.nnUNetTrainer import nnUNetTrainer
from torch import Tensor

from nnunet_ssl import ranks
from nnunet_ssl.data.case_files import openers
from nnunet_ssl.data.layout import FINAL_CHECKPOINT, find_checkpoint
from nnunet_ssl.data.unlabeled import Stamp, UnlabeledCache
from nnunet_ssl.engine.checkpoint import read_checkpoint
from nnunet_ssl.engine.prediction import predict_logits
from nnunet_ssl.errors import InputError
from nnunet_ssl.files import atomic
from nnunet_ssl.settings.store import lineage

PREVIOUS_STAGE_FOLDER = "unlabeled_previous_stage"


def labeled_previous_stage(trainer: nnUNetTrainer, cases: Collection[str]) -> str:
    """Where the earlier stage's validation left its predictions, under this configuration's name or a parent's."""
    root = Path(trainer.folder_with_segs_from_previous_stage).parent
    for name in lineage(trainer.plans_manager.plans, trainer.configuration_name):
        if all(any((root / name / (case + ending)).exists() for ending in (".b2nd", ".npz")) for case in cases):
            return str(root / name)
    raise InputError(
        f"{root} lacks the earlier stage's predictions of some labelled cases. First train every fold of "
        f"{trainer.configuration_manager.previous_stage_name} with {type(trainer).__name__}."
    )


def predict_previous_stage(trainer: nnUNetTrainer, cases: Sequence[str], stamps: Mapping[str, Stamp]) -> str:
    """Predict unlabelled cases with the earlier stage of the same fold, which has not seen its validation patients."""
    earlier_stage = Path(trainer.folder_with_segs_from_previous_stage).parents[1]
    model = find_checkpoint(earlier_stage / f"fold_{trainer.fold}" / FINAL_CHECKPOINT)
    if not model.exists():
        raise InputError(f"The unlabelled cases need the earlier stage's model, {model}. Train that fold first.")
    plans = trainer.plans_manager
    coarse = plans.get_configuration(trainer.configuration_manager.previous_stage_name)
    cache = UnlabeledCache(plans, coarse, trainer.dataset_json)
    cache.update(trainer.print_to_log_file)
    folder = Path(trainer.output_folder, PREVIOUS_STAGE_FOLDER)
    folder.mkdir(exist_ok=True)

    checkpoint = read_checkpoint(model)
    heads = trainer.label_manager.num_segmentation_heads
    network = trainer.build_network_architecture(plans, coarse, len(coarse.normalization_schemes), heads, False)
    network.load_state_dict(checkpoint["network_weights"])
    network.to(trainer.device).eval()
    own_cases = list(cases[ranks.rank() :: ranks.world_size()])
    for name, open_case in openers(nnUNetDatasetBlosc2(str(cache.folder), own_cases)).items():
        made_from = f"{model.stat().st_mtime_ns} {stamps[name]['digest']}"
        receipt = folder / f"{name}.txt"
        if receipt.exists() and receipt.read_text() == made_from:
            continue
        case = open_case()
        mirror_axes = checkpoint["inference_allowed_mirroring_axes"]
        logits = predict_logits(
            network, torch.from_numpy(case.image[:]), coarse.patch_size, trainer.device, mirror_axes=mirror_axes
        )
        with atomic(receipt) as staged:
            save_for_next_stage(
                trainer, coarse, logits, case.properties, stamps[name]["shape"][1:], staged.with_name(name)
            )
            staged.write_text(made_from)
    ranks.gather(None)
    return str(folder)


def save_for_next_stage(
    trainer: nnUNetTrainer,
    configuration: Any,
    logits: Tensor,
    properties: dict[str, Any],
    shape: Sequence[int],
    stem: Path,
    dataset_class: Any = nnUNetDatasetBlosc2,
) -> None:
    plans, threads = trainer.plans_manager, torch.get_num_threads()
    resample_and_save(
        logits, shape, str(stem), plans, configuration, properties, trainer.dataset_json, threads, dataset_class
    )


def prior_degradation(trainer: nnUNetTrainer) -> Callable[[Tensor], Tensor]:
    """nnU-Net's own damage to the earlier prediction, so that the network learns not to trust it."""
    transforms = trainer.get_training_transforms(
        trainer.configuration_manager.patch_size,
        rotation_for_DA=(0, 0),
        deep_supervision_scales=None,
        mirror_axes=(),
        do_dummy_2d_data_aug=False,
        is_cascaded=True,
        foreground_labels=trainer.label_manager.foreground_labels,
    ).transforms
    one_hot_step = [type(transform).__name__ for transform in transforms].index("MoveSegAsOneHotToDataTransform")
    degrade = ComposeTransforms(transforms[one_hot_step + 1 :])
    return lambda inputs: degrade(image=inputs)["image"]
