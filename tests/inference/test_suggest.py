import csv

import numpy as np
import pytest
import SimpleITK as sitk
from support import run
from synthetic import blob, write_image

from nnunet_ssl.data.case_table import CaseRecord, CaseTable
from nnunet_ssl.inference.suggestions import ranked


def suggest(trained, folder, *flags):
    run("nnUNetSSL_suggest", *trained.flags, "-o", folder, "-device", "cpu", *flags)
    with open(folder / "ranking.csv", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("opinions", [["-f", 0, 1], ["-f", 0], ["-f", 0, "--disable_tta"]])
def test_the_hard_case_comes_first_and_the_drafts_are_the_models_masks(trained, tmp_path, opinions):
    random = np.random.default_rng(0)
    noisy = blob(random, (8, 32, 32))[0][0] + random.normal(0, 20, (8, 32, 32))
    write_image(trained.images / "noisy_0000.nii.gz", noisy, (2, 1, 1))
    rows = suggest(trained, tmp_path / "next", *opinions)
    assert [row["rank"] for row in rows] == ["1", "2", "3", "4"]
    assert rows[0]["case"] == "noisy"
    for measure in ("disagreement", "uncertainty"):
        assert float(rows[0][measure]) > max(float(row[measure]) for row in rows[1:]) > 0
    masks = trained.predict(trained.images, tmp_path / "masks", *opinions)
    files = tmp_path / "next" / rows[0]["draft"], masks / "noisy.nii.gz"
    assert np.not_equal(*(sitk.GetArrayFromImage(sitk.ReadImage(file)) for file in files)).mean() < 1e-3


def test_a_draft_lies_on_the_original_file_and_can_be_added_as_a_label(trained, tmp_path):
    original = tmp_path / "first; scan.nrrd"
    sitk.WriteImage(sitk.ReadImage(trained.images / "extra0_0000.nii.gz"), original)
    records = [
        CaseRecord("extra0", "a", "unlabeled", str(original)),
        CaseRecord("extra1", "b", "unlabeled", str(tmp_path / "gone.nrrd")),
        CaseRecord("extra2", "c", "unlabeled"),
        CaseRecord("held", "c", "test"),
    ]
    CaseTable(records).write(trained.raw)
    assert {row["draft"] for row in suggest(trained, tmp_path / "next")} == {
        "drafts/extra0.nrrd",
        "drafts/extra1.nii.gz",
    }
    run("nnUNetSSL_add_labels", "-d", 1, "--labels", tmp_path / "next/drafts")
    assert (trained.raw / "labelsTr/extra0.nii.gz").exists()


def test_corrected_drafts_are_never_overwritten(trained, tmp_path):
    suggest(trained, tmp_path / "next", "-i", trained.images / "extra0_0000.nii.gz")
    with pytest.raises(SystemExit, match="may have been corrected"):
        suggest(trained, tmp_path / "next")


def test_every_patient_gets_a_turn_before_any_gets_a_second():
    table = CaseTable([CaseRecord("a1", "a"), CaseRecord("a2", "a")])
    assert ranked({"a1": 0.8, "a2": 0.9, "b": 0.1, "c": 0.2}, table) == ["a2", "c", "b", "a1"]
