import json

import pytest
from support import run
from synthetic import configure, make_dataset, plan_and_preprocess, train

from nnunet_ssl.settings.catalog import declared_settings
from nnunet_ssl.settings.store import SettingsStore


@pytest.fixture
def plans_file(nnunet_root):
    file = nnunet_root / "preprocessed/Dataset001_Blobs/nnUNetPlans.json"
    file.parent.mkdir()
    configurations = {"2d": {"ssl": {"epochs": 7, "momentum": 0.5}}, "3d_fullres": {}}
    file.write_text(json.dumps({"plans_name": "nnUNetPlans", "configurations": configurations}))
    return file


def test_the_user_beats_the_recipe_and_a_child_its_parent(plans_file):
    configure(epochs=9, seed=3)
    configure(1, "2d", "--name", "short", seed=4, rahp__rpal_gate="None")
    store = SettingsStore(plans_file)
    assert store.values("2d") == {"epochs": 9, "momentum": 0.5, "seed": 3}
    assert store.values("short") == {"epochs": 9, "momentum": 0.5, "seed": 4, "rahp.rpal_gate": "none"}
    assert store.values("3d_fullres") == {}
    configure(1, "2d", "--unset", "epochs")
    assert store.values("short")["epochs"] == 7


@pytest.mark.parametrize(
    ("pair", "key", "value"),
    [("Mirror=FALSE", "mirror", False), ("epochs=1e2", "epochs", 100), ("minutes=auto", "minutes", None)],
)
def test_values_are_typed(plans_file, pair, key, value):
    configure(1, "2d", pair)
    assert repr(SettingsStore(plans_file).values("2d")[key]) == repr(value)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["epocs=3"], "Did you mean 'epochs'"),
        (["rahp.treshold=0.9"], "Did you mean 'rahp.threshold'"),
        (["rpal_weight=0"], "Did you mean 'rahp.rpal_weight'"),
        (["epochs=2.5"], "whole number of at least 1"),
        (["epochs=0"], "at least 1"),
        (["minutes=nan"], "a number"),
        (["minutes=1,5"], "a number"),
        (["rahp.threshold=95"], "from 0 to 1"),
        (["mirror=maybe"], "true or false"),
        (["rahp.rpal_gate=tanh"], "one of sigmoid, softmax, none"),
        (["weak_crop_min=0.5"], "exceeds weak_crop_max"),
        (["epochs", "3"], "KEY=VALUE"),
        (["--name", "../up"], "may hold only"),
        (["--name", "a__b"], "may hold only"),
        (["--name", "3d_fullres"], "already has"),
        (["--name", "new", "epochs=x"], "whole number"),
        (["-c", "4d"], "only 2d, 3d_fullres"),
        (["-p", "Other"], "Other.json does not exist"),
        (["-d", "9"], "no data set 9"),
    ],
)
def test_a_bad_request_is_refused_and_stores_nothing(plans_file, arguments, message):
    before = plans_file.read_text()
    with pytest.raises(SystemExit, match=message):
        configure(1, "2d", "seed=1", *arguments)
    assert plans_file.read_text() == before
    assert not SettingsStore(plans_file).file.exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"configurations": {"2d": {"epoch": 1}}}', "ssl.json, configuration 2d.*'epochs'"),
        ('{"format_version": 99, "configurations": {}}', "format version 99"),
        ('{"epochs": 3}', "must hold"),
        ("{", "not valid JSON"),
    ],
)
def test_a_badly_edited_file_is_named(plans_file, content, message):
    SettingsStore(plans_file).file.write_text(content)
    with pytest.raises(SystemExit, match=message):
        configure()


def test_with_no_pairs_every_setting_is_shown(plans_file, capsys):
    configure(seed=5)
    capsys.readouterr()
    run("nnUNetSSL_configure", "-d", "Dataset001_Blobs", "-c", "2d")
    rows = {key: rest for key, *rest in (line.split(maxsplit=3) for line in capsys.readouterr().out.splitlines())}
    assert rows.keys() == declared_settings().keys()
    assert [rows[key][:2] for key in ("seed", "epochs", "mirror")] == [
        ["5", "yours"],
        ["7", "plans"],
        ["true", "default"],
    ]


def test_settings_and_named_configurations_survive_replanning(nnunet_root):
    raw = make_dataset()
    configure(1, "2d", "--name", "longer", epochs=3)
    plan_and_preprocess(raw)
    history = json.loads((train("nnUNetTrainerSupervised", configuration="longer") / "ssl_history.json").read_text())
    assert [epoch["step"] for epoch in history] == [3, 6, 9]


def test_a_papers_recipe_from_0_1_keeps_sgd_and_has_no_supervised_start(plans_file):
    plans = {"plans_name": "old", "configurations": {"2d": {"ssl": {"learning_rate": 0.01}}}}
    expected = {"learning_rate": 0.01, "optimizer": "sgd", "supervised_steps": 0}
    assert SettingsStore(plans_file, plans).values("2d") == expected
