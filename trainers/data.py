"""The part of the base trainer that finds a fold's cases and loads them."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from nnunetv2.training.dataloading.nnunet_dataset import nnUNetDatasetBlosc2
from nnunetv2.training.nnUNetTrainer.nnUNetTrainer import nnUNetTrainer
from nnunetv2.utilities.default_n_proc_DA import get_allowed_n_proc_DA

from nnunet_ssl.data import fold_cases
from nnunet_ssl.data.case_files import openers
from nnunet_ssl.data.case_table import CaseTable
from nnunet_ssl.data.cases import Cases, Openers
from nnunet_ssl.data.foreground import ForegroundIndex
from nnunet_ssl.data.layout import UNLABELED_FOLDER
from nnunet_ssl.data.loader import BatchLoader
from nnunet_ssl.data.samplers import PatchSampler, UnlabeledSampler
from nnunet_ssl.data.unlabeled import UnlabeledCache, raw_folder
from nnunet_ssl.errors import InputError
from nnunet_ssl.settings.training import TrainingSettings

from . import cascade


class FoldData:
    """The cases of a trainer's fold. Nothing is read before it is asked for."""

    def __init__(self, trainer: nnUNetTrainer, loaded_size: Sequence[int]) -> None:
        self.trainer = trainer
        self.loaded_size = loaded_size
        self.preprocessed = Path(trainer.preprocessed_dataset_folder_base)
        self.unlabeled_digests: dict[str, str] = {}

    @cached_property
    def table(self) -> CaseTable:
        return fold_cases.case_table(raw_folder(self.trainer.plans_manager), self.preprocessed)

    @cached_property
    def split(self) -> tuple[list[str], list[str]]:
        trainer = self.trainer
        cases = sorted(trainer.dataset_class.get_identifiers(trainer.preprocessed_dataset_folder))
        if trainer.fold == "all":
            return cases, cases
        return fold_cases.split(self.preprocessed, cases, trainer.fold, self.table)

    @cached_property
    def training(self) -> Openers:
        return self._labeled(self.split[0])

    @cached_property
    def validation(self) -> Openers:
        return self._labeled(self.split[1])

    @cached_property
    def unlabeled(self) -> Openers:
        trainer = self.trainer
        cache = UnlabeledCache(trainer.plans_manager, trainer.configuration_manager, trainer.dataset_json)
        stamps = cache.update(trainer.print_to_log_file)
        names = fold_cases.without_held_out(stamps, {} if trainer.fold == "all" else self.validation, self.table)
        self.unlabeled_digests = {name: stamps[name]["digest"] for name in names}
        parts = fold_cases.ignored_parts(self.training, trainer.label_manager.ignore_label)
        if not names and not parts:
            folder = (
                raw_folder(trainer.plans_manager) or Path("$nnUNet_raw", self.preprocessed.name)
            ) / UNLABELED_FOLDER
            held_out = f" All {len(stamps)} that are there belong to held-out patients." if stamps else ""
            raise InputError(
                f"{type(trainer).__name__} needs unlabelled cases. Put them in {folder}, named as in imagesTr "
                f"(CASE_0000{trainer.dataset_json['file_ending']}), with no label files.{held_out}"
            )
        trainer.print_to_log_file(
            f"Unlabelled data: {len(names)} cases and the ignored voxels of {len(parts)} labelled ones. "
            f"{len(stamps) - len(names)} cases of held-out patients are left out."
        )
        previous = cascade.predict_previous_stage(trainer, names, stamps) if trainer.is_cascaded and names else None
        return openers(nnUNetDatasetBlosc2(str(cache.folder), names, previous)) | parts

    def check(self, *, with_unlabeled: bool) -> None:
        """Find and preprocess everything now, so that bad input stops a run before it touches the results."""
        _ = self.training, self.validation, self.unlabeled if with_unlabeled else None

    def loaders(self, settings: TrainingSettings) -> tuple[BatchLoader, BatchLoader]:
        """For training, with labelled patches only at first, and for the validation after each epoch."""
        trainer = self.trainer
        assert settings.seed is not None
        share = trainer.oversample_foreground_percent
        training = PatchSampler(
            *self._sampling(self.training, settings.labeled_batch, self.loaded_size, share),
            pin_memory=trainer.device.type == "cuda",
            degrade_prior=cascade.prior_degradation(trainer) if trainer.is_cascaded else None,
        )
        patch_size = trainer.configuration_manager.patch_size
        validation = PatchSampler(*self._sampling(self.validation, settings.labeled_batch, patch_size, share))
        return (
            BatchLoader(training, None, seed=settings.seed, workers=get_allowed_n_proc_DA()),
            BatchLoader(validation, None, seed=0, workers=0),
        )

    def unlabeled_sampler(self, cases: Openers, settings: TrainingSettings, seen: ForegroundIndex) -> UnlabeledSampler:
        share = self.trainer.oversample_foreground_percent if settings.foreground_sampling else 0
        return UnlabeledSampler(
            *self._sampling(cases, settings.unlabeled_batch, self.loaded_size, share),
            foreground=seen,
            pin_memory=self.trainer.device.type == "cuda",
        )

    def description(self) -> dict[str, Any]:
        """Enough to tell, on resuming, whether the data have changed."""
        folder = Path(self.trainer.preprocessed_dataset_folder)
        sizes = {file.name: file.stat().st_size for file in folder.iterdir()}
        endings = (".b2nd", "_seg.b2nd", ".npz")
        return {
            "training cases": {name: [sizes.get(name + ending) for ending in endings] for name in self.training},
            "validation cases": dict.fromkeys(self.validation),
            "unlabelled cases": self.unlabeled_digests,
        }

    def _labeled(self, names: list[str]) -> Openers:
        trainer = self.trainer
        previous = cascade.labeled_previous_stage(trainer, names) if trainer.is_cascaded else None
        return openers(trainer.dataset_class(trainer.preprocessed_dataset_folder, list(names), previous))

    def _sampling(self, cases: Openers, batch: int | None, size: Sequence[int], share: float) -> tuple[Any, ...]:
        patch_size = self.trainer.configuration_manager.patch_size
        return Cases(cases), batch, size, patch_size, self.trainer.label_manager, share
