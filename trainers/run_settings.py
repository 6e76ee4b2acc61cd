"""The settings that a run really uses, and the record of them."""

import dataclasses
import os
import platform
import secrets
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

import torch

from nnunet_ssl import ranks
from nnunet_ssl.engine.schedule import Schedule
from nnunet_ssl.errors import InputError
from nnunet_ssl.parallel import available_cores
from nnunet_ssl.settings.catalog import build
from nnunet_ssl.settings.training import DEFAULT_EPOCHS, DEFAULT_SCALE_DECAY, UNRECORDED_IN_0_1, TrainingSettings

RECORDED_PACKAGES = ("nnunet-ssl", "nnunetv2", "torch", "dynamic-network-architectures", "numpy")
KEPT_ON_RESUMING = {"seed", "optimizer", "muon_decay", "scale_decay", "supervised_steps"}
# Compiling takes a minute or two, and saves two fifths of a step. Only large 3D steps repay it within so few.
SECONDS_THAT_REPAY_COMPILING = 4 * 60
STEPS_THAT_REPAY_COMPILING = 2500


def resolve(values: Mapping[str, Any], *, planned_batch: int, nnunet_compiles: bool) -> TrainingSettings:
    """Replace each automatic value. memory_gb stays open until the engine has measured the network."""
    given = build(TrainingSettings, values)
    settings = dataclasses.replace(
        given,
        epochs=given.epochs or (None if given.minutes else DEFAULT_EPOCHS),
        seed=ranks.gather(secrets.randbelow(2**31))[0] if given.seed is None else given.seed,
        labeled_batch=given.labeled_batch or planned_batch,
        unlabeled_batch=given.unlabeled_batch or planned_batch,
        # Whoever sets SGD's rate alone means it for all weights.
        optimizer=given.optimizer or ("sgd" if "learning_rate" in values else "muon"),
        scale_decay=values.get("weight_decay", DEFAULT_SCALE_DECAY) if given.scale_decay is None else given.scale_decay,
    )
    if settings.compile is None:
        settings = dataclasses.replace(settings, compile=nnunet_compiles and wants_compiling(settings))
    for key in ("labeled_batch", "unlabeled_batch"):
        if getattr(settings, key) < ranks.world_size():
            raise InputError(f"{key} is {getattr(settings, key)}, too few for {ranks.world_size()} GPUs. Raise it.")
    return settings


def wants_compiling(settings: TrainingSettings) -> bool:
    """Whether the run is long enough to gain from it. Whoever sets nnU-Net's variable has decided already."""
    run = Schedule(settings)
    is_long = run.total_steps >= STEPS_THAT_REPAY_COMPILING and run.total_seconds >= SECONDS_THAT_REPAY_COMPILING
    return is_long or "nnUNet_compile" in os.environ


def resumed(settings: TrainingSettings, values: Mapping[str, Any], earlier: Mapping[str, Any]) -> TrainingSettings:
    """A run goes on with its `earlier` seed, optimiser, decays and start, unless the user's `values` set them."""
    known = {**UNRECORDED_IN_0_1, "scale_decay": earlier["weight_decay"], **earlier}
    given = {key for key, value in values.items() if value is not None}
    if "weight_decay" in given:
        given.add("scale_decay")
    return dataclasses.replace(settings, **{key: known[key] for key in KEPT_ON_RESUMING & known.keys() - given})


def limit_threads() -> None:
    """nnU-Net counts the machine's cores, not the job's, and too many threads slow a step severalfold."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    torch.set_num_threads(min(torch.get_num_threads(), (asked.isdecimal() and int(asked)) or available_cores()))


def run_record(settings: Mapping[str, Any], device: torch.device) -> dict[str, Any]:
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else f"{device.type} ({platform.machine()})"
    return {
        "settings": dict(settings),
        "versions": {"python": platform.python_version(), **{name: version(name) for name in RECORDED_PACKAGES}},
        "hardware": {"device": name, "devices": ranks.world_size(), "threads": torch.get_num_threads()},
    }
