import json

import numpy as np
import pytest
from nnunetv2.training.nnUNetTrainer.nnUNetTrainer import nnUNetTrainer
from support import run
from synthetic import blob, make_dataset, write_image

from nnunet_ssl.benchmark import job
from nnunet_ssl.benchmark.job import Job


def add_held_out(raw, part="Val", names=("held0", "held1", "held2", "held3"), shape=(4, 32, 32)):
    for index, name in enumerate(names):
        image, labels = blob(np.random.default_rng([index, len(part)]), shape)
        write_image(raw / f"images{part}" / f"{name}_0000.nii.gz", image[0])
        write_image(raw / f"labels{part}" / f"{name}.nii.gz", labels)


@pytest.fixture
def raw(nnunet_root, monkeypatch):
    """Data set 1: three labelled cases, two unlabelled ones and a validation set."""
    monkeypatch.setenv("nnUNet_n_proc_DA", "1")
    monkeypatch.setenv("nnUNet_def_n_proc", "1")
    raw = make_dataset(labeled=3, unlabeled=2, shape=(4, 32, 32), settings={"epochs": 1, "steps_per_epoch": 2})
    monkeypatch.setenv("nnUNet_n_proc_DA", "0")  # which nnU-Net's planner does not take
    add_held_out(raw)
    return raw


@pytest.fixture
def held_out():
    return add_held_out


@pytest.fixture
def benchmark(capsys):
    """Runs the command on data set 1, and returns what it printed."""

    def benchmark(*flags):
        capsys.readouterr()
        run("nnUNetSSL_benchmark", "-d", 1, "-c", "2d", "-device", "cpu", *flags)
        return capsys.readouterr().out

    return benchmark


@pytest.fixture
def in_process(monkeypatch):
    """Jobs run their real commands in this process, which saves each ten seconds of imports."""

    def execute(self, environment=None):
        self.run.folder.mkdir(parents=True, exist_ok=True)
        job.run_steps(json.loads(json.dumps(self.steps)))
        return True

    monkeypatch.setattr(Job, "execute", execute)
    # Jobs run in threads here, where nnU-Net 2.9 cannot catch its signal.
    monkeypatch.setattr(nnUNetTrainer, "_install_exit_signal_handler", lambda self: None, raising=False)
