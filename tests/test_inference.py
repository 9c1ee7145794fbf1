"""Errors and tests are given only where they hold, and there they cover. Simulations are seeded."""

import numpy as np
import pandas as pd
import pytest
from conftest import FEATURES, TARGET_OF, codes, column, make_table
from numpy.testing import assert_allclose
from sklearn.metrics import confusion_matrix

import regcli
from regcli.options.registry import METHODS

WITH_ERRORS = [method for method in METHODS.values() if "se" in method.options]


def lacking_errors(model):
    return list(model.coefficients.term[model.coefficients.std_error.isna()].unique())


@pytest.mark.parametrize("method", WITH_ERRORS, ids=lambda method: method.name)
def test_filled_numbers_get_no_tests(table, method):
    options = {"features": FEATURES, "method": method.name, "missing": "impute"}
    table.loc[:24, "g"] = None
    assert not lacking_errors(regcli.fit(table, TARGET_OF[method.target], **options))
    table.loc[:6, "a"] = np.nan
    model = regcli.fit(table, TARGET_OF[method.target], **options)
    assert model.coefficients[["std_error", "p_value", "conf_low"]].isna().all(axis=None)
    assert (model["standard_errors"], model.metrics["f_p_value"]) == (None, None)
    assert "a (7)" in model.notices[codes(model).index("imputed")].message


def test_intervals_cover_after_filling():
    def rows(count, seed):
        frame = make_table(count, seed)
        return frame.assign(a=frame.a.mask(frame.index % 2 == 0))

    model, new = regcli.fit(rows(600, 0), "y", features="a", missing="impute"), rows(4000, 1)
    bounds = model.predict(new, interval="prediction", level=0.9)
    assert 0.87 < new.y.between(bounds.lower, bounds.upper).mean() < 0.93
    with pytest.raises(regcli.UsageError, match="standard errors"):
        model.predict(new, interval="confidence")


def test_a_selected_model_has_no_tests_and_its_intervals_allow_for_the_search():
    covered = []
    for seed in range(8):
        frame = pd.DataFrame(np.random.default_rng(seed).normal(size=(1060, 31))).add_prefix("x")
        model = regcli.select(frame[:60], top=12, criterion="aic").model
        assert model.metrics["f_p_value"] is None and model.coefficients.p_value.isna().all()
        bounds = model.predict(frame[60:], interval="prediction", level=0.9)
        covered.append(frame.x30[60:].between(bounds.lower, bounds.upper).mean())
    assert 0.87 < np.mean(covered) < 0.97  # the same columns in every fold would give 0.8


def coverage(draw, truth, runs=150, **options):
    rows = [
        regcli.fit(draw(np.random.default_rng(seed)), "y", **options)["coefficients"][1]
        for seed in range(runs)
    ]
    return np.mean([row["conf_low"] <= truth <= row["conf_high"] for row in rows])


def test_a_few_unequal_clusters_cover():
    site = np.repeat(np.arange(12), [120, 60, 20, 10, *[5] * 8])

    def draw(random):
        x, shocks = random.normal(size=(2, 12))[:, site] + 0.3 * random.normal(size=(2, len(site)))
        return pd.DataFrame({"x": x, "site": site, "y": x + shocks})

    assert coverage(draw, 1, cluster="site") > 0.9 > 0.85 > coverage(draw, 1, cluster="site", se="hc1")


DRAWS = {
    "ols": lambda random, x: x + random.normal(size=len(x)) * np.abs(x),
    "logistic": lambda random, x: (x + random.logistic(size=len(x)) > 0).astype(int),
    "poisson": lambda random, x: 3 * random.poisson(np.exp(x) / 3),
    "gamma": lambda random, x: random.gamma(3, np.exp(x)),
    "huber": lambda random, x: x + random.standard_t(2, len(x)),
    "quantile": lambda random, x: x + random.standard_t(2, len(x)),
}


@pytest.mark.parametrize("method", DRAWS)
def test_intervals_cover(method):
    def draw(random):
        x = random.normal(size=200)
        return pd.DataFrame({"x": x, "y": DRAWS[method](random, x)})

    assert (
        0.7 < coverage(draw, 1, 100, method=method, level=0.8, se="hc3" if method == "ols" else None) < 0.93
    )


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, {"standard_errors": "classical"}),
        ({"se": "hc3"}, {"standard_errors": "hc3"}),
        ({"se": "hac", "lags": 7}, {"standard_errors": "hac", "lags": 7}),
        ({"cluster": "site"}, {"standard_errors": "jackknife", "clusters": 12}),
        ({"cluster": "site", "se": "hc1"}, {"standard_errors": "cluster", "clusters": 12}),
        ({"method": "poisson"}, {"standard_errors": "quasi-poisson"}),
    ],
)
def test_the_kind_of_errors_is_named(cli, table, options, expected):
    regcli.fit(table, "count", features=FEATURES, **options).save("m.json")
    assert cli("show", "m.json", "--json").json.items() >= expected.items()
    shown = " ".join(cli("show", "m.json").out.lower().split()).partition("standard errors: ")[2]
    assert all(str(value) in shown for value in expected.values())


