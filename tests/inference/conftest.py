import shutil
from types import SimpleNamespace

import pytest
from support import point_nnunet_at, run
from synthetic import make_dataset, train

CONTROL = "nnUNetTrainerSupervised"


@pytest.fixture(scope="package")
def trained_once(tmp_path_factory):
    root = tmp_path_factory.mktemp("trained")
    with pytest.MonkeyPatch.context() as patch:
        point_nnunet_at(root, patch)
        settings = {"epochs": 1, "steps_per_epoch": 200, "augmentation": "weak", "labeled_batch": 4, "seed": 2}
        make_dataset(labeled=3, unlabeled=3, shape=(8, 32, 32), spacing=(2, 1, 1), settings=settings)
        for fold in (0, 1):
            train(CONTROL, fold=fold)
    return root


@pytest.fixture
def trained(trained_once, nnunet_root):
    """A copy of data set 1, with two folds of a model that finds both structures."""
    shutil.copytree(trained_once, nnunet_root, dirs_exist_ok=True)
    flags = ["-d", 1, "-c", "2d", "-tr", CONTROL]

    def predict(images, masks, *more, command="nnUNetSSL_predict"):
        run(command, "-i", images, "-o", masks, *flags, "-device", "cpu", "-npp", 0, "-nps", 0, *more)
        return masks

    (raw,), (model,) = nnunet_root.glob("raw/*"), nnunet_root.glob("results/*/*")
    return SimpleNamespace(raw=raw, model=model, images=raw / "imagesUn", flags=flags, predict=predict)
