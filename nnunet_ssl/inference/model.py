"""The folds of a model in memory, with nnU-Net's steps before and after them."""

import copy
import inspect
import io
import warnings
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import torch
from nnunetv2.inference.export_prediction import convert_predicted_logits_to_segmentation_with_correct_shape
from nnunetv2.utilities.get_network_from_plans import get_network_from_plans
from nnunetv2.utilities.label_handling.label_handling import convert_labelmap_to_one_hot, determine_num_input_channels
from nnunetv2.utilities.plans_handling.plans_handler import PlansManager
from torch import Tensor, nn
lazy from nnunetv2.utilities.find_objects import recursive_find_trainer_class_by_name

from nnunet_ssl.engine.allocator import keep_freed_memory
from nnunet_ssl.engine.checkpoint import read_for_prediction
from nnunet_ssl.engine.prediction import predict_logits
from nnunet_ssl.errors import InputError
from nnunet_ssl.files import read_json
from nnunet_ssl.inference.model_folder import ModelFolder
from nnunet_ssl.networks.faster_layers import use_faster_layers

STOCK_TRAINER = "nnUNetTrainer"
Properties = dict[str, Any]  # what nnU-Net's preprocessing notes about a case, to undo it later


def trainer_class(name: str) -> Any:
    try:
        # The search names every folder that it looks into, and imports every trainer with its warnings.
        with redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore", category=FutureWarning):
            return recursive_find_trainer_class_by_name(name)
    except RuntimeError:
        raise InputError(f"nnU-Net does not find the trainer {name}. Check its name and nnUNet_extTrainer.") from None


def choose_device(name: str | None) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError("PyTorch finds no CUDA device. Use -device cpu.")
    return torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))


class Model:
    def __init__(self, folder: ModelFolder, device: torch.device, *, mirror: bool = True, tile_step: float = 0.5):
        self.folder, self.device, self.tile_step = folder, device, tile_step
        self.dataset_json = read_json(folder.path / "dataset.json")
        self.plans = PlansManager(read_json(folder.path / "plans.json"))
        self.labels = self.plans.get_label_manager(self.dataset_json)
        checkpoints = [read_for_prediction(file) for file in folder.checkpoints.values()]
        self.configuration = self.plans.get_configuration(checkpoints[0]["init_args"]["configuration"])
        self.mirror_axes = tuple(checkpoints[0].get("inference_allowed_mirroring_axes") or ()) if mirror else ()
        untrained = self._build(checkpoints[0])
        use_faster_layers(untrained)
        if device.type == "cpu":
            keep_freed_memory()
        self.networks = []
        for checkpoint in checkpoints:
            network = copy.deepcopy(untrained)
            network.load_state_dict(checkpoint["network_weights"])
            self.networks.append(network.to(device).eval())

    def preprocess(self, files: Sequence[Path], previous_stage: Path | None = None) -> tuple[Tensor, Properties]:
        """`files` are a case's channels, in the data set's own form."""
        image, segmentation, properties = self.configuration.preprocessor_class(verbose=False).run_case(
            list(map(str, files)),
            previous_stage and str(previous_stage),
            self.plans,
            self.configuration,
            self.dataset_json,
        )
        if previous_stage is not None:
            one_hot = convert_labelmap_to_one_hot(segmentation[0], self.labels.foreground_labels, image.dtype)
            image = np.vstack([image, one_hot])
        return torch.from_numpy(np.ascontiguousarray(image, np.float32)), properties

    def logits(self, image: Tensor) -> Tensor:
        """The mean over the folds."""
        total = self.logits_of(self.networks[0], image, self.mirror_axes)
        for network in self.networks[1:]:
            total += self.logits_of(network, image, self.mirror_axes)
        return total.div_(len(self.networks))

    def logits_of(self, network: Callable[[Tensor], Tensor], image: Tensor, mirror_axes: Sequence[int]) -> Tensor:
        # nnU-Net's own number formats, so that both give the same masks.
        dtype = torch.float16 if self.device.type == "cuda" else torch.float32
        patch_size = self.configuration.patch_size
        return predict_logits(
            network, image, patch_size, self.device, mirror_axes=mirror_axes, tile_step=self.tile_step, dtype=dtype
        )

    def write(self, logits: Tensor, properties: Properties, file: Path, *, probabilities: bool) -> np.ndarray | None:
        """Write the mask in the geometry that the case had before preprocessing; return the probabilities if asked."""
        restored = convert_predicted_logits_to_segmentation_with_correct_shape(
            logits, self.plans, self.configuration, self.labels, properties, probabilities, torch.get_num_threads()
        )
        mask, soft = restored if probabilities else (restored, None)
        self.plans.image_reader_writer_class().write_seg(mask, str(file), properties)
        return soft

    def _build(self, checkpoint: dict[str, Any]) -> nn.Module:
        configuration, trainer = self.configuration, checkpoint["trainer_name"]
        channels = determine_num_input_channels(self.plans, configuration, self.dataset_json)
        sizes = channels, self.labels.num_segmentation_heads
        from_plans = (
            configuration.network_arch_class_name,
            configuration.network_arch_init_kwargs,
            configuration.network_arch_init_kwargs_req_import,
        )
        # This spares the seconds that it takes to import any trainer.
        if trainer == STOCK_TRAINER or checkpoint.get("ssl_built_from_plans"):
            return get_network_from_plans(*from_plans, *sizes, allow_init=False, deep_supervision=False)
        build = trainer_class(trainer).build_network_architecture
        takes_managers = "plans_manager" in inspect.signature(build).parameters  # nnU-Net accepts an older form too
        return build(*((self.plans, configuration) if takes_managers else from_plans), *sizes, False)
