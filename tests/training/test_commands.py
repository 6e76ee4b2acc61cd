"""Our trainers through nnU-Net's own commands."""

import json
import os
import subprocess
import sys
from importlib.metadata import requires

import numpy as np
import pytest
import SimpleITK as sitk
import torch
from nnunetv2.run.run_training import get_trainer_from_args
from nnunetv2.training.logging.nnunet_logger import MetaLogger
from packaging.requirements import Requirement
from support import run
from synthetic import (
    TRAINERS,
    configure,
    deployed_weights,
    log_of,
    make_dataset,
    plan_and_preprocess,
    results_folder,
    train,
    write_raw,
)

from nnunet_ssl import compatibility
from nnunet_ssl.errors import InputError

RAHP, CONTROL = "nnUNetTrainerRAHP", "nnUNetTrainerSupervised"
pytestmark = pytest.mark.usefixtures("nnunet_root")


@pytest.mark.parametrize("trainer", TRAINERS)
def test_every_trainer_trains_and_stock_nnunet_predicts_the_same(trainer):
    from nnunetv2.imageio.simpleitk_reader_writer import SimpleITKIO
    from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor

    raw = make_dataset(settings={"precision": "float32"})
    folder = train(trainer)
    predictor = nnUNetPredictor(device=torch.device("cpu"), allow_tqdm=False)
    predictor.initialize_from_trained_model_folder(str(folder.parent), [0])
    stock = predictor.predict_single_npy_array(*SimpleITKIO().read_images([str(raw / "imagesTr/case0_0000.nii.gz")]))
    ours = sitk.GetArrayFromImage(sitk.ReadImage(folder / "validation/case0.nii.gz"))
    assert (stock == ours).mean() > 0.99


def test_folds_ensembles_and_the_best_configuration(nnunet_root):
    raw = write_raw(labeled=2)
    plan_and_preprocess(raw, ["2d", "3d_fullres"])
    folders = []
    for configuration in ("2d", "3d_fullres"):
        configure(1, configuration, epochs=1, steps_per_epoch=2)
        folders += [train(RAHP, "--npz", configuration=configuration, fold=fold) for fold in (0, 1)]
    run("nnUNetv2_find_best_configuration", 1, "-c", "2d", "3d_fullres", "-tr", RAHP, "-f", 0, 1, "-np", 1)
    best = json.loads((folders[0].parents[1] / "inference_information.json").read_text())
    assert len(best["all_results"]) == 3

    predicted, merged = nnunet_root / "predicted", nnunet_root / "merged"
    options = ["-d", 1, "-c", "2d", "-tr", RAHP, "-f", 0, 1, "-device", "cpu", "-npp", 0, "-nps", 0]
    run("nnUNetv2_predict", "-i", raw / "imagesUn", "-o", predicted, *options, "--save_probabilities")
    run("nnUNetv2_ensemble", "-i", predicted, predicted, "-o", merged, "-np", 1)
    assert sorted(file.name for file in merged.glob("*.nii.gz")) == [f"extra{index}.nii.gz" for index in range(4)]


def test_the_control_learns():
    make_dataset(shape=(1, 32, 32), settings={"epochs": 1, "steps_per_epoch": 150, "labeled_batch": 4})
    summary = json.loads((train(CONTROL) / "validation/summary.json").read_text())
    assert summary["foreground_mean"]["Dice"] > 0.85


def test_the_summary_is_nnunets():
    make_dataset()
    folder = train(CONTROL, fold="all")
    model, references = (
        folder.parent,
        os.path.join(os.environ["nnUNet_preprocessed"], "Dataset001_Blobs/gt_segmentations"),
    )
    ours = json.loads((folder / "validation/summary.json").read_text())
    files = ["-djfile", model / "dataset.json", "-pfile", model / "plans.json", "-o", folder / "stock.json"]
    run("nnUNetv2_evaluate_folder", references, folder / "validation", *files, "-np", 1)
    assert ours == json.loads((folder / "stock.json").read_text())
    assert "this is a training score" in log_of(folder)


def test_a_run_shows_what_happens(monkeypatch):
    received, construct = {}, MetaLogger.__init__

    class BackEnd:
        update_config = log_summary = staticmethod(lambda *_: None)
        log = staticmethod(lambda key, value, step: received.update({(key, step): value}))

    def with_back_end(self, *arguments, **options):
        construct(self, *arguments, **options)
        self.loggers.append(BackEnd)

    monkeypatch.setattr(MetaLogger, "__init__", with_back_end)
    make_dataset(settings={"rahp__threshold": 0.5})
    folder = train(RAHP)
    for expected in (
        "Epoch 1 ",
        "supervised",
        "image",
        "feature",
        "rpal_spread",
        "pseudo-labels: background",
        "waiting",
    ):
        assert expected in log_of(folder)
    for picture in ("pseudo_labels/epoch_0001.png", "rpal_gates/epoch_0001.png", "progress.png"):
        assert (folder / picture).stat().st_size > 1000
    last = json.loads((folder / "ssl_history.json").read_text())[-1]
    assert last["loss"] == pytest.approx(sum(value for key, value in last.items() if key.startswith("loss/")))
    assert received["ssl/accepted/core", 1] == last["accepted/core"]
    record = json.loads((folder / "ssl_run.json").read_text())
    assert record["settings"].items() >= {"rahp.threshold": 0.5, "labeled_batch": 2, "compile": False}.items()
    assert record["versions"]["torch"] == torch.__version__.split("+")[0]


