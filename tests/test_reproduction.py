"""The commands for the papers' tables, on small files in each download's layout, up to the list of runs."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from conversion import downloads
from conversion.samples import Dataset

ROOT = Path(__file__).parents[1]
SCRIPT = ROOT / "benchmarks/reproduce.sh"
BASELINES = ["plain nnU-Net", "supervised control"]
RAHP_PEERS = ["RAHP", "CPS", "FixMatch", "BCP", "UniMatch"]
UDSMT_PEERS = ["UDSMT", "MeanTeacher", "UAMT"]


def variants(method, names):
    return [method, *(f"{method} ({name})" for name in names.split())]


# Tables that share a data set: its layout, the environment, and each table's arms.
GROUPS = {
    "acdc": (
        downloads.acdc,
        {},
        {
            "defaults": ["SSL", "RAHP", "UDSMT", "CRFSelfTraining"],
            "rahp-3": RAHP_PEERS,
            "rahp-6": variants("RAHP", "cross_teaching strong feature hybrid"),
            "rahp-7": variants("RAHP", "patch4 patch16"),
            "rahp-8": variants("RAHP", "gate_softmax gate_none"),
            "rahp-9": variants("RAHP", "size32 size128 weight0.5 weight2"),
        },
    ),
    "synapse": (
        downloads.synapse,
        {"SOURCE": "synapse"},
        {"rahp-4": RAHP_PEERS, "rahp-10": variants("RAHP", "tau0.85 tau0.98")},
    ),
    "mmwhs": (downloads.mmwhs, {}, {"rahp-5": RAHP_PEERS}),
    "kvasir": (
        downloads.kvasir,
        {},
        {"udsmt-2": UDSMT_PEERS, "udsmt-8": variants("UDSMT", "neither mask_only guide_only")},
    ),
    "kvasir-30": (downloads.kvasir, {}, {"udsmt-6": UDSMT_PEERS}),
    "etis": (downloads.etis, {}, {"udsmt-3": UDSMT_PEERS}),
    "colondb": (downloads.colondb, {}, {"udsmt-4": UDSMT_PEERS}),
    "lits": (
        downloads.lits,
        {},
        {f"self-training-{table}": ["CRFSelfTraining"] for table in (3, 4, 5)}
        | {"self-training-6": variants("CRFSelfTraining", "no_crf")},
    ),
}


def reproduce(table, download, **environment):
    command = [SCRIPT, table, "1", download, "--", "--dry_run", "--seeds", "1"]
    return subprocess.run(command, env=os.environ | environment, cwd=download.parent, capture_output=True, text=True)


def test_every_table_is_tested_and_in_the_manual():
    tables = re.findall(r"^([a-z][\w-]+)\)", SCRIPT.read_text(), re.MULTILINE)
    assert sorted(tables) == sorted(table for *_, arms in GROUPS.values() for table in arms)
    manual = (ROOT / "docs/reproducing.md").read_text()
    assert [table for table in tables if f"`{table}`" not in manual] == []


def test_a_number_that_holds_other_data_is_refused(nnunet_root):
    download = downloads.kvasir(nnunet_root / "download", count=10)[1]
    (nnunet_root / "raw/Dataset001_KvasirSEG").mkdir()
    (nnunet_root / "raw/Dataset001_KvasirSEG/reproduced.txt").write_text("kvasir 15%\n")
    result = reproduce("udsmt-2", download, LABELED="30%")
    assert result.returncode == 1
    assert "Dataset001_KvasirSEG" in result.stderr.splitlines()[-1]
    assert not any((nnunet_root / "preprocessed").iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("group", GROUPS)
def test_each_table_lists_its_runs(nnunet_root, group):
    layout, environment, tables = GROUPS[group]
    download = layout(nnunet_root / "download")[1]
    for table, arms in tables.items():
        result = reproduce(table, download, **environment)
        assert result.returncode == 0, result.stderr[-2000:]
        assert re.findall(r"^unfinished +(.*), seed 1", result.stdout, re.MULTILINE) == BASELINES + arms
    assert len((Dataset().folder / "reproduced.txt").read_text().splitlines()) == 1
