"""Unlabelled cases, folds, and what must never be trained on."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import blosc2
import numpy as np
import pytest
import torch
from nnunetv2.run.run_training import get_trainer_from_args
from nnunetv2.utilities.crossval_split import generate_crossval_split
from synthetic import LABELS, blob, configure, deployed_weights, make_dataset, plan_and_preprocess, train, write_image

from nnunet_ssl.data import cases
from nnunet_ssl.data.foreground import Draw, ForegroundIndex
from nnunet_ssl.data.unlabeled import UnlabeledCache
from nnunet_ssl.errors import InputError

RAHP = "nnUNetTrainerRAHP"
pytestmark = pytest.mark.usefixtures("nnunet_root")


def initialized(fold=0, configuration="2d", trainer=RAHP):
    trainer = get_trainer_from_args("1", configuration, fold, trainer, device=torch.device("cpu"))
    trainer.initialize()
    return trainer


def drawn(fold=0):
    """The labelled and the unlabelled cases that forty batches draw."""
    loader = initialized(fold).get_dataloaders()[0]
    batches = [next(loader) for _ in range(40)]
    return [{draw.case for batch in batches for draw in batch[key]} for key in ("draws", "unlabeled_draws")]


def update_cache():
    trainer, lines = initialized(), []
    cache = UnlabeledCache(trainer.plans_manager, trainer.configuration_manager, trainer.dataset_json)
    return cache.update(lines.append), " ".join(lines), cache.folder


def new_image(path, seed=9, **options):
    write_image(path, blob(np.random.default_rng(seed), (8, 32, 32))[0][0], **options)


def test_nothing_of_a_held_out_patient_is_drawn():
    raw = make_dataset(labeled=4, unlabeled=5)
    rows = [
        "case0,ann,",
        "case1,ann,",
        "case2,bob,",
        "case3,bob,",
        "extra0,ann,",
        "extra1,bob,",
        "extra2,cy,",
        "t,cy,test",
    ]
    (raw / "cases.csv").write_text("\n".join(["case,patient,part", *rows]))
    shutil.copy(raw / "imagesTr/case0_0000.nii.gz", raw / "imagesUn/renamed_0000.nii.gz")
    by_training = {min(labeled): (labeled, unlabeled) for labeled, unlabeled in map(drawn, (0, 1))}
    assert by_training["case0"] == ({"case0", "case1"}, {"extra0", "extra3", "extra4", "renamed"})
    assert by_training["case2"] == ({"case2", "case3"}, {"extra1", "extra3", "extra4"})
    assert drawn("all")[1] == {"extra0", "extra1", "extra3", "extra4", "renamed"}

    shutil.rmtree(raw)  # as on a cluster that has only the preprocessed data
    assert [unlabeled for _, unlabeled in map(drawn, (0, 1))] == [unlabeled for _, unlabeled in by_training.values()]


def test_test_files_and_hidden_labels_change_no_weight():
    raw = make_dataset()
    before = deployed_weights(train(RAHP))
    for folder in ("imagesTs", "imagesVal", "labelsUn"):
        (raw / folder).mkdir()
        (raw / folder / "extra0_0000.nii.gz").write_text("unreadable")
    assert torch.equal(deployed_weights(train(RAHP)), before)


def test_without_a_case_table_the_folds_are_nnunets():
    make_dataset(labeled=7)
    stock = generate_crossval_split([f"case{index}" for index in range(7)])
    assert [initialized(fold).do_split() for fold in range(5)] == [(fold["train"], fold["val"]) for fold in stock]


@pytest.mark.parametrize(("patients", "message"), [(1, "Train fold `all`"), (3, "folds 0 to 2, and no fold 3")])
def test_a_fold_beyond_the_patients_is_refused(patients, message):
    make_dataset(labeled=patients)
    with pytest.raises(InputError, match=message):
        train(RAHP, fold=3)


@pytest.mark.parametrize(
    ("training", "message"),
    [
        (["case0"], "No fold holds the labelled cases case1"),
        (["case0", "case1"], "trains and validates on the patients ann"),
    ],
)
def test_stale_or_leaking_folds_are_refused(nnunet_root, training, message):
    raw = make_dataset(labeled=3)
    (raw / "cases.csv").write_text("case,patient\ncase1,ann\ncase2,ann\n")
    (nnunet_root / "preprocessed" / raw.name / "splits_final.json").write_text(
        json.dumps([{"train": training, "val": ["case2"]}])
    )
    with pytest.raises(InputError, match=message):
        train(RAHP)


def test_with_no_unlabelled_cases_the_error_says_where_to_put_them():
    raw = make_dataset(unlabeled=0)
    assert (train("nnUNetTrainerSupervised") / "checkpoint_final.pth").exists()
    with pytest.raises(InputError, match=f"{raw / 'imagesUn'}.*CASE_0000.nii.gz"):
        train(RAHP)


def test_only_missing_and_stale_cases_are_preprocessed():
    raw = make_dataset()
    (raw / "imagesUn/._extra0_0000.nii.gz").write_text("a Mac's companion file")
    first, line, folder = update_cache()
    assert "4 of 4" in line
    assert update_cache()[:2] == (first, "")

    new_image(raw / "imagesUn/extra0_0000.nii.gz")
    new_image(raw / "imagesUn/new one.v2_0000.nii.gz", seed=10)
    (raw / "imagesUn/extra1_0000.nii.gz").unlink()
    (folder / "extra2.b2nd").unlink()
    second, line, _ = update_cache()
    assert "3 of 4" in line
    assert [name for name in second if second[name] != first.get(name)] == ["extra0", "new one.v2"]
    assert not list(folder.glob("extra1*"))

    plan_and_preprocess(raw, edit_plans=lambda plans: plans["configurations"]["2d"].update(spacing=[2, 2]))
    assert {tuple(stamp["shape"]) for stamp in update_cache()[0].values()} == {(1, 8, 16, 16)}


def test_five_folds_at_once_preprocess_each_case_once():
    make_dataset(unlabeled=12)
    trainer, lines = initialized(), []
    caches = [
        UnlabeledCache(trainer.plans_manager, trainer.configuration_manager, trainer.dataset_json) for _ in range(5)
    ]
    with ThreadPoolExecutor(5) as pool:
        results = list(pool.map(lambda cache: cache.update(lines.append), caches))
    assert len(results[0]) == 12
    assert all(result == results[0] for result in results)
    assert sum(line.startswith("Preprocessing") for line in lines) == 1


def test_an_unlabelled_case_is_preprocessed_as_a_labelled_one():
    raw = make_dataset(edit_plans=lambda plans: plans["configurations"]["2d"].update(spacing=[0.8, 0.8]))
    shutil.copy(raw / "imagesTr/case1_0000.nii.gz", raw / "imagesUn/twin_0000.nii.gz")
    data = initialized("all").data
    np.testing.assert_array_equal(data.unlabeled["twin"]().image[:], data.training["case1"]().image[:])


def test_every_bad_unlabelled_file_is_named_with_its_cause():
    images = make_dataset() / "imagesUn"
    (images / "extra0_0000.nii.gz").write_bytes(b"garbage")
    new_image(images / "extra1_0001.nii.gz")
    write_image(images / "hole_0000.nii.gz", np.zeros((8, 32, 32), np.float32))
    with pytest.raises(InputError) as error:
        train(RAHP)
    for expected in ("3 unlabelled", "extra0_0000.nii.gz: ", "2 channel(s), but the data set has 1", "the same value"):
        assert expected in str(error.value)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("plain.nii.gz", "has no channel number"),
        ("other_0000.nii", "is not a .nii.gz"),
        ("site2/a_0000.nii.gz", "is not a"),
    ],
)
def test_no_scan_is_passed_over_silently(name, message):
    new_image(make_dataset() / "imagesUn" / name)
    with pytest.raises(InputError, match=f"{name.partition('/')[0]} {message}"):
        update_cache()


@pytest.mark.parametrize("workers", ["0", "2"])
def test_a_corrupt_preprocessed_case_is_named(monkeypatch, workers):
    make_dataset(unlabeled=1)
    monkeypatch.setenv("nnUNet_n_proc_DA", workers)
    (update_cache()[2] / "extra0.b2nd").write_bytes(b"garbage")
    with pytest.raises(InputError, match="case extra0 cannot be read"):
        train(RAHP)


def test_batches_do_not_depend_on_workers_or_on_streaming(monkeypatch):
    make_dataset()
    runs = []
    for workers, cache_bytes in (("0", 2**30), ("2", 0)):
        monkeypatch.setenv("nnUNet_n_proc_DA", workers)
        monkeypatch.setattr(cases, "CACHE_BYTES", cache_bytes)
        loader = initialized().get_dataloaders()[0]
        runs.append(torch.stack([torch.cat([b["data"], b["unlabeled_data"]]) for b in map(next, [loader] * 6)]))
    assert torch.equal(*runs)


def test_ignored_voxels_of_training_cases_are_unlabelled_data():
    def hide(image, labels):
        labels[4:] = 3

    make_dataset(unlabeled=0, edit=hide, labels=LABELS | {"ignore": 3})
    loader = initialized().get_dataloaders()[0]
    seen = set()
    for batch in map(next, [loader] * 30):
        for draw, mask in zip(batch["unlabeled_draws"], batch["unlabeled_target"], strict=True):
            assert (mask == 0).any() == (draw.corner[0] >= 4)
            seen.add(draw.case)
    assert seen == {f"case{index}.ignored" for index in range(1, 5)}


@pytest.mark.parametrize(("configuration", "patch"), [("2d", [16, 16]), ("3d_fullres", [16, 16, 16])])
def test_small_predicted_targets_are_drawn_as_often_as_true_ones(configuration, patch):
    def one_small_target(image, labels):
        labels[:], image[:] = 0, image / 100
        labels[20:23, 30:33, 10:13], image[0, 20:23, 30:33, 10:13] = 1, 1000

    def small_patches(plans):
        own = plans["configurations"][configuration]
        arguments = own["architecture"]["arch_kwargs"]
        own["patch_size"], arguments["strides"][-1] = patch, [1] * len(patch)

    make_dataset(1, configuration, shape=(40, 48, 48), unlabeled=2, edit=one_small_target, edit_plans=small_patches)
    configure(1, configuration, labeled_batch=6, unlabeled_batch=6)
    trainer = initialized(configuration=configuration, trainer="nnUNetTrainerFixMatch")
    # A perfect model, so that only the sampling is tested.
    trainer.method.student.predict = lambda view: torch.cat([10 + 0 * view, view, 0 * view], dim=1)
    trainer.on_train_start()
    for _ in range(4):
        trainer.on_train_epoch_start()
        for _ in range(15):
            trainer.train_step(next(trainer.dataloader_train))
        trainer.monitor.end_epoch()
    trainer.dataloader_train.seek(1000)
    batches = [next(trainer.dataloader_train) for _ in range(30)]
    labeled, unlabeled = (
        torch.cat([batch[key] for batch in batches]).flatten(1).gt(10).any(1).float().mean().item()
        for key in ("data", "unlabeled_data")
    )
    assert labeled > 0.33
    assert unlabeled == pytest.approx(labeled, abs=0.08)


@pytest.mark.parametrize("stored", [np.asarray, blosc2.asarray])
def test_a_patch_is_the_same_box_of_the_padded_case(stored):
    random = np.random.default_rng(0)
    image, labels = random.normal(size=(2, 3, 6, 5)), random.integers(0, 3, (1, 3, 6, 5), dtype=np.int8)
    case, margins = cases.Case(stored(image), stored(labels), stored(labels[0]), {}), [(0, 0), *[(10, 10)] * 3]
    inputs = np.pad(np.concatenate([image, labels == 1, labels == 2]), margins).astype(np.float32)
    targets = np.pad(labels, margins, constant_values=-1).astype(np.int16)
    for _ in range(100):  # some lie wholly outside
        box = [[start, start + int(random.integers(1, 7))] for start in random.integers(-4, 7, 3).tolist()]
        within = slice(None), *(slice(start + 10, end + 10) for start, end in box)
        for cut, padded in zip(case.crop(box, [1, 2]), (inputs, targets), strict=True):
            np.testing.assert_array_equal(cut, padded[within], strict=True)


def test_a_sighting_that_is_not_confirmed_is_forgotten():
    index, random = ForegroundIndex(), np.random.default_rng(0)
    index.record([Draw("a", (3, -2, 10))], np.array([[[np.nan, np.nan], [4.2, 0.9]]]))
    assert index.draw(random) is None
    index.publish()
    assert index.draw(random) == (1, "a", (3, 2, 11))
    index.record([Draw("a", (3, 0, 0), sought=1)], np.full((1, 2, 2), np.nan))
    index.publish()
    assert index.draw(random) is None
