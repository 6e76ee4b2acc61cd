"""The timing scripts still run. What they measure is not tested."""

import subprocess
import sys
from pathlib import Path

import pytest
from synthetic import make_dataset


@pytest.mark.slow
def test_the_step_benchmark_runs_and_leaves_the_data_set_alone(nnunet_root):
    make_dataset()
    settings = nnunet_root / "preprocessed/Dataset001_Blobs/nnUNetPlans.ssl.json"
    before = settings.read_text()
    flags = "-d 1 -c 2d -device cpu --steps 1 --warm-up 1 --literal -tr nnUNetTrainerCRFSelfTraining"
    script = Path(__file__).parents[1] / "benchmarks/step.py"
    printed = subprocess.check_output([sys.executable, script, *flags.split()], text=True)
    for row in ("Stock nnU-Net", "CRFSelfTraining", "RAHP, literal", "Pseudo-labelling"):
        assert f"| {row} |" in printed
    assert settings.read_text() == before
    assert not any((nnunet_root / "results").iterdir())