@pytest.mark.parametrize("method", ["ols", "poisson", "gamma", "huber", "quantile"])
@pytest.mark.parametrize("errors", [{"se": "hc1"}, {"se": "hc3"}, {"se": "hac"}, {"cluster": "site"}])
def test_a_level_of_one_row_has_no_robust_error(table, method, errors):
    table.loc[0, "g"] = "z"
    model = regcli.fit(table, "size", features=FEATURES, method=method, **errors)
    assert lacking_errors(model) == ["g[z]"] and "g[z]" in model.notices[-1].message
    bounds = model.predict(table[:2], interval="confidence")
    assert list(bounds.lower.isna()) == [True, False] and bounds.attrs["notices"][0]["code"] == "no-interval"


@pytest.mark.parametrize("clusters", [2, 12, 50])
@pytest.mark.parametrize("se", ["hc1", "hc3"])
def test_a_term_that_one_cluster_determines_has_no_error(clusters, se):
    table = make_table(500).assign(site=np.arange(500) % clusters)
    model = regcli.fit(table.assign(t=table.site == 1), "y", features="a,t", cluster="site", se=se)
    assert lacking_errors(model) == ["(intercept)", "t[True]"][clusters > 2 :]
    assert model.metrics["f_p_value"] is None
    effects = regcli.fit(table, formula="y ~ a + C(site)", cluster="site", se=se)
    assert list(effects.coefficients.dropna().term) == ["a"]


def test_hac_follows_time_whatever_the_rows_order(table):
    table["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(table.index // 2, "D")
    options = {"features": "a", "se": "hac"}
    found = [
        regcli.fit(rows, "y", **options)
        for rows in (table, table[::-1], table.sample(frac=1, random_state=0))
    ]
    assert {model["order"] for model in found} == {"day"}
    assert_allclose([column(model, "std_error") for model in found[1:]], [column(found[0], "std_error")] * 2)


@pytest.mark.parametrize(
    "options", [{"lags": 3}, {"se": "hac", "lags": 150}, {"cluster": "site", "se": "hac"}]
)
def test_errors_that_do_not_apply_are_refused(table, options):
    with pytest.raises(regcli.UsageError, match=r"--lags|--cluster"):
        regcli.fit(table, "y", features="a", **options)


def known(figures):
    return {name: value for name, value in (figures or {}).items() if value is not None}


def tallied():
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
]
TALLIED += [
    {"method": method.name, **errors, **({"quantile": 0.41} if method.metric else {})}
    for method in WITH_ERRORS
    for errors in (
        {"diagnose": True},
        {"se": "hc1"},
        {"se": "hc3"},
        {"cluster": "site"},
        {"cluster": "site", "se": "hc1"},
    )
]
TALLIED += [{"method": "logistic", "penalty": "firth"}, {"method": "ols", "missing": "impute"}]


@pytest.mark.parametrize("options", TALLIED, ids=lambda options: " ".join(map(str, options.values())))
@pytest.mark.parametrize("weights", [None, "w"])
def test_a_frequency_is_the_row_so_many_times(options, weights, monkeypatch):
    monkeypatch.setattr("regcli.data.training.MOST_PIECES", 0)  # as when the counts are in millions
    table, repeated = tallied()
    target = TARGET_OF[METHODS[options["method"]].target]
    options = {"features": "a,b,g", "weights": weights, **options}
    model, peer = regcli.fit(table, target, frequency="n", **options), regcli.fit(repeated, target, **options)
    assert (model["n"], model["n_dropped"], model["confusion"] is None) == (
        peer["n"],
        peer["n_dropped"],
        peer["confusion"] is None,
    )
    assert known(model.metrics) == pytest.approx(known(peer.metrics), rel=1e-6)
    pd.testing.assert_frame_equal(model.coefficients, peer.coefficients, rtol=1e-5)
    pd.testing.assert_frame_equal(model.predict(table), peer.predict(table), rtol=1e-5)
    scores = known(model.score(table)["metrics"]), known(peer.score(repeated)["metrics"])
    assert scores[0] == pytest.approx(scores[1], rel=1e-6)
    for name in ("breusch_pagan", "jarque_bera") if "diagnose" in options else ():
        assert known(model["diagnostics"][name]) == pytest.approx(known(peer["diagnostics"][name]))


