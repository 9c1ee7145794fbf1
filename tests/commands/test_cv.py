"""The leaderboard."""

import shlex

import numpy as np
import pandas as pd
import pytest
from conftest import FEATURES, codes
from numpy.testing import assert_allclose

import regcli


def test_the_leaderboards_command_reproduces_its_winner(cli, table, tmp_path):
    table[["a", "b", "g", "site", "y"]].to_csv(tmp_path / "my data.csv", index=False)
    board = cli("cv", "my data.csv", "--group", "site", "--json", "-o", "winner.json").json
    assert {"mean", "ols", "lasso", "huber", "gamma", "knn"} <= {
        result["method"] for result in board["results"]
    }
    assert cli(*shlex.split(board["best"]["command"])[1:], "-o", "again.json").code == 0
    assert_allclose(*(regcli.load(name).predict(table) for name in ("winner.json", "again.json")))


def test_the_one_standard_error_rule_prefers_the_simpler(table):
    chosen = [
        regcli.cv(table, "y", features=FEATURES, method="ridge", lambda_=[0.1, 10, 1e4], rule=rule)
        for rule in ("min", "1se")
    ]
    assert [result["best"]["params"]["lambda"] for result in chosen] == [0.1, 10]


def test_costly_methods_are_named(table, monkeypatch):
    monkeypatch.setattr("regcli.analysis.comparison.budget._BUDGET_SECONDS", 0.002)
    result = regcli.cv(table, "y", features=FEATURES)
    assert "kernel-ridge" in [item["method"] for item in result["skipped"]]


def test_a_row_that_dominates_the_error_is_named(table):
    table.loc[40, "y"] = 500
    result = regcli.cv(table, "y", features=FEATURES, method="mean,ols")
    assert "Line 42 makes" in result.notices[codes(result).index("dominated")].message


@pytest.mark.parametrize("seed", range(4))
def test_among_exact_fits_the_simplest_wins(seed):
    x, idle = np.random.default_rng(seed).normal(size=(2, 30))
    assert regcli.poly_sweep(pd.DataFrame({"x": x, "y": 1 + x + 3 * x**2}))["best"]["degree"] == 2
    line = pd.DataFrame({"x": x, "idle": idle, "y": 1 + 3 * x})
    assert regcli.select(line)["selected"] == ["x"]
    assert regcli.cv(line, method="ols,huber,quantile")["results"][0]["method"] == "ols"
    assert "exact" in regcli.fit(line, diagnose=True)["diagnostics"]["findings"][0]


def test_solvers_in_cv_are_told_apart_and_say_when_they_stop_short(table):
    result = regcli.cv(table, "y", features=FEATURES, method="ols,gd", max_iter=1)
    assert list(result.table.solver) == ["auto", "gd"] and "not-converged" in codes(result)


def test_a_costly_method_competes_in_a_cheaper_form_that_fit_reproduces(cli, monkeypatch):
    monkeypatch.setattr("regcli.analysis.comparison.budget._BUDGET_SECONDS", 2.5)
    random = np.random.default_rng(0)
    a, b = random.uniform(-2, 2, (2, 900))
    frame = pd.DataFrame({"a": a, "b": b, "y": np.sin(2 * a * b) + random.normal(size=900) / 20})
    frame.to_csv("d.csv", index=False)
    best = cli("cv", "d.csv", "--json", "-o", "cv.json").json["best"]
    assert (best["method"], best["params"]["landmarks"]) == ("kernel-ridge", 200)
    assert cli(*best["command"].split()[1:], "-o", "fit.json").code == 0
    pd.testing.assert_frame_equal(*(cli("predict", name, "d.csv").frame for name in ("cv.json", "fit.json")))


@pytest.mark.parametrize("weights", [None, "w"])
def test_many_rows_are_filled_as_few_are(folded, monkeypatch, weights):
    """Few rows are summarised again for each fold, and that is compared with scikit-learn elsewhere."""
    folded.loc[::7, "a"] = np.nan
    folded.loc[::11, "b"] = np.nan
    folded["c"] = np.where(folded.fold == 0, folded.c, np.where(folded.index % 3, 0.7, np.nan))
    options = {"features": FEATURES, "missing": "impute", "fold_column": "fold", "weights": weights}
    expected = regcli.cv(folded, "y", method="ols,ridge,lasso", **options).table
    monkeypatch.setattr("regcli.design.training.dataset.CHEAP_CELLS", 0)
    from_summaries = regcli.cv(folded, "y", method="ols,ridge,lasso", **options).table
    pd.testing.assert_frame_equal(from_summaries.drop(columns="mae"), expected.drop(columns="mae"), rtol=1e-9)
