"""Packing a model into a zip file that `nnUNetv2_install_pretrained_model_from_zip` takes."""

import hashlib
import io
import json
import shlex
import zipfile
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from nnunetv2.utilities.plans_handling.plans_handler import PlansManager

from nnunet_ssl.data.layout import FINAL_CHECKPOINT, RUN_FILE
from nnunet_ssl.engine.checkpoint import read_for_prediction
from nnunet_ssl.files import atomic, read_json
from nnunet_ssl.images import Conversion
from nnunet_ssl.inference.model import trainer_class
from nnunet_ssl.inference.model_folder import ModelFolder, model_name

# nnU-Net installs these itself.
STOCK_PACKAGES = ("nnunetv2", "dynamic_network_architectures", "torch")


def export_model(model: ModelFolder, archive: Path) -> dict[str, Any]:
    """Returns the provenance, which is also in the archive. A cascade's first stage goes in too."""
    archive.parent.mkdir(parents=True, exist_ok=True)
    with atomic(archive) as staged, zipfile.ZipFile(staged, "w") as packed:
        return _pack(model, packed)


def _pack(model: ModelFolder, packed: zipfile.ZipFile) -> dict[str, Any]:
    plans = PlansManager(read_json(model.path / "plans.json"))
    checkpoints = {fold: read_for_prediction(file) for fold, file in model.checkpoints.items()}
    first = next(iter(checkpoints.values()))
    name = first["init_args"]["configuration"]
    configuration = plans.get_configuration(name)
    trainer, needs = _portable_trainer(first["trainer_name"])
    # nnU-Net finds a model by its folder's name, and the class that builds it by the name in the checkpoint.
    parts = model.path.resolve().name.split("__")
    trained_by = parts[0] if len(parts) == 3 else first["trainer_name"]
    inside = f"{plans.dataset_name}/{model_name(trained_by, plans.plans_name, name)}"

    folds = {}
    for fold, checkpoint in checkpoints.items():
        content = _stripped(checkpoint, trainer)
        packed.writestr(f"{inside}/fold_{fold}/{FINAL_CHECKPOINT}", content)
        record = model.checkpoints[fold].with_name(RUN_FILE)
        folds[fold] = {
            "from": model.checkpoints[fold].name,
            "sha256": hashlib.sha256(content).hexdigest(),
            "training": read_json(record) if record.exists() else None,
        }
    postprocessing = model.path.glob("crossval_results_*/postprocessing.*")
    for file in [model.path / "plans.json", model.path / "dataset.json", *postprocessing]:
        packed.write(file, f"{inside}/{file.relative_to(model.path).as_posix()}")

    network = configuration.network_arch_class_name
    if (package := network.partition(".")[0]) not in STOCK_PACKAGES:
        needs.append(f"the package {package.replace('_', '-')}, for the network {network}")
    remarks = []
    if size := Conversion.of(read_json(model.path / "dataset.json")).size:
        remarks.append(f"It learnt from images resized to {size[0]} x {size[1]}; nnUNetv2_predict does not resize.")
    selected = ["-d", plans.dataset_name, "-tr", trained_by, "-p", plans.plans_name, "-c", name, "-f", *folds]
    if stage := configuration.previous_stage_name:
        earlier = model.path.resolve().with_name(model_name(trained_by, plans.plans_name, stage))
        needs += _pack(ModelFolder.open(earlier), packed)["needs_besides_nnunet"]
        selected += ["-prev_stage_predictions", "EARLIER_MASKS"]
        remarks.append(f"It is a cascade: make EARLIER_MASKS with -c {stage}, which is in the archive too.")
    provenance = {
        "format_version": 1,
        "trained_by": trained_by,
        "network": network,
        "needs_besides_nnunet": list(dict.fromkeys(needs)),
        "predict_with": shlex.join(["nnUNetv2_predict", "-i", "IMAGES", "-o", "MASKS", *selected]),
        "remarks": remarks,
        "exported_with": {package: version(package) for package in ("nnunet-ssl", "nnunetv2", "torch")},
        "folds": folds,
    }
    packed.writestr(f"{inside}/provenance.json", json.dumps(provenance, indent=2))
    return provenance


def _stripped(checkpoint: dict[str, Any], trainer: str) -> bytes:
    """Only what nnU-Net's predictor reads."""
    buffer = io.BytesIO()
    content = {
        "network_weights": checkpoint["network_weights"],
        "trainer_name": trainer,
        "init_args": {"configuration": checkpoint["init_args"]["configuration"]},
        "inference_allowed_mirroring_axes": checkpoint.get("inference_allowed_mirroring_axes"),
    }
    torch.save(content, buffer)
    return buffer.getvalue()


def _portable_trainer(name: str) -> tuple[str, list[str]]:
    """Prediction asks a trainer only for the network: the name of a trainer that builds it, and what that needs."""
    trainer = trainer_class(name)
    builder = next(base for base in trainer.__mro__ if "build_network_architecture" in vars(base))
    if builder.__module__.startswith("nnunetv2."):
        return builder.__name__, []
    return name, [f"the trainer {name}, which builds its own network"]
