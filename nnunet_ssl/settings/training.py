"""The settings that all methods share."""

from dataclasses import dataclass
from typing import Literal

from nnunet_ssl.errors import InputError
from nnunet_ssl.settings.fields import setting

DEFAULT_EPOCHS = 80
DEFAULT_SCALE_DECAY = 3e-3
# What the checkpoints and papers' recipes of 0.1.0 mean, which had no such settings.
UNRECORDED_IN_0_1 = {"optimizer": "sgd", "supervised_steps": 0}


@dataclass(frozen=True)
class TrainingSettings:
    epochs: int | None = setting(
        None, f"Length of the run. Auto: {DEFAULT_EPOCHS}, or no limit when minutes is set.", minimum=1
    )
    steps_per_epoch: int = setting(250, "Optimisation steps in an epoch.", minimum=1)
    minutes: float | None = setting(
        None, "Wall-clock budget for the whole schedule. With epochs too, the shorter one counts.", minimum=0.01
    )
    seed: int | None = setting(
        None, "Seeds weights, sampling and augmentation. Auto: drawn, and recorded.", minimum=0, maximum=2**32 - 1
    )
    labeled_batch: int | None = setting(
        None, "Labelled patches per step, over all GPUs. Auto: the plans' batch size.", minimum=1, maximum=4096
    )
    unlabeled_batch: int | None = setting(
        None, "Unlabelled patches per step, over all GPUs. Auto: the plans' batch size.", minimum=1, maximum=4096
    )
    memory_gb: float | None = setting(
        None,
        "Memory for training, per device. Auto: what plain nnU-Net needs for these plans, at least its 8 GB target, "
        "at most what the GPU has free.",
        minimum=0.01,
    )
    mirror: bool = setting(True, "Mirroring, in training and in prediction. Turn it off for left and right organs.")
    augmentation: Literal["nnunet", "weak"] = setting("nnunet", "For labelled patches: nnU-Net's, or the weak view.")
    weak_rotation: float = setting(20.0, "Largest rotation of the weak view, in degrees.", minimum=0, maximum=180)
    weak_crop_min: float = setting(0.0, "Least share of each side that the weak view crops.", minimum=0, maximum=0.9)
    weak_crop_max: float = setting(0.2, "Most of each side that the weak view crops.", minimum=0, maximum=0.9)
    strong_hue: float = setting(0.05, "Largest shift of hue in strong views of RGB, in turns.", minimum=0, maximum=0.5)
    foreground_sampling: bool = setting(True, "Draw a third of the unlabelled patches around predicted foreground.")
    optimizer: Literal["muon", "sgd"] | None = setting(
        None, "Muon moves the convolution kernels and leaves the rest to SGD. Auto: muon, unless learning_rate is set."
    )
    muon_rate: float = setting(0.03, "Peak learning rate of Muon.", minimum=0)
    muon_decay: float = setting(0.15, "Muon's weight decay, per unit of its learning rate.", minimum=0)
    scale_decay: float | None = setting(
        None,
        "With Muon: SGD's weight decay for the norms, biases and output layers beside its kernels. "
        f"Auto: {DEFAULT_SCALE_DECAY}, or weight_decay if that is set.",
        minimum=0,
    )
    learning_rate: float = setting(0.1, "Peak learning rate of SGD. Both rates decay polynomially to zero.", minimum=0)
    momentum: float = setting(0.9, "Momentum of both optimisers.", minimum=0, maximum=0.9999)
    nesterov: bool = setting(True, "Nesterov's form of momentum.")
    weight_decay: float = setting(1e-4, "Weight decay of SGD, where scale_decay does not apply.", minimum=0)
    warmup_steps: int = setting(100, "Steps of rising learning rate; never more than a tenth of the run.", minimum=0)
    supervised_steps: int = setting(
        1500, "Steps on labelled patches alone, before a method begins; never more than half of the run.", minimum=0
    )
    precision: Literal["mixed", "float32"] = setting("mixed", "Mixed: 16 bits on GPUs and on CPUs that have bfloat16.")
    compile: bool | None = setting(
        None, "torch.compile. Auto: where nnU-Net would use it, but not in a short run unless nnUNet_compile is set."
    )
    cuda_graph: bool = setting(True, "On a single GPU, replay the whole step as one CUDA graph.")
    checkpoint_seconds: float = setting(300.0, "Least time between checkpoints. 0: after every epoch.", minimum=0)

    def __post_init__(self) -> None:
        if self.weak_crop_min > self.weak_crop_max:
            raise InputError(f"weak_crop_min ({self.weak_crop_min}) exceeds weak_crop_max ({self.weak_crop_max}).")
