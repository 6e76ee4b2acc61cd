"""The installed commands, each in a process of its own, from a folder that is not the checkout."""

import subprocess
import sys
import sysconfig
from importlib.metadata import distribution
from pathlib import Path

import pytest
from synthetic import make_dataset, results_folder

SCRIPTS = Path(sysconfig.get_path("scripts"))
COMMANDS = sorted(entry.name for entry in distribution("nnunet-ssl").entry_points.select(group="console_scripts"))


@pytest.mark.parametrize("command", COMMANDS)
def test_help_needs_no_heavy_import(command, tmp_path):
    call = [sys.executable, "-X", "importtime", SCRIPTS / command, "--help"]
    result = subprocess.run(call, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert result.stdout.startswith("usage:")
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert not imported & {"torch", "nnunetv2", "SimpleITK", "scipy"}


def test_stock_nnunet_trains_with_no_further_step(nnunet_root, monkeypatch):
    make_dataset()
    monkeypatch.delenv("nnUNet_extTrainer")
    call = [SCRIPTS / "nnUNetv2_train", "1", "2d", "0", "-tr", "nnUNetTrainerRAHP", "-device", "cpu"]
    subprocess.run(call, cwd=nnunet_root, check=True)
    assert (results_folder("nnUNetTrainerRAHP") / "validation/summary.json").exists()


def test_the_reports_template_is_installed():
    import nnunet_ssl.benchmark

    assert list(Path(nnunet_ssl.benchmark.__file__).parent.rglob("*.html"))
