import json
from pathlib import Path

import numpy as np
import pytest
import torch
from nnunetv2.run.run_training import get_trainer_from_args
from nnunetv2.training.logging.nnunet_logger import MetaLogger
from nnunetv2.training.nnUNetTrainer.nnUNetTrainer import nnUNetTrainer
from synthetic import configure
from torch._dynamo import OptimizedModule

from nnunet_ssl.data.layout import FINAL_CHECKPOINT, find_checkpoint


@pytest.fixture
def new_trainer(raw, monkeypatch):
    monkeypatch.setattr(MetaLogger, "plot_progress_png", lambda *_: None)  # takes longer than these epochs
    return lambda name="nnUNetTrainerPlain": get_trainer_from_args("1", "2d", "all", name, device=torch.device("cpu"))


def test_it_learns_the_very_weights_that_stock_nnunet_learns(new_trainer):
    configure(epochs=2, steps_per_epoch=3, seed=5, learning_rate=0.5, mirror=False)
    plain = new_trainer()
    plain.run_training()

    stock = new_trainer("nnUNetTrainer")
    stock.num_epochs, stock.num_iterations_per_epoch, stock.num_val_iterations_per_epoch = 2, 3, 1
    np.random.seed([5, 0, 0])
    torch.manual_seed(np.random.randint(2**31))
    stock.run_training()
    torch.testing.assert_close(plain.network.state_dict(), stock.network.state_dict(), rtol=0, atol=0)


def test_a_budget_of_minutes_is_spent_whole_and_decays_the_learning_rate(new_trainer):
    configure(epochs="auto", minutes=0.02, steps_per_epoch=2)
    plain = new_trainer()
    plain.run_training()
    with open(f"{plain.output_folder}/ssl_history.json") as file:
        seconds = np.cumsum([epoch["seconds"] for epoch in json.load(file)])
    assert seconds[-1] >= 1.2 > seconds[-1] - seconds[-1] / len(seconds) - np.diff(seconds, prepend=0).max()
    assert len(seconds) < 3 or plain.logger.get_value("lrs", -1) < 0.7 * plain.initial_lr
    resumed = new_trainer()
    resumed.load_checkpoint(str(find_checkpoint(Path(plain.output_folder, FINAL_CHECKPOINT))))
    assert resumed.current_epoch == len(seconds)


@pytest.mark.parametrize(
    ("length", "variable", "compiles"),
    [
        ({"epochs": "auto"}, None, True),
        ({"epochs": 10}, None, True),
        ({"epochs": 9}, None, False),
        ({"epochs": "auto", "minutes": 4}, None, True),
        ({"epochs": 80, "minutes": 2}, None, False),
        ({"epochs": 1, "minutes": 60}, None, False),
        ({"epochs": 1}, "1", True),
    ],
)
def test_every_arm_compiles_only_where_the_run_repays_it(new_trainer, monkeypatch, length, variable, compiles):
    monkeypatch.setattr(nnUNetTrainer, "_do_i_compile", lambda _: True)  # as on a GPU
    monkeypatch.delenv("nnUNet_compile", raising=False)
    if variable:
        monkeypatch.setenv("nnUNet_compile", variable)
    configure(steps_per_epoch=250, **length)
    plain = new_trainer()
    plain.initialize()
    assert isinstance(plain.network, OptimizedModule) == compiles
    assert new_trainer("nnUNetTrainerSSL").settings.compile == compiles
