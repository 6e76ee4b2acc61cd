"""Every converter, on small files in the layout of its download."""

import json

import numpy as np
import pytest
from conversion.downloads import LAYOUTS, POLYP, acdc, colondb, etis, kvasir, lits, mmwhs, msd, sliver07, synapse
from conversion.samples import (
    SHAPE,
    Dataset,
    box,
    noise,
    photograph,
    picture,
    refusal,
    volume,
)
from support import run


def convert(arguments, *options, number=1):
    run("nnUNetSSL_convert", *arguments, "-d", number, *options)
    dataset = Dataset(number)
    assert dataset.passes_nnunets_check()
    return dataset


def sizes(dataset):
    return [len(dataset.cases(folder)) for folder in ("imagesTr", "imagesUn", "imagesVal", "imagesTs")]


def numbers(names):
    return sorted(int(name[-3:]) for name in names)


def test_acdc_has_the_standard_split(own):
    arguments = acdc(own)
    dataset = convert(arguments, "--labeled", 3)
    assert sizes(dataset) == [6, 134, 20, 40]
    assert numbers(dataset.patients("imagesTr")) == [38, 50, 99]
    assert numbers(dataset.patients("imagesVal")) == [2, 19, 28, 30, 39, 45, 78, 82, 85, 87]
    assert sorted(len(fold["val"]) for fold in dataset.folds) == [2, 2, 2]
    assert "patient090_frame04" in dataset.cases("imagesUn")
    more = convert(arguments, "--labeled", "10%", "--extra-unlabeled", number=2)
    assert numbers(more.patients("imagesTr")) == [21, 38, 49, 50, 58, 99, 100]
    assert "patient101" in more.patients("imagesUn")


def test_an_incomplete_or_wrong_download_is_named(own):
    assert "holds no file like patient001_frame01.nii.gz" in refusal(convert, ["acdc", own])
    arguments = acdc(own, [3, 4])
    next(own.rglob("patient004_frame12_gt.nii.gz")).unlink()
    assert "patient004_frame12.nii.gz has no mask" in refusal(convert, arguments)


def test_synapse_has_8_or_13_organs_by_name(own, capsys):
    arguments = synapse(own)
    with pytest.raises(SystemExit):
        convert(arguments[:2])
    assert "--organs" in capsys.readouterr().err
    source = box(range(1, 14))
    eight = convert(arguments, "--labeled", "100%")
    assert sizes(eight) == [18, 0, 6, 6]
    assert numbers(eight.cases("imagesTr")) == [5, 6, 7, 9, 10, 21, 23, 24, 26, 27, 28, 30, 31, 33, 34, 37, 39, 40]
    labels, names = eight.labels("img0005"), eight.description["labels"]
    assert len(names) == 9
    for organ, value in {"spleen": 1, "liver": 6, "aorta": 8, "pancreas": 11}.items():
        assert np.array_equal(labels == names[organ], source == value)
    assert not labels[np.isin(source, [5, 9, 10, 12, 13])].any()
    thirteen = convert(arguments, "--organs", 13, "--labeled", "100%", "--extra-unlabeled", number=2)
    assert np.array_equal(thirteen.labels("img0005"), source)
    assert thirteen.cases("imagesUn") == ["img0061"]


def test_the_slice_protocol_labels_a_share_of_all_training_slices(own):
    dataset = convert(synapse(own), "--slices", "--labeled", "10%")
    ignore = dataset.description["labels"]["ignore"]
    whole = dataset.labels(dataset.cases("imagesVal")[0], "labelsVal")
    planes = [plane for case in dataset.cases("imagesTr") for plane in dataset.labels(case)]
    kept = [plane for plane in planes if not (plane == ignore).all()]
    assert ignore == 9
    assert len(kept) == 10  # of 18 x 6, rounded down as in the paper
    assert all(np.array_equal(plane, whole[0]) for plane in kept)
    assert sum(sizes(dataset)[:2]) == 18


def test_mmwhs_maps_421_and_refuses_any_other_value(own):
    arguments = mmwhs(own)
    dataset = convert(arguments, "--labeled", "100%")
    assert sizes(dataset) == [12, 0, 4, 4]
    assert np.array_equal(dataset.labels(dataset.cases("imagesTr")[0]), box([1, 2, 3, 4, 5, 6, 7, 2]))
    volume(own / "ct_train/ct_train_1007_label.nii.gz", box([205, 422], dtype=np.int16))
    assert "ct_train_1007_label.nii.gz: It holds the unknown label value 422." in refusal(convert, arguments, number=2)


