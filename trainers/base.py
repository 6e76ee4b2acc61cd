"""The trainer that joins a method and the engine to nnU-Net."""

import itertools
import math
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from nnunetv2.training.dataloading.nnunet_dataset import infer_dataset_class
from nnunetv2.training.nnUNetTrainer.nnUNetTrainer import nnUNetTrainer
from torch import Tensor
from tqdm import tqdm

from nnunet_ssl import ranks
from nnunet_ssl.augment.views import Views
from nnunet_ssl.data.layout import RUN_FILE
from nnunet_ssl.data.loader import BatchLoader, tensors_of
from nnunet_ssl.engine.monitor import EpochMonitor
from nnunet_ssl.engine.prediction import predict_logits
from nnunet_ssl.engine.schedule import Schedule, rate_share
from nnunet_ssl.engine.step import Engine
from nnunet_ssl.errors import InputError
from nnunet_ssl.files import write_json
from nnunet_ssl.methods.base import Method
from nnunet_ssl.networks.segmenter import Segmenter
from nnunet_ssl.settings.catalog import build, flattened
from nnunet_ssl.settings.store import SettingsStore

from . import run_settings
from .data import FoldData
from .epoch_log import EpochLog
from .saving import Saver
from .task import task_from_plans
from .validation import validate

VALIDATION_STEPS_PER_STEP = 1 / 25
STEPS_BETWEEN_CHECKS = 10
MOST_SKIPPED_IN_A_ROW = 20  # more than float16's loss scale needs to settle


