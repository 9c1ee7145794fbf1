"""Saved models open in every later release; damaged ones are refused; nothing is lost in saving."""

import errno
import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import SAMPLES

import regcli
from regcli.core.options.registry import METHODS
from regcli.fitted.file import VERSION, encode

MODELS = Path(__file__).parents[1] / "saved_models"


SAVED = sorted(MODELS.glob("v*/*.json"))


def test_every_method_has_a_saved_model_of_this_version():
    assert {regcli.load(path)["method"] for path in MODELS.glob(f"v{VERSION}/*.json")} == set(METHODS)


def assert_holds(shown, saved):
    """A later release may add fields, and format 1 did not name the kind of errors."""
    if isinstance(saved, dict):
        for name in saved.keys() - {"standard_errors"}:
            assert_holds(shown[name], saved[name])
    elif isinstance(saved, list):
        for items in zip(shown, saved, strict=True):
            assert_holds(*items)
    else:
        assert shown == saved


@pytest.mark.parametrize("name", ["logistic", "softmax", "poisson", "gamma"])
def test_an_earlier_model_gains_its_ratios(name):
    old, new = (regcli.load(MODELS / f"v{version}/{name}.json").coefficients for version in (1, 4))
    pd.testing.assert_frame_equal(old, new)


def test_format_1_keeps_its_own_rules_for_labels_and_names_its_errors():
    row = pd.DataFrame({"a": 0, "g": ["q", "\uff51"]})
    assert regcli.load(MODELS / "v1/ols.json").predict(row).prediction.nunique(dropna=False) == 1
    assert list(regcli.load(MODELS / "v2/ols.json").predict(row).prediction.isna()) == [False, True]
    filled = regcli.load(MODELS / "v1/ridge_impute.json").predict(row.assign(g=["q", "new"]))
    assert list(filled.prediction.isna()) == [False, True]
    kinds = {
        "ols": "classical",
        "poisson": "quasi-poisson",
        "ridge": None,
        "ols_cluster": "cluster",
        "ols_hac": "hac",
    }
    assert {name: regcli.load(MODELS / f"v1/{name}.json")["standard_errors"] for name in kinds} == kinds
    assert regcli.load(MODELS / "v1/ols_cluster.json")["clusters"] == 12


@pytest.mark.parametrize("path", SAVED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_saved_models_open_whole(cli, path):
    expected = pd.read_csv(path.with_suffix(".csv"))
    interval = ["--interval", "prediction", "--level", 0.8] * ("lower" in expected)
    pd.testing.assert_frame_equal(
        cli("predict", path, MODELS / "rows.csv", "--bare", *interval).frame, expected, rtol=1e-9
    )
    assert_holds(cli("show", path, "--json").json, json.loads(path.read_text())["report"])
    assert path.stem.split("_")[0] in cli("show", path).out


@pytest.mark.parametrize("seed", range(60))
def test_a_mutated_model_predicts_the_same_or_is_refused(cli, seed):
    random = np.random.default_rng(seed)
    path = SAVED[seed % len(SAVED)]
    data = bytearray(path.read_bytes())
    at = random.integers(len(data))
    data[at : at + random.choice([0, 1, 10**6])] = random.choice(
        [b"", b"7", b" ", b'"', b"NaN", b"[", b"\xff"]
    )
    outcome = cli("predict", "-", MODELS / "rows.csv", stdin=bytes(data))
    if outcome.code:
        assert outcome.code == 1 and "regcli" in outcome.err
    else:
        assert outcome.out == cli("predict", path, MODELS / "rows.csv").out


def test_a_newer_file_is_told_from_a_reformatted_one(cli):
    document = json.loads(SAVED[0].read_text())
    assert cli("show", "-", stdin=json.dumps(document, sort_keys=True).replace(".0,", ",")).code == 0
    assert "newer regcli" in cli("show", "-", stdin=json.dumps(document | {"version": VERSION + 1})).err
    assert "before the data" in cli("predict", SAMPLES / "flowers.csv", SAVED[0]).err


def test_a_linear_model_holds_no_rows(table):
    sizes = [
        len(regcli.fit(frame, "y", features="a,g").to_bytes()) for frame in (table, pd.concat([table] * 50))
    ]
    assert sizes[1] < 1.05 * sizes[0]


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_old_model_and_no_litter(cli, tmp_path, monkeypatch, failure):
    def fail(descriptor):
        raise failure

    old = SAVED[0].read_bytes()
    (tmp_path / "m.json").write_bytes(old)
    monkeypatch.setattr("os.fsync", fail)
    outcome = cli("fit", SAMPLES / "flowers.csv", "-o", "m.json")
    assert (outcome.code, "No space" in outcome.err) in [(1, True), (130, False)]
    assert os.listdir() == ["m.json"] and (tmp_path / "m.json").read_bytes() == old


def test_an_input_is_never_overwritten(cli, tmp_path):
    (tmp_path / "d.csv").write_bytes(data := (SAMPLES / "flowers.csv").read_bytes())
    (tmp_path / "link").symlink_to("d.csv")
    assert cli("fit", "d.csv", "-o", "link").code == 2
    assert cli("fit", SAMPLES / "flowers.csv", "--test", "d.csv", "-o", "./d.csv").code == 2
    with pytest.raises(regcli.UsageError):
        regcli.fit("d.csv").save("d.csv")
    assert (tmp_path / "d.csv").read_bytes() == data


def test_the_checksum_takes_negative_zero_for_zero_but_not_in_a_string():
    def checksum(content):
        return json.loads(encode(content))["checksum"]

    assert checksum({"a": [-0.0, -0.01], 'b"': -0.0}) == checksum({"a": [0, -0.01], 'b"': 0.0})
    assert checksum({"a": 'x" -0.0'}) != checksum({"a": 'x" 0.0'})


def test_the_file_of_many_groups_is_not_indented(table, monkeypatch):
    model = regcli.fit(table, "y", features="a", by="g")
    indented = model.to_bytes()
    monkeypatch.setattr("regcli.fitted.file._MOST_INDENTED_GROUPS", 1)
    assert len(model.to_bytes()) < len(indented)
    assert json.loads(model.to_bytes()) == json.loads(indented)