def test_kvasir_is_split_6_2_2_with_15_percent_labelled(own):
    dataset = convert(kvasir(own))
    assert sizes(dataset) == [9, 51, 20, 20]
    assert np.array_equal(dataset.labels(dataset.cases("imagesTr")[0])[0], POLYP // 255)


def test_colondb_is_split_by_video_and_resized(own):
    dataset = convert(colondb(own))
    videos = {case[-3:]: record.patient for case, record in dataset.records.items()}
    assert videos["001"] == videos["038"] != videos["039"] == videos["060"] != videos["061"]
    assert len({(record.patient, record.part) for record in dataset.records.values()}) == len(set(videos.values())) == 7
    labels = dataset.labels(dataset.cases("imagesTr")[0])
    assert labels.shape == (1, 352, 352)
    assert labels.mean() == pytest.approx((POLYP > 0).mean(), rel=0.05)


def test_etis_has_the_papers_sizes_and_keeps_its_twin_frames_together(own):
    dataset = convert(etis(own))
    assert sizes(dataset) == [18, 100, 39, 39]
    assert dataset.records["etis_020"].patient == dataset.records["etis_022"].patient


@pytest.mark.parametrize("source", ["colondb", "etis"])
def test_pranets_copies_convert_too(own, source):
    for frame in (1, 39, 61, 77, 98):
        photograph(own / f"images/{frame}.png", frame)
        picture(own / f"masks/{frame}.png", POLYP)
    assert sizes(convert([source, own], "--size", 32)) == [1, 2, 1, 1]


def test_lits_repairs_headers_flags_false_spacings_and_merges_tumours(own, capsys):
    arguments = [*lits(own), "--labeled", "100%", "--val", 0, "--test", 0]
    dataset = convert(arguments)
    printed = capsys.readouterr().out
    assert "segmentation-48.nii: Its header disagrees with its image's" in printed
    assert "volume-28.nii: LiTS cases 28 to 47 were published with a false spacing" in printed
    assert np.array_equal(dataset.labels("lits_048"), box([1, 1]))
    assert np.array_equal(convert(arguments, "--tumor", number=2).labels("lits_048"), box([1, 2]))


def test_sliver07_alone_and_pooled_with_lits(own):
    alone = convert(sliver07(own / "sliver"), "--extra-unlabeled")
    assert sizes(alone) == [4, 10, 3, 4]
    assert "sliver_test_001" in alone.cases("imagesUn")
    pooled = convert(lits(own / "lits", range(131)), "--sliver07", own / "sliver", number=2)
    assert sizes(pooled) == [30, 70, 21, 30]


def test_a_decathlon_task_keeps_its_names_and_channels(own):
    dataset = convert(msd(own), "--labeled", 2)
    case = dataset.cases("imagesTr")[0]
    assert dataset.folder.name == "Dataset001_Prostate"
    assert sizes(dataset) == [2, 7, 1, 2]
    assert dataset.description["channel_names"] == {"0": "T2", "1": "ADC"}
    assert dataset.description["labels"] == {"background": 0, "PZ": 1, "TZ": 2}
    assert np.array_equal(dataset.image(case), noise(int(case[-3:]), (2, *SHAPE)))


def test_the_two_sides_of_a_hippocampus_scan_are_one_patient(own):
    records = convert(msd(own, "hippocampus")).records
    first, second, third = (records[f"hippocampus_00{number}"].patient for number in (1, 2, 3))
    assert first == second != third


@pytest.mark.slow
@pytest.mark.parametrize("layout", LAYOUTS)
def test_nnunet_verifies_and_preprocesses_the_result(own, nnunet_root, layout):
    dataset = convert(layout(own), *(["--slices"] if layout is mmwhs else []))
    run("nnUNetv2_plan_and_preprocess", "-d", 1, "--verify_dataset_integrity", "-c", "2d", "-np", 1, "-npfp", 1)
    preprocessed = nnunet_root / "preprocessed" / dataset.folder.name
    assert sorted(file.stem for file in preprocessed.glob("nnUNetPlans_2d/*.pkl")) == dataset.cases("imagesTr")
    assert json.loads((preprocessed / "splits_final.json").read_text()) == dataset.folds
