"""nnU-Net's planners, given the geometry of all images and the memory that a semi-supervised step needs."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from nnunetv2.experiment_planning.experiment_planners.default_experiment_planner import ExperimentPlanner
from nnunetv2.experiment_planning.experiment_planners.residual_unets.residual_encoder_unet_planners import (
    ResEncUNetPlanner,
)

from nnunet_ssl.data.layout import root_folder
from nnunet_ssl.engine.memory import GB, NNUNET_TARGET
from nnunet_ssl.errors import InputError

from . import fingerprint, plans_file
from .memory import StepMemory, step_memory
from .network_choice import Architecture, NetworkChoice

FEW_LABELED_CASES = 100
NARROW_WIDTH, STOCK_WIDTH = 16, 32
SMALLEST_BATCH, LARGEST_BATCH = 2, 8  # of each kind, labelled and unlabelled
USABLE_SHARE = 0.85  # the rest of a GPU goes to CUDA itself and to fragmentation
# These back-propagate through two networks at once.
TWO_NETWORK_TRAINERS = ("nnUNetTrainerUDSMT", "nnUNetTrainerCPS")

Configuration = dict[str, Any]


class SSLPlanner(ExperimentPlanner):
    default_plans_name: ClassVar[str] = "nnUNetSSLPlans"
    default_trainer: ClassVar[str] = "nnUNetTrainerSSL"
    default_network: ClassVar[str] = "planned"
    recipe: ClassVar[Mapping[str, Any]] = {}

    def __init__(
        self,
        dataset: str | int,
        *,
        memory_gb: float = NNUNET_TARGET / GB,
        preprocessor_name: str = "DefaultPreprocessor",
        plans_name: str | None = None,
        spacing: Sequence[float] | None = None,
        network: NetworkChoice | None = None,
        trainer: str | None = None,
        workers: int | None = None,
        clean: bool = False,
    ) -> None:
        """nnU-Net's fingerprint must exist. `spacing` has three values, or two that leave the slices as they are."""
        self.network = network or NetworkChoice(self.default_network)
        super().__init__(dataset, memory_gb, preprocessor_name, plans_name or self.plans_name_for(self.network))
        self.trainer = trainer or self.default_trainer
        self.preprocessed = root_folder("nnUNet_preprocessed") / self.dataset_name
        self.unlabeled = fingerprint.unlabeled_geometries(
            Path(self.raw_dataset_folder),
            self.preprocessed,
            self.determine_reader_writer(),
            workers=workers,
            clean=clean,
        )
        self.dataset_fingerprint: dict[str, Any] = fingerprint.pooled(self.dataset_fingerprint, self.unlabeled)
        self.dataset_json["numTraining"] = len(self.dataset)

        self.axis_order = super().determine_transpose()  # before a given spacing can hide which axis the slices are
        if spacing:
            target = self.determine_fullres_target_spacing()
            given = target.copy()
            given[sorted(self.axis_order[0][-len(spacing) :])] = spacing
            is_flat = np.max(self.dataset_fingerprint["shapes_after_crop"], axis=0) == 1
            self.overwrite_target_spacing = np.where(is_flat, target, given).tolist()

        few_labels = len(self.dataset) < FEW_LABELED_CASES
        self.UNet_base_num_features = self.network.base_width or (NARROW_WIDTH if few_labels else STOCK_WIDTH)
        self.UNet_max_features_2d: int = self.UNet_max_features_2d * self.UNet_base_num_features // STOCK_WIDTH
        self.UNet_max_features_3d: int = self.UNet_max_features_3d * self.UNet_base_num_features // STOCK_WIDTH
        # nnU-Net shrinks the patch until the estimate is below this reference. Both are bytes here.
        self.budget = USABLE_SHARE * memory_gb * GB
        self.UNet_reference_val_2d = self.UNet_reference_val_3d = self.budget
        self.UNet_reference_val_corresp_GB = memory_gb
        self.UNet_reference_val_corresp_bs_2d = self.UNet_reference_val_corresp_bs_3d = 2

    @classmethod
    def plans_name_for(cls, network: NetworkChoice) -> str:
        """Another network gets other plans, and so a results folder of its own."""
        name = None if network.name == cls.default_network else network.name
        parts = [cls.default_plans_name, name, network.encoder, network.attention]
        return "_".join(filter(None, parts)).replace("+", "plus")

    def determine_transpose(self) -> tuple[list[int], list[int]]:
        return self.axis_order

    def generate_data_identifier(self, configuration_name: str) -> str:
        """Never nnUNetPlans_*, which nnU-Net's residual planner shares with the plain one: our spacing differs."""
        return f"{self.plans_identifier}_{configuration_name}"

    def static_estimate_VRAM_usage(
        self, patch_size: Sequence[int], inputs: int, outputs: int, name: str, arguments: Any, imported: Any
    ) -> float:
        """The bytes of a step at the smallest batch."""
        if not self.supports(len(patch_size)):
            return 1
        if min(patch_size) < 1 or len(arguments["strides"]) < 2:
            raise InputError(
                f"No patch fits: {self.UNet_vram_target_GB:g} GB is too little for this network, or the images are "
                "too small to pool. Raise -gpu_memory_target, or lower -base_width or the target spacing."
            )
        planned = {"network_class_name": name, "arch_kwargs": arguments, "_kw_requires_import": imported}
        networks = 2 if self.trainer in TWO_NETWORK_TRAINERS else 1
        return self._memory(*self.network.adapt(patch_size, planned)).of(networks * 2 * SMALLEST_BATCH)

    def get_plans_for_configuration(
        self, spacing: np.ndarray, median_shape: Sequence[int], data_identifier: str, voxels: float, _cache: dict
    ) -> Configuration:
        if not self.supports(len(spacing)):  # nnU-Net wants it all the same; `save_plans` drops it
            return SSLPlanner.layout(self, spacing, median_shape, data_identifier, _cache)
        plan = self.layout(spacing, median_shape, data_identifier, _cache)
        plan["patch_size"], plan["architecture"] = self.network.adapt(plan["patch_size"], plan["architecture"])
        images = voxels / math.prod(median_shape)  # labelled volumes, or slices in 2D
        patches_each = math.prod(plan["median_image_size_in_voxels"]) / math.prod(plan["patch_size"])
        labeled, unlabeled = self.batches(plan, labeled_patches=round(images * max(1, patches_each)))
        # Users of nnU-Net edit batch_size, so the recipe repeats no number that follows from it.
        plan["batch_size"], plan["ssl"] = labeled, dict(self.recipe)
        if unlabeled != labeled:
            plan["ssl"]["unlabeled_batch"] = unlabeled
        if self.UNet_vram_target_GB * GB > NNUNET_TARGET:  # up to which the engine goes unasked
            plan["ssl"]["memory_gb"] = self.UNet_vram_target_GB
        return plan

    def layout(
        self, spacing: np.ndarray, median_shape: Sequence[int], data_identifier: str, cache: dict
    ) -> Configuration:
        """nnU-Net's configuration, with the largest patch that fits at the smallest batch."""
        return super().get_plans_for_configuration(spacing, median_shape, data_identifier, 0, cache)

    def batches(self, plan: Configuration, labeled_patches: int) -> tuple[int, int]:
        """Labelled and unlabelled patches per step. They grow only while every method still fits."""
        room = self._memory(plan["patch_size"], plan["architecture"]).patches_within(self.budget)
        unlabeled = max(SMALLEST_BATCH, min(room // 4, LARGEST_BATCH))  # two kinds, through two networks
        return max(SMALLEST_BATCH, min(unlabeled, labeled_patches)), unlabeled

    def supports(self, dimensions: int) -> bool:
        return self.network.supports(dimensions)

    def save_plans(self, plans: dict[str, Any]) -> None:
        plans["configurations"] = {
            name: plan for name, plan in plans["configurations"].items() if self.supports(2 if name == "2d" else 3)
        }
        if not plans["configurations"]:
            raise InputError(f"{type(self).__name__} plans in 3D, but the images of {self.dataset_name} are 2D.")
        self.outdated = plans_file.save(self.preprocessed, plans, self.dataset_json)

    def _memory(self, patch_size: Sequence[int], architecture: Architecture) -> StepMemory:
        channels = self.dataset_json.get("channel_names") or self.dataset_json["modality"]
        return step_memory(architecture, patch_size, len(channels), len(self.dataset_json["labels"]))


class SSLResEncPlanner(SSLPlanner, ResEncUNetPlanner):
    default_plans_name = "nnUNetSSLResEncPlans"