class SSLTrainer(nnUNetTrainer):
    """A subclass names its `method_class`. Everything else is a setting."""

    method_class: ClassVar[type[Method]]
    dataloader_train: BatchLoader
    dataloader_val: BatchLoader
    current_epoch: int
    exit_training_flag = False  # nnU-Net 2.9 sets it on SIGUSR1

    def __init__(
        self,
        plans: dict[str, Any],
        configuration: str,
        fold: int | str,
        dataset_json: dict[str, Any],
        device: torch.device = torch.device("cuda"),  # noqa: B008 (nnU-Net's signature)
    ) -> None:
        plans.setdefault("continue_training", False)
        super().__init__(plans, configuration, fold, dataset_json, device)
        if device.type == "cpu":
            run_settings.limit_threads()
        plans_file = Path(self.preprocessed_dataset_folder_base, f"{self.plans_manager.plans_name}.json")
        self.setting_values = SettingsStore(plans_file, plans).values(configuration)
        self.settings = run_settings.resolve(
            self.setting_values,
            planned_batch=self.configuration_manager.batch_size,
            nnunet_compiles=self._do_i_compile(),
        )
        self.method_settings: Any = build(self.method_class.Settings, self.setting_values)
        self.num_epochs = self.settings.epochs
        self.num_iterations_per_epoch = self.settings.steps_per_epoch
        self.num_val_iterations_per_epoch = math.ceil(self.settings.steps_per_epoch * VALIDATION_STEPS_PER_STEP)
        self.initial_lr, self.weight_decay = self.settings.learning_rate, self.settings.weight_decay
        self.batch_size = self.settings.labeled_batch
        self.was_initialized = False

    def initialize(self) -> None:
        if not Path(self.preprocessed_dataset_folder).is_dir():
            raise InputError(f"{self.preprocessed_dataset_folder} does not exist. Preprocess this configuration first.")
        self.dataset_class = infer_dataset_class(self.preprocessed_dataset_folder)
        angles, thick_slices, size, axes = self.configure_rotation_dummyDA_mirroring_and_inital_patch_size()
        self.mirror_axes = self.inference_allowed_mirroring_axes = axes if self.settings.mirror else None
        self.task = task_from_plans(
            self.plans_manager,
            self.configuration_manager,
            self.dataset_json,
            has_thick_slices=thick_slices,
            largest_rotation=angles[1],
            mirror_axes=self.mirror_axes or (),
            largest_hue_shift=self.settings.strong_hue,
        )
        self.num_input_channels = self.task.input_channels
        # With an even margin, a view that is neither rotated nor scaled falls on whole voxels.
        self.data = FoldData(self, [int(a + (a - b) % 2) for a, b in zip(size, self.task.patch_size, strict=True)])

        torch.manual_seed(self.settings.seed)
        self.method = self.method_class(self._new_network, self.task, self.method_settings)
        self.engine = Engine(
            self.method,
            Views(self.task, self.settings, self.method.warps_weak_view),
            self.settings,
            self.device,
            stock_batch=math.ceil(self.configuration_manager.batch_size / ranks.world_size()),
            log=self.print_to_log_file,
        )
        self.network, self.optimizer = self.method.deployed.network, self.engine.optimizer.sgd
        self.schedule = Schedule(self.settings, self.method.step_cost)
        self.monitor = EpochMonitor(self.task, self.device)
        self.epoch_log = EpochLog(self)
        self.saver = Saver(self)
        self.was_initialized = True

    def run_training(self) -> None:
        self.on_train_start()
        with closing(self.dataloader_train), self.saver.catching_termination():
            while not self.schedule.finished or self.monitor.steps:
                self._run_epoch()
            self.on_train_end()

    def on_train_start(self) -> None:
        if not self.was_initialized:
            self.initialize()
        self.saver.restore_or_start()
        self.inference_allowed_mirroring_axes = self.mirror_axes
        self.data.check(with_unlabeled=self.method.uses_unlabeled)
        self.saver.set_aside_earlier_run()
        super().on_train_start()
        self.saver.begin(self.used_settings() | self.data.description())
        self.logger.update_config({"ssl": self.used_settings()})
        if ranks.rank() == 0:
            write_json(Path(self.output_folder, RUN_FILE), run_settings.run_record(self.used_settings(), self.device))
        if self.settings.memory_gb:  # refuses too small a budget now, and not after the supervised start
            self.engine.prepare(tensors_of(next(self.dataloader_train)))
        self.schedule.start_clock()

    def get_dataloaders(self) -> tuple[BatchLoader, BatchLoader]:
        training, validation = self.data.loaders(self.settings)
        if self.method.uses_unlabeled:
            training.unlabeled = self.data.unlabeled_sampler(
                self.data.unlabeled, self.settings, self.monitor.foreground
            )
        self._unlabeled = training.unlabeled
        return training, validation

    def do_split(self) -> tuple[list[str], list[str]]:
        if not self.was_initialized:
            self.initialize()
        return self.data.split

    def on_train_epoch_start(self) -> None:
        self.method.train()
        self.dataloader_train.seek(self.schedule.step)
        self.print_to_log_file("")
        self.print_to_log_file(f"Epoch {self.current_epoch}")
        peak = self.settings.muon_rate if self.settings.optimizer == "muon" else self.settings.learning_rate
        self.print_to_log_file(f"Current learning rate: {peak * self._rate_share():.5f}")
        self.logger.log("lrs", peak * self._rate_share(), self.current_epoch)

    def before_step(self) -> None:
        """Unlabelled patches join after the supervised start."""
        wanted = None if self.schedule.in_start else self._unlabeled
        if self.dataloader_train.unlabeled is not wanted:
            self.dataloader_train.use_unlabeled(wanted, self.schedule.step)
            if wanted is None:
                steps = self.settings.supervised_steps
                self.print_to_log_file(f"Labelled patches alone for {steps} steps or half the run.")

    def train_step(self, batch: dict[str, Any]) -> dict[str, Tensor]:
        seed = np.random.SeedSequence([self.settings.seed or 0, ranks.rank(), self.schedule.step]).generate_state(1)
        report = self.engine.step(
            tensors_of(batch),
            progress=self.schedule.method_progress,
            rate_share=self._rate_share(),
            seed=int(seed[0]),
        )
        self.monitor.add(report, batch.get("unlabeled_draws", ()))
        self.schedule.stop_requested |= self.exit_training_flag
        self.schedule.advance()
        if self.schedule.step % STEPS_BETWEEN_CHECKS == 0 or self.schedule.finished:
            self._stop_if_not_finite(report.values, batch)
        return {"loss": report.values["loss"].clone()}

    def on_train_epoch_end(self, train_outputs: list[dict[str, Tensor]]) -> None:
        """The monitor has the losses already, also those from before an interruption."""

    @torch.no_grad()
    def validation_step(self, batch: dict[str, Any]) -> dict[str, Any]:
        labels = self.task.labels
        target = labels.target(batch["target"].to(self.device))
        with torch.compiler.set_stance("force_eager"):  # compiling would take longer than these few passes
            levels = self.method.deployed(batch["data"].to(self.device))
            loss = self.method.supervised_loss(levels, target)
        predicted = labels.decide(labels.probabilities(levels[0]))[0] & target.mask
        wanted = target.positive & target.mask
        outcomes = {"tp_hard": predicted & wanted, "fp_hard": predicted & ~wanted, "fn_hard": ~predicted & wanted}
        counts = {key: v[:, labels.foreground].flatten(2).sum((0, 2)).cpu().numpy() for key, v in outcomes.items()}
        return {"loss": loss.item(), **counts}

    def on_validation_epoch_end(self, val_outputs: list[dict[str, Any]]) -> None:
        self.epoch_log.validation_outputs = val_outputs
        with np.errstate(invalid="ignore"):  # a class may be absent
            super().on_validation_epoch_end(val_outputs)

    def on_epoch_end(self) -> None:
        self.schedule.read_clock()
        self.epoch_log.end_epoch()
        self.current_epoch += 1
        self.saver.after_epoch()

    def on_train_end(self) -> None:
        self.saver.finish()
        self.epoch_log.plot()
        self.engine.release()
        self.print_to_log_file("Training done.")

    def save_checkpoint(self, filename: str) -> None:
        self.saver.save(Path(filename))

    def load_checkpoint(self, filename_or_checkpoint: str | dict[str, Any]) -> None:
        if not self.was_initialized:
            self.initialize()
        self.saver.load(filename_or_checkpoint)

    def perform_actual_validation(self, save_probabilities: bool = False) -> None:
        validate(self, self.data.validation, self.predict, save_probabilities)

    def predict(self, inputs: np.ndarray, *, mirrored: bool = True) -> Tensor:
        """The deployed network's logits for a whole preprocessed case."""
        return predict_logits(
            self.network.eval(),
            torch.from_numpy(inputs),
            self.task.patch_size,
            self.device,
            mirror_axes=self.inference_allowed_mirroring_axes if mirrored and self.settings.mirror else None,
            dtype=self.engine.execution.dtype,
        )

    def set_deep_supervision_enabled(self, enabled: bool) -> None:
        self.network.decoder.deep_supervision = enabled

    def plot_network_architecture(self) -> None:
        """nnU-Net's version needs a package that it does not install, and logs an error without it."""

    def used_settings(self) -> dict[str, Any]:
        return flattened(self.settings, self.method_settings)

    def stateful_parts(self) -> dict[str, Any]:
        """What a checkpoint holds besides the deployed weights. Each part has state_dict and load_state_dict."""
        return {"engine": self.engine, "schedule": self.schedule, "monitor": self.monitor, "log": self.epoch_log}

    def decay_progress(self) -> float:
        """How far the learning rate has decayed."""
        return self.schedule.decay_progress

    def keep_choices(self, earlier: Mapping[str, Any]) -> None:
        """Before the state of a run with these `earlier` settings is loaded."""
        settings = run_settings.resumed(self.settings, self.setting_values, earlier)
        if settings != self.settings:
            self.settings, self.schedule = settings, Schedule(settings, self.method.step_cost)
            self.engine.choose_optimizer(settings)
            self.optimizer = self.engine.optimizer.sgd

    def _run_epoch(self) -> None:
        self.on_epoch_start()
        self.on_train_epoch_start()
        steps, losses = self.num_iterations_per_epoch, []
        hidden = None if ranks.rank() == 0 else True  # None: shown on a terminal only
        with tqdm(
            desc=f"Epoch {self.current_epoch}", initial=self.monitor.steps, total=steps, leave=False, disable=hidden
        ) as bar:
            while self.monitor.steps < steps and not self.schedule.finished:
                self.before_step()
                losses.append(self.train_step(next(self.dataloader_train)))
                bar.update()
                self.saver.after_step()
        self.on_train_epoch_end(losses)
        self.on_validation_epoch_start()
        self.dataloader_val.seek(0)  # the same patches every time, so that epochs can be compared
        batches = itertools.islice(self.dataloader_val, self.num_val_iterations_per_epoch)
        self.on_validation_epoch_end([self.validation_step(batch) for batch in batches])
        self.on_epoch_end()

    def _rate_share(self) -> float:
        return rate_share(self.settings, self.schedule.step, self.decay_progress())

    def _new_network(self) -> Segmenter:
        network = self.build_network_architecture(
            self.plans_manager,
            self.configuration_manager,
            self.task.input_channels,
            self.label_manager.num_segmentation_heads,
            self.enable_deep_supervision,
        )
        return Segmenter(network)

    def _stop_if_not_finite(self, values: dict[str, Tensor], batch: dict[str, Any]) -> None:
        skipped = int(self.engine.optimizer.skipped_in_a_row)
        if skipped < MOST_SKIPPED_IN_A_ROW and not (self.schedule.finished and skipped == self.schedule.step):
            return
        cases = {
            draw.case
            for prefix in ("", "unlabeled_")
            for draw, patch in zip(batch.get(f"{prefix}draws", ()), batch.get(f"{prefix}data", ()), strict=True)
            if not patch.isfinite().all()
        }
        terms = [name for name, value in values.items() if not value.isfinite()] or ["the gradient"]
        cause = (
            f"The preprocessed case(s) {', '.join(sorted(cases))} hold NaN or infinite values."
            if cases
            else "Lower muon_rate and learning_rate, or set precision=float32."
        )
        raise InputError(f"{skipped} steps in a row were not finite ({', '.join(terms)}) and were skipped. {cause}")
