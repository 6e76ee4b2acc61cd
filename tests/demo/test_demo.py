import csv
import re

import numpy as np
import pytest
from PIL import Image
from support import run

from nnunet_ssl.demo.phantoms import phantom


def test_every_phantom_has_a_core_inside_a_wall():
    random = np.random.default_rng(0)
    for _ in range(50):
        _, labels = phantom(random)
        assert set(np.unique(labels)) == {0, 1, 2}
        assert np.ptp(np.argwhere(labels == 2), 0).sum() < np.ptp(np.argwhere(labels == 1), 0).sum()


def test_a_folder_with_other_files_is_left_alone(tmp_path):
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(SystemExit, match="holds other files"):
        run("nnUNetSSL_demo", "-o", tmp_path)
    assert [file.name for file in tmp_path.iterdir()] == ["thesis.tex"]


@pytest.mark.slow
def test_unlabelled_pictures_help(nnunet_root, capsys):
    folder = nnunet_root / "demo"
    run("nnUNetSSL_demo", "-o", folder)
    printed = capsys.readouterr().out
    dice = {name: float(value) for name, value in re.findall(r"Dice of (.+): (\S+)", printed)}
    assert dice["SSL"] > dice["supervised control"] > 50
    assert Image.open(re.search(r"Picture: (.+)", printed)[1]).width > 500
    assert printed.strip().endswith((folder / "report/report.html").as_uri())
    with open(folder / "report/comparisons.csv", encoding="utf-8-sig") as file:
        assert [row["baseline"] for row in csv.DictReader(file)] == ["supervised control"]
    assert not any((nnunet_root / "raw").iterdir())  # the user's own folders are not used
