"""Robust errors are given only where they hold, and there they cover. Simulations are seeded."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from conftest import FEATURES, column, make_table, with_constant
from numpy.testing import assert_allclose

import regcli


def covariances(table):
    return [
        ({"se": "hc1"}, "HC1", {}),
        ({"se": "hc3"}, "HC3", {}),
        ({"se": "hac"}, "HAC", {"maxlags": 4}),
        ({"cluster": "site", "se": "hc1"}, "cluster", {"groups": table.site}),
    ]


@pytest.mark.parametrize("case", range(4))
def test_robust_errors(table, case):
    options, kind, details = covariances(table)[case]
    model = regcli.fit(table, "y", features=FEATURES, weights="w", **options)
    peer = sm.WLS(table.y.to_numpy(), with_constant(table), table.w).fit(cov_type=kind, cov_kwds=details)
    assert_allclose(column(model, "std_error"), peer.bse)
    assert model.metrics["f_statistic"] == pytest.approx(peer.fvalue)


def test_robust_errors_of_generalised_models(table):
    x, y = with_constant(table), table["count"].to_numpy()
    peer = sm.GLM(y, x, sm.families.Poisson()).fit(tol=1e-13)
    bread, scores = peer.cov_params(), x * (y - peer.mu)[:, None]
    hat, sums = (
        peer.mu * np.einsum("ij,jk,ik->i", x, bread, x),
        pd.DataFrame(scores).groupby(table.site).sum(),
    )
    for options, part in (
        ({"se": "hc1"}, scores * np.sqrt(150 / 144)),
        ({"se": "hc3"}, scores / (1 - hat)[:, None]),
        ({"cluster": "site", "se": "hc1"}, sums.to_numpy() * np.sqrt(12 / 11)),
    ):
        model = regcli.fit(table, "count", features=FEATURES, method="poisson", **options)
        assert_allclose(column(model, "std_error"), np.linalg.norm(part @ bread, axis=0), 1e-6)
    two = [
        regcli.fit(table, "event", features=FEATURES, method=name, se="hc3")
        for name in ("logistic", "softmax")
    ]
    assert_allclose(*(column(model, "std_error") for model in two), 1e-6)


def lacking_errors(model):
    return list(model.coefficients.term[model.coefficients.std_error.isna()].unique())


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
        ({"method": "poisson"}, {"standard_errors": "hc3"}),
        ({"method": "poisson", "se": "quasi"}, {"standard_errors": "quasi-poisson"}),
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