def test_validation_can_be_repeated_under_other_settings_and_with_the_best_weights():
    make_dataset()
    folder = train(RAHP, "--val_best")
    weights = deployed_weights(folder)
    configure(rahp__rpal_size=8)
    train(RAHP, "--val", "--npz")
    assert np.load(folder / "validation/case0.npz")["probabilities"].shape == (3, 8, 32, 32)
    assert torch.equal(deployed_weights(folder), weights)


@pytest.mark.parametrize(("steps", "first_epoch"), [(0, 0), (2, 1), (3, 1), (1500, 2)])
def test_a_method_begins_after_the_supervised_steps_or_half_of_the_run(steps, first_epoch):
    make_dataset(settings={"epochs": 4, "steps_per_epoch": 2, "supervised_steps": steps})
    history = json.loads((train("nnUNetTrainerSSL") / "ssl_history.json").read_text())
    assert [epoch["epoch"] for epoch in history if "loss/pasted" in epoch] == list(range(first_epoch, 4))


def test_too_little_memory_for_the_method_is_refused_before_the_supervised_start():
    make_dataset(settings={"memory_gb": 0.01, "supervised_steps": 3, "unlabeled_batch": 512})
    with pytest.raises(InputError, match="memory_gb is"):
        train(RAHP)
    assert "Epoch 0" not in log_of(results_folder(RAHP))


def test_minutes_bound_the_whole_schedule():
    make_dataset(settings={"epochs": "auto", "minutes": 0.04, "steps_per_epoch": 10})
    history = json.loads((train(CONTROL) / "ssl_history.json").read_text())
    ends = np.cumsum([0] + [epoch["seconds"] for epoch in history])
    assert ends[-1] >= 2.4
    assert (ends[:-1] < 2.4).all()


def test_mirror_off_reaches_prediction():
    make_dataset(settings={"mirror": "false"})
    assert torch.load(train(RAHP) / "checkpoint_final.pth")["inference_allowed_mirroring_axes"] is None


def test_cudnn_searches_for_kernels_in_training_but_not_for_whole_cases(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)  # as nnUNetv2_train does on a GPU
    make_dataset()
    trainer, searching = get_trainer_from_args("1", "2d", 0, RAHP, device=torch.device("cpu")), set()
    trainer.initialize()
    trainer.network.register_forward_hook(lambda *_: searching.add(torch.backends.cudnn.benchmark))
    trainer.predict(np.zeros((1, 2, 32, 32), np.float32))
    assert searching == {False}
    assert torch.backends.cudnn.benchmark


def test_nnunets_hooks_work_by_hand():
    make_dataset()
    trainer = get_trainer_from_args("1", "2d", 0, RAHP, device=torch.device("cpu"))
    trainer.on_train_start()
    trainer.on_epoch_start()
    trainer.on_train_epoch_start()
    outputs = [trainer.train_step(next(trainer.dataloader_train)) for _ in range(2)]
    trainer.on_train_epoch_end(outputs)
    trainer.on_validation_epoch_start()
    trainer.on_validation_epoch_end([trainer.validation_step(next(trainer.dataloader_val))])
    trainer.on_epoch_end()
    assert trainer.logger.get_value("train_losses", 0) == pytest.approx(np.mean([float(o["loss"]) for o in outputs]))


@pytest.mark.parametrize("trainer", [RAHP, "nnUNetTrainerUDSMT"])
def test_every_network_starts_from_pretrained_weights(trainer, nnunet_root):
    make_dataset(settings={"learning_rate": 0})
    given = torch.load(train(CONTROL) / "checkpoint_final.pth")["network_weights"]
    for tensor in given.values():
        tensor.normal_()
    torch.save({"network_weights": given}, nnunet_root / "stock.pth")
    folder = train(trainer, "-pretrained_weights", nnunet_root / "stock.pth")
    state = torch.load(folder / "checkpoint_final.pth")["ssl"]["engine"]["method"]
    key = "encoder.stages.0.0.convs.0.conv.weight"
    copies = [value for name, value in state.items() if name.partition(".network.")[2] == key]
    assert len(copies) == (2 if trainer == RAHP else 3)
    assert all(torch.equal(copy, given[key]) for copy in copies)


def test_a_new_interpreter_anywhere_finds_the_trainers_and_keeps_the_users_folders(tmp_path):
    script = "import os, sys; print(os.environ['nnUNet_extTrainer']); print('torch' in sys.modules)"
    environment = os.environ | {"nnUNet_extTrainer": "/my/trainers"}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment, cwd=tmp_path, text=True)
    folders, has_torch = output.splitlines()
    own, ours = folders.split(os.pathsep)
    assert (own, has_torch) == ("/my/trainers", "False")
    assert os.path.exists(os.path.join(ours, "nnunet_ssl_trainers.py"))


def test_an_unsupported_nnunet_is_told_the_range(monkeypatch):
    make_dataset()
    monkeypatch.setattr(compatibility, "version", lambda package: "3.0.0")
    with pytest.raises(InputError, match=r"nnunetv2>=2.8.1,<2.10, but 3.0.0"):
        train(RAHP)
    (declared,) = [r for r in map(Requirement, requires("nnunet-ssl")) if r.name == "nnunetv2"]
    assert declared.specifier == compatibility.SUPPORTED_NNUNET
