"""--frequency gives the result of repeating each row."""

import numpy as np
import pandas as pd
import pytest
from conftest import make_table, modelling
from numpy.testing import assert_allclose
from sklearn.metrics import confusion_matrix

import regcli
from regcli.core.options.registry import METHODS

WITH_ERRORS = [method for method in METHODS.values() if "se" in method.options]


def known(figures):
    return {name: value for name, value in (figures or {}).items() if value is not None}


@pytest.fixture
def whole_tallies(monkeypatch):
    """Leave each tally in one row, as when the table is long."""
    monkeypatch.setattr("regcli.design.training.training.MOST_PIECES", 0)


def tallied():
    """Return a table with a frequency n, and the same table with each row repeated n times."""
    table = make_table(60)
    table["n"] = np.random.default_rng(1).integers(5, size=60)
    table.loc[5, ["b", "n"]] = np.nan, 3
    return table, table.loc[table.index.repeat(table.n)].drop(columns="n")


TALLIED = [
    {"method": "mean"},
    *({"method": name, "lambda_": 0.05} for name in ("lasso", "elastic-net", "ridge")),
    *({"method": name, "penalty": "lasso", "lambda_": 0.05} for name in ("logistic", "softmax", "gamma")),
    {"method": "lwlr", "tau": 1},
    {"method": "knn", "neighbors": 9},
    {"method": "kernel-ridge", "lambda_": 0.05, "gamma": 0.3},
    {"method": "logistic", "penalty": "firth"},
    {"method": "ols", "missing": "impute"},
]
TALLIED += [
    {"method": method.name, **errors, **({"quantile": 0.41} if method.metric else {})}
    for method in WITH_ERRORS
    for errors in (
        {"diagnose": True} if "diagnose" in method.options else {},
        {"se": "hc1"},
        {"se": "hc3"},
        {"cluster": "site"},
        {"cluster": "site", "se": "hc1"},
    )
]


@pytest.mark.parametrize("options", TALLIED, ids=lambda options: " ".join(map(str, options.values())))
@pytest.mark.parametrize("weights", [None, "w"])
def test_a_frequency_is_the_row_so_many_times(options, weights, whole_tallies):
    table, repeated = tallied()
    options = modelling(METHODS[options["method"]], "a,b,g") | {"weights": weights, **options}
    model = regcli.fit(table, frequency="n", **options)
    peer = regcli.fit(repeated, **options)
    assert model["n"] == peer["n"]
    assert model["n_dropped"] == peer["n_dropped"]
    assert (model["confusion"] is None) == (peer["confusion"] is None)
    assert known(model.metrics) == pytest.approx(known(peer.metrics), rel=1e-6)
    pd.testing.assert_frame_equal(model.coefficients, peer.coefficients, rtol=1e-5)
    pd.testing.assert_frame_equal(model.predict(table), peer.predict(table), rtol=1e-5)
    peer_scores = known(peer.score(repeated)["metrics"])
    assert known(model.score(table)["metrics"]) == pytest.approx(peer_scores, rel=1e-6)
    if "diagnose" in options:
        for name in ("breusch_pagan", "jarque_bera"):
            assert known(model["diagnostics"][name]) == pytest.approx(known(peer["diagnostics"][name]))


def test_folds_share_out_a_tally():
    table, repeated = tallied()
    of_tallies = regcli.cv(table, "y", features="a", method="ridge", frequency="n")
    of_rows = regcli.cv(repeated, "y", features="a", method="ridge")
    assert of_tallies["best"]["rmse"] == pytest.approx(of_rows["best"]["rmse"])


@pytest.fixture
def clicks():
    return pd.DataFrame({"arm": list("aabb"), "y": [0, 1, 0, 1], "n": [9e9, 1e9, 7e9, 3e9]})


def test_folds_share_out_tallies_of_billions(clicks):
    best = regcli.cv(clicks, "y", frequency="n", method="logistic")["best"]
    shares = np.array([0.9, 0.1, 0.7, 0.3])
    assert best["log_loss"] == pytest.approx(-shares @ np.log(shares) / 2, rel=0.01)


def test_a_log_odds_ratio_of_tallies_has_the_textbook_error(clicks):
    slope = regcli.fit(clicks, "y", frequency="n")["coefficients"][1]
    assert slope["std_error"] == pytest.approx(np.sqrt((1 / clicks.n).sum()))


def test_a_frequency_must_be_whole(clicks):
    with pytest.raises(regcli.DataError, match=r"line 2.*counts of rows"):
        regcli.fit(clicks.assign(n=1.5), "y", frequency="n")


def test_a_small_tally_beside_large_ones_is_shared_out_too():
    cells = pd.DataFrame({"x": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [10_000, 20, 9000, 60]})
    slope = regcli.fit(cells, "y", frequency="n", test_size=0.3)["coefficients"][1]["estimate"]
    assert slope == pytest.approx(np.log(60 / 9000 * 10_000 / 20), abs=0.5)


def test_whole_tallies_are_held_out_as_their_rows_would_be(whole_tallies):
    table, repeated = tallied()
    options = {"features": "a,b", "method": "ols", "missing": "impute", "fold_column": "site"}
    of_tallies = regcli.cv(table, "y", frequency="n", **options)
    of_rows = regcli.cv(repeated, "y", **options)
    assert of_tallies["best"]["mse"] == pytest.approx(of_rows["best"]["mse"], rel=1e-9)
    assert_allclose(
        of_tallies.model.predict(table, interval="prediction"),
        of_rows.model.predict(table, interval="prediction"),
    )


def test_a_stochastic_solver_steps_on_tallies_as_on_their_rows():
    table, _ = tallied()
    options = {"features": "a", "method": "ridge", "lambda_": 4000, "frequency": "n"}
    model = regcli.fit(table.assign(n=100 * table.n), "y", solver="minibatch", **options)
    assert model["convergence"]["converged"]


def test_a_weighted_confusion_table_agrees_with_the_accuracy(table):
    model = regcli.fit(table, "event", features="a", weights="w")
    expected = confusion_matrix(table.event, model.predict(table).prediction, sample_weight=table.w)
    for result in (model, model.score(table)):
        assert_allclose(result["confusion"], expected)
        assert np.trace(result["confusion"]) / table.w.sum() == pytest.approx(result["metrics"]["accuracy"])
