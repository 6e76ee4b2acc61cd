"""When the trainer saves, what it saves, and how a run starts or resumes."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from nnunetv2.training.nnUNetTrainer.nnUNetTrainer import nnUNetTrainer

from nnunet_ssl import ranks
from nnunet_ssl.data.layout import BEST_CHECKPOINT, FINAL_CHECKPOINT, LATEST_CHECKPOINT, checkpoint_files
from nnunet_ssl.engine import checkpoint as files
from nnunet_ssl.errors import InputError

from .cascade import PREVIOUS_STAGE_FOLDER

if TYPE_CHECKING:
    from .base import SSLTrainer


class Saver:
    def __init__(self, trainer: SSLTrainer) -> None:
        self.trainer = trainer
        self.folder = Path(trainer.output_folder)
        self.description: dict[str, Any] = {}  # of settings and data; empty until a run is resumed or begun
        self._loaded: tuple[str, dict[str, Any]] | None = None
        self._unsaved_best: dict[str, Any] | None = None
        self._saved_at = 0.0
        self._has_given_weights = False
        # -pretrained_weights loads into trainer.network and tells the trainer nothing.
        trainer.network.register_load_state_dict_post_hook(lambda *_: setattr(self, "_has_given_weights", True))

    def load(self, source: str | dict[str, Any]) -> None:
        """Take the deployed weights now. The training state waits for training, so --val works under any settings."""
        trainer = self.trainer
        checkpoint = source if isinstance(source, dict) else files.read_checkpoint(Path(source))
        name = "The checkpoint" if isinstance(source, dict) else source
        try:
            trainer.network.load_state_dict(checkpoint["network_weights"])
        except RuntimeError as error:
            raise InputError(f"{name} holds another network than the plans now describe: {error}") from None
        trainer.current_epoch, trainer._best_ema = checkpoint["current_epoch"], checkpoint["_best_ema"]
        trainer.inference_allowed_mirroring_axes = checkpoint["inference_allowed_mirroring_axes"]
        trainer.logger.load_checkpoint(checkpoint["logging"])
        self._loaded = name, checkpoint

    def restore_or_start(self) -> None:
        if self._loaded is not None:
            self._restore(*self._loaded)
            self._loaded = None
            return
        deployed = self.trainer.network.state_dict()
        # As in nnU-Net, the output layers are not taken over.
        given = {key: value for key, value in deployed.items() if ".seg_layers." not in key}
        for segmenter in self.trainer.method.segmenters:
            if self._has_given_weights:
                segmenter.network.load_state_dict(given, strict=False)
            elif hasattr(segmenter.network, "load_pretrained"):
                segmenter.network.load_pretrained()

    def set_aside_earlier_run(self) -> None:
        if ranks.rank() == 0 and not self.description:
            keep = [Path(self.trainer.log_file), self.folder / "wandb", self.folder / PREVIOUS_STAGE_FOLDER]
            if archive := files.set_aside_earlier_run(self.folder, keep):
                self.trainer.print_to_log_file(f"The earlier run was moved to {archive}. To continue a run, pass --c.")
        ranks.gather(None)

    def begin(self, description: dict[str, Any]) -> None:
        for change in files.changes(self.description, description):
            self.trainer.print_to_log_file(f"Changed since the checkpoint: {change}")
        self.description = description
        self._saved_at = self.trainer.schedule.seconds
        if ranks.rank() == 0:
            files.remove_partial_files(self.folder)
            # --c prefers the final checkpoint, which would hide the progress of a run that was made longer.
            if not self.trainer.schedule.finished:
                for final in checkpoint_files(self.folder / FINAL_CHECKPOINT):
                    final.replace((self.folder / LATEST_CHECKPOINT).with_suffix(final.suffix))
        ranks.gather(None)

    def after_step(self) -> None:
        if self.trainer.schedule.stopping:
            self.save_latest()
            self._exit()
        if self.trainer.settings.checkpoint_seconds and self._is_due():
            self.save_latest()

    def after_epoch(self) -> None:
        trainer = self.trainer
        score = float(trainer.logger.get_value("ema_fg_dice", -1))
        if trainer._best_ema is None or not score <= trainer._best_ema:
            trainer._best_ema = score
            weights = {key: value.to("cpu", copy=True) for key, value in trainer.network.state_dict().items()}
            self._unsaved_best = self._for_prediction() | {"network_weights": weights}
        if self._is_due() and not trainer.schedule.finished:
            self.save_latest()

    def save_latest(self) -> None:
        self.trainer.save_checkpoint(str(self.folder / LATEST_CHECKPOINT))

    def finish(self) -> None:
        self.trainer.save_checkpoint(str(self.folder / FINAL_CHECKPOINT))
        if ranks.rank() == 0 and (self.folder / FINAL_CHECKPOINT).exists():
            for latest in checkpoint_files(self.folder / LATEST_CHECKPOINT):
                latest.unlink(missing_ok=True)
        if any(ranks.gather(self.trainer.schedule.stop_requested)):
            self._exit()

    def save(self, path: Path) -> None:
        self._saved_at = self.trainer.schedule.seconds
        if ranks.rank() != 0 or self.trainer.disable_checkpointing:
            return
        state = {name: part.state_dict() for name, part in self.trainer.stateful_parts().items()}
        files.write_checkpoint(path, self._for_prediction() | {"ssl": state | {"description": self.description}})
        # Only after a whole checkpoint, because --c falls back on the best one, which has no training state.
        if self._unsaved_best is not None:
            files.write_checkpoint(self.folder / BEST_CHECKPOINT, self._unsaved_best)
            self._unsaved_best = None

    def catching_termination(self) -> AbstractContextManager[None]:
        """SIGTERM ends the run after the current step, with a checkpoint."""
        return _on_termination(lambda *_: setattr(self.trainer.schedule, "stop_requested", True))

    def terminating_at_once(self) -> AbstractContextManager[None]:
        """For long work between steps that has saved all it needs."""
        return _on_termination(lambda *_: sys.exit(128 + signal.SIGTERM))

    def _exit(self) -> None:
        self.trainer.print_to_log_file(f"Terminated after step {self.trainer.schedule.step}. Continue with --c.")
        ranks.gather(None)
        sys.exit(128 + signal.SIGTERM)

    def _is_due(self) -> bool:
        return self.trainer.schedule.seconds - self._saved_at >= self.trainer.settings.checkpoint_seconds

    def _restore(self, name: str, checkpoint: dict[str, Any]) -> None:
        if "ssl" not in checkpoint:
            raise InputError(f"{name} has no training state. Use it with -pretrained_weights, in place of --c.")
        self.description = checkpoint["ssl"]["description"]
        self.trainer.keep_choices(self.description)
        try:
            for key, part in self.trainer.stateful_parts().items():
                part.load_state_dict(checkpoint["ssl"][key])
        except RuntimeError as error:
            changed = "; ".join(files.changes(self.description, self.trainer.used_settings()))
            raise InputError(f"{name} does not fit the present settings ({changed}). Set them back.") from error

    def _for_prediction(self) -> dict[str, Any]:
        """nnU-Net's own keys in plain types, and a hint that spares our predictor the search for the trainer."""
        trainer = self.trainer
        whole_epochs = {key: values[: trainer.current_epoch] for key, values in trainer.logger.get_checkpoint().items()}
        return {
            "network_weights": trainer.network.state_dict(),
            "trainer_name": type(trainer).__name__,
            "ssl_built_from_plans": trainer.build_network_architecture is nnUNetTrainer.build_network_architecture,
            "init_args": trainer.my_init_kwargs | {"device": str(trainer.device)},
            "inference_allowed_mirroring_axes": trainer.inference_allowed_mirroring_axes,
            "current_epoch": trainer.current_epoch,
            "_best_ema": trainer._best_ema,
            "logging": {key: np.asarray(values).tolist() for key, values in whole_epochs.items()},
        }


@contextmanager
def _on_termination(handler: Callable[..., None]) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    earlier = signal.signal(signal.SIGTERM, handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, earlier)
