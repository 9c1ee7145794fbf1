"""Offsets and grouped trials give what the same rows would, written out the long way."""

import numpy as np
import pandas as pd
import pytest
from conftest import codes, column
from numpy.testing import assert_allclose

import regcli


@pytest.mark.parametrize(
    "options",
    [{}, {"method": "lasso"}, {"method": "huber"}, {"solver": "sgd", "max_iter": 3}, {"solver": "minibatch"}],
)
def test_a_lines_offset_is_a_smaller_target(table, options):
    model = regcli.fit(table, formula="y ~ a + g + offset(3 * w)", **options)
    peer = regcli.fit(table, formula="I(y - 3 * w) ~ a + g", **options)
    assert_allclose(column(model, "estimate"), column(peer, "estimate"), 1e-8)
    expected = peer.predict(table, interval="prediction").add(3 * table.w, axis=0)
    assert_allclose(model.predict(table, interval="prediction"), expected, 1e-8)


@pytest.mark.parametrize("split", ["kfold", "loo"])
def test_held_out_errors_allow_for_an_offset(table, split):
    with_offset = regcli.cv(table, formula="y ~ a + offset(3 * w)", method="ols", split=split)["best"]
    subtracted = regcli.cv(table, formula="I(y - 3 * w) ~ a", method="ols", split=split)["best"]
    assert with_offset["rmse"] == pytest.approx(subtracted["rmse"])
    assert with_offset["r2"] == pytest.approx(1 - with_offset["mse"] / table.y.var(ddof=0))


@pytest.mark.parametrize(
    ("solver", "tolerance"), [("auto", 1e-5), ("gd", 1e-5), ("sgd", 0.05), ("ssag", 0.05)]
)
def test_an_exposure_makes_a_model_of_rates(table, solver, tolerance):
    model = regcli.fit(table, "count", features="g", exposure="w", solver=solver)
    sums = table.groupby("g")[["count", "w"]].transform("sum")
    assert model["method"] == "poisson"
    assert_allclose(model.predict(table).prediction, table.w * sums["count"] / sums.w, tolerance)


def test_the_baseline_of_an_exposure_is_one_rate(table):
    assert set(regcli.cv(table, "count", features="a", exposure="w").table.method) == {"mean", "poisson"}
    baseline = regcli.fit(table, "count", features="a", exposure="w", method="mean")
    assert_allclose(baseline.predict(table).prediction, table.w * table["count"].sum() / table.w.sum())


def test_an_exposure_that_the_formula_has_too_counts_once(table):
    options = {"formula": "count ~ a + offset(log(w))", "method": "poisson"}
    said_twice = regcli.fit(table, exposure="w", **options)
    said_once = regcli.fit(table, **options)
    assert said_twice["coefficients"] == said_once["coefficients"]


def test_an_offset_is_never_filled_in(table):
    table.loc[:4, "w"] = np.nan
    model = regcli.fit(table, "count", features="a", exposure="w", missing="impute")
    assert model["n_dropped"] == 5
    assert model.predict(table).prediction.isna().sum() == 5


@pytest.mark.parametrize("method", ["logistic", "probit"])
def test_grouped_trials_are_so_many_rows(table, method):
    table["g"] = table.g + (table.site % 3).astype(str)
    table["won"] = table.event == "yes"
    table["x"] = table.groupby("g").a.transform("mean")
    grouped = table.groupby("x").won.agg(["sum", "size"]).reset_index()
    grouped.loc[len(grouped)] = 0, 0, 0  # no trials
    model = regcli.fit(grouped, formula="cbind(sum, size - sum) ~ x", method=method)
    peer = regcli.fit(table, formula="won ~ x", method=method)
    assert_allclose(model.coefficients.iloc[:, 1:], peer.coefficients.iloc[:, 1:], 1e-6)
    assert_allclose(model.predict(table).prediction, peer.predict(table).p_True, 1e-6)
    as_shares = regcli.fit(
        grouped.assign(p=grouped["sum"] / grouped["size"]), "p", features="x", weights="size", method=method
    )
    assert as_shares.metrics == pytest.approx(model.metrics)


def test_shares_that_vary_too_much_are_pointed_out_and_their_intervals_cover():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"x": random.normal(size=2400), "n": random.integers(20, 60, 2400)})
    frame["k"] = random.binomial(frame.n, 1 / (1 + np.exp(random.normal(size=2400) - frame.x)))
    model = regcli.fit(frame[:400], formula="cbind(k, n - k) ~ x")
    new = frame[400:]
    ends = model.predict(new, interval="prediction", level=0.9)
    assert codes(model) == ["overdispersed"]
    assert ends.min(axis=None) >= 0
    assert ends.max(axis=None) <= 1
    assert 0.86 < (new.k / new.n).between(ends.lower, ends.upper).mean() < 0.94


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"formula": "y ~ a + offset(w)", "method": "knn"}, "no linear predictor"),
        ({"formula": "kind ~ a + offset(w)", "method": "softmax"}, "no linear predictor.*ordinal"),
        ({"formula": "y ~ a:offset(w)"}, "no interaction"),
        ({"formula": "y ~ a + offset(g)"}, "holds labels"),
        ({"formula": "y ~ a", "exposure": "w", "method": "ols"}, "poisson, negbin, gamma"),
        ({"formula": "count ~ a", "exposure": "site"}, r"log\(site\) is undefined"),
        ({"formula": "cbind(count, site) ~ a", "method": "ols"}, "logistic, probit"),
        ({"formula": "cbind(count, site) ~ a", "weights": "w"}, "Drop --weights"),
        ({"formula": "cbind(count, 5 - count) ~ a"}, "from 0 to 1"),
        ({"formula": "cbind(count, site) ~ a", "classes": "0,1"}, "Drop --classes"),
        ({"formula": "c ~ a", "method": "logistic"}, "number of trials"),
        ({"formula": "y ~ a", "weights": "1/"}, "nor arithmetic"),
    ],
)
def test_refusals(table, options, words):
    with pytest.raises(regcli.RegcliError, match=words):
        regcli.fit(table, **options)
