"""What a release has stored opens in every later one.

Each archive holds a synthetic data set, raw and preprocessed, with settings and half-finished runs. When a format
changes, keep the old archives and add one: PYTHONPATH=tests python tests/stored/test_stored.py format-N
"""

import json
import re
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from support import point_nnunet_at, run
from synthetic import configure, log_of, make_dataset, results_folder, train

ARCHIVES = sorted(Path(__file__).parent.glob("*.tar.xz"))
BEGUN_WITH = {"format-1.tar.xz": {"optimizer": "sgd", "supervised_steps": 0}}
TRAINERS = ["nnUNetTrainerRAHP", "nnUNetTrainerUDSMT", "nnUNetTrainerCRFSelfTraining"]


@pytest.mark.parametrize("trainer", TRAINERS)
@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda archive: archive.name)
def test_a_stored_model_predicts_and_trains_on(archive, trainer, nnunet_root):
    shutil.unpack_archive(archive, nnunet_root)
    folder, images = results_folder(trainer), nnunet_root / "raw/Dataset001_Blobs/imagesTr"
    options = ["-d", 1, "-c", "2d", "-f", 0, "-tr", trainer, "-device", "cpu", "-npp", 0, "-nps", 0]
    run("nnUNetv2_predict", "-i", images, "-o", nnunet_root / "predicted", *options)
    (then,) = folder.glob("validation/*.nii.gz")
    masks = [sitk.GetArrayFromImage(sitk.ReadImage(file)) for file in (then, nnunet_root / "predicted" / then.name)]
    assert np.mean(masks[0] == masks[1]) > 0.99

    shutil.rmtree(nnunet_root / "raw/Dataset001_Blobs")  # the stored unlabelled cases must serve
    configure(epochs=3)
    train(trainer, "--c")
    assert [epoch["step"] for epoch in json.loads((folder / "ssl_history.json").read_text())] == [3, 6, 9]
    assert "Changed since the checkpoint: epochs: 2 -> 3" in log_of(folder)
    assert json.loads((folder / "ssl_run.json").read_text())["settings"].items() >= BEGUN_WITH[archive.name].items()
    assert not re.search("Changed since the checkpoint: .* cases", log_of(folder))


def store(name):
    with tempfile.TemporaryDirectory() as root, pytest.MonkeyPatch.context() as patch:
        point_nnunet_at(Path(root), patch)
        make_dataset(labeled=2, unlabeled=2, shape=(3, 16, 16), settings={"precision": "float32", "rahp__rpal_size": 8})
        for trainer in TRAINERS:
            train(trainer)
        # These name the machine, or are large and never read again.
        for pattern in ("debug.json", "training_log_*", "summary.json", "*.png", "checkpoint_best.pth"):
            for file in Path(root).rglob(pattern):
                file.unlink()
        shutil.make_archive(str(Path(__file__).with_name(name)), "xztar", root)


if __name__ == "__main__":
    store(sys.argv[1])