def test_folds_share_out_a_tally():
    table, repeated = tallied()
    found = [
        regcli.cv(rows, "y", features="a", method="ridge", frequency=n)
        for rows, n in ((table, "n"), (repeated, None))
    ]
    assert found[0]["best"]["rmse"] == pytest.approx(found[1]["best"]["rmse"])
    clicks = pd.DataFrame({"arm": list("aabb"), "y": [0, 1, 0, 1], "n": [9e9, 1e9, 7e9, 3e9]})
    best = regcli.cv(clicks, "y", frequency="n", method="logistic")["best"]
    shares = np.array([0.9, 0.1, 0.7, 0.3])
    assert best["log_loss"] == pytest.approx(-shares @ np.log(shares) / 2, rel=0.01)
    slope = regcli.fit(clicks, "y", frequency="n")["coefficients"][1]
    assert slope["std_error"] == pytest.approx(np.sqrt((1 / clicks.n).sum()))
    with pytest.raises(regcli.DataError, match=r"line 2.*counts of rows"):
        regcli.fit(clicks.assign(n=1.5), "y", frequency="n")


def test_a_small_tally_beside_large_ones_is_shared_out_too():
    cells = pd.DataFrame({"x": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [10_000, 20, 9000, 60]})
    slope = regcli.fit(cells, "y", frequency="n", test_size=0.3)["coefficients"][1]["estimate"]
    assert slope == pytest.approx(np.log(60 / 9000 * 10_000 / 20), abs=0.5)


def test_hac_drops_no_row_for_a_date_that_the_model_does_not_use(table):
    days = pd.Series(pd.date_range("2024-01-01", periods=150)).mask(table.index % 3 == 0)
    options = {"features": "a", "se": "hac"}
    expected = column(regcli.fit(table, "y", **options), "std_error")
    assert_allclose(column(regcli.fit(table.assign(day=days), "y", **options), "std_error"), expected)
    shuffled = table.assign(day=days.sample(frac=1, random_state=0).to_numpy())
    with pytest.raises(regcli.DataError, match=r"--order-by day.*--exclude day"):
        regcli.fit(shuffled, "y", **options)
    assert_allclose(column(regcli.fit(shuffled, "y", exclude="day", **options), "std_error"), expected)
    assert regcli.fit(shuffled, "y", order_by="day", **options)["n"] == 100


def test_whole_tallies_are_held_out_as_their_rows_would_be(monkeypatch):
    monkeypatch.setattr("regcli.data.training.MOST_PIECES", 0)
    table, repeated = tallied()
    options = {"features": "a,b", "method": "ols", "missing": "impute", "fold_column": "site"}
    found = regcli.cv(table, "y", frequency="n", **options), regcli.cv(repeated, "y", **options)
    assert found[0]["best"]["mse"] == pytest.approx(found[1]["best"]["mse"], rel=1e-9)
    assert_allclose(*(result.model.predict(table, interval="prediction") for result in found))


def test_a_stochastic_solver_steps_on_tallies_as_on_their_rows():
    table, _ = tallied()
    options = {"features": "a", "method": "ridge", "lambda_": 4000, "frequency": "n"}
    assert regcli.fit(table.assign(n=100 * table.n), "y", solver="minibatch", **options)["convergence"][
        "converged"
    ]


def test_a_weighted_confusion_table_agrees_with_the_accuracy(table):
    model = regcli.fit(table, "event", features="a", weights="w")
    expected = confusion_matrix(table.event, model.predict(table).prediction, sample_weight=table.w)
    for result in (model, model.score(table)):
        assert_allclose(result["confusion"], expected)
        assert np.trace(result["confusion"]) / table.w.sum() == pytest.approx(result["metrics"]["accuracy"])


@pytest.mark.parametrize("target", ["event", "kind"])
def test_one_rare_level_leaves_the_other_estimates_alone(target):
    table = make_table(600)
    plain = regcli.fit(table[1:], target, features=FEATURES).coefficients
    table.loc[0, "g"] = "z"
    model = regcli.fit(table, target, features=FEATURES)
    assert model.params["penalty"] == "firth"
    assert f"'g[z]' (1 row, all '{table[target][0]}')" in model.notices[0].message
    others = model.coefficients[model.coefficients.term != "g[z]"]
    assert_allclose(
        others[["estimate", "std_error"]], plain[["estimate", "std_error"]], rtol=0.04, atol=0.005
    )


def test_firth_adds_half_to_each_cell_of_a_table():
    cells = pd.DataFrame({"x": [0, 0, 1], "y": [0, 1, 1], "n": [7, 3, 12]})
    found = column(regcli.fit(cells, "y", frequency="n"), "estimate")
    assert_allclose(found, [np.log(3.5 / 7.5), np.log(12.5 / 0.5) - np.log(3.5 / 7.5)])
