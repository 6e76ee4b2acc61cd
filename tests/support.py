"""Running the installed commands from tests."""

import multiprocessing
import os
import sys
from importlib.metadata import entry_points
from unittest.mock import patch

import pytest

from nnunet_ssl.compatibility import is_nnunet_2_8

needs_2_9 = pytest.mark.skipif(is_nnunet_2_8(), reason="needs nnU-Net 2.9")

# Child processes fork from a server that has done the slow imports.
CHILDREN = multiprocessing.get_context("forkserver")
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.path.dirname(__file__), os.environ.get("PYTHONPATH")]))
CHILDREN.set_forkserver_preload(["preloaded"])


def point_nnunet_at(root, monkeypatch):
    for name in ("raw", "preprocessed", "results"):
        (root / name).mkdir(exist_ok=True)
        monkeypatch.setenv(f"nnUNet_{name}", str(root / name))
    monkeypatch.delenv("nnUNet_n_proc_DA", raising=False)  # nnU-Net's planner fails under 0


def run(command, *arguments):
    """Run a console script, ours or nnU-Net's, in this process, which saves ten seconds of imports."""
    (script,) = {entry for entry in entry_points(group="console_scripts") if entry.name == command}
    with patch.object(sys, "argv", [command, *map(str, arguments)]):
        script.load()()
