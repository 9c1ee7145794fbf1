"""Robust inference, diagnostics, formulas and groups against statsmodels."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from conftest import FEATURES, SAMPLES, codes, column, make_table, matrix, with_constant
from numpy.testing import assert_allclose
from sklearn.linear_model import QuantileRegressor
from statsmodels.stats import diagnostic, outliers_influence, stattools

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


def test_huber(table):
    table.loc[:5, "y"] += 20
    model = regcli.fit(table, "y", features=FEATURES, method="huber")
    peer = sm.RLM(table.y.to_numpy(), with_constant(table)).fit(tol=1e-12, conv="coefs")
    assert_allclose(column(model, "estimate"), peer.params, 1e-4)
    assert_allclose(column(model, "std_error"), peer.bse, 1e-3)


@pytest.mark.parametrize("direct_rows", [2000, 10])
@pytest.mark.parametrize(("target", "quantile"), [("y", 0.5), ("y", 0.93), ("count", 0.3)])
def test_quantile_reaches_the_least_loss(target, quantile, direct_rows, monkeypatch):
    monkeypatch.setattr("regcli.solvers.pinball._DIRECT_ROWS", direct_rows)
    table = make_table(700)
    model = regcli.fit(table, target, features=FEATURES, method="quantile", quantile=quantile, weights="w")
    peer = QuantileRegressor(quantile=quantile, alpha=0).fit(matrix(table), table[target], table.w)

    def loss(predicted):
        return (table.w * (table[target] - predicted) * (quantile - (table[target] < predicted))).sum()

    assert loss(model.predict(table).prediction) == pytest.approx(loss(peer.predict(matrix(table))), 1e-10)


def test_diagnostics(table, small_blocks, tmp_path):
    small_blocks()
    table.to_csv(tmp_path / "d.csv", index=False)
    found = regcli.fit(tmp_path / "d.csv", "y", features=FEATURES, diagnose=True)["diagnostics"]
    x = with_constant(table)
    peer = sm.OLS(table.y.to_numpy(), x).fit()
    assert_allclose(
        list(found["vif"].values()), [outliers_influence.variance_inflation_factor(x, i) for i in range(1, 6)]
    )
    assert found["durbin_watson"] == pytest.approx(stattools.durbin_watson(peer.resid))
    assert_allclose(list(found["breusch_pagan"].values()), diagnostic.het_breuschpagan(peer.resid, x)[:2])
    assert_allclose(list(found["jarque_bera"].values()), stattools.jarque_bera(peer.resid))
    assert found["condition_number"] == pytest.approx(np.linalg.cond(np.corrcoef(x[:, 1:].T)) ** 0.5)
    cooks = peer.get_influence().cooks_distance[0]
    assert [row["line"] for row in found["influential"]] == list(np.argsort(-cooks)[:5] + 2)
    assert found["influential"][0]["cooks_distance"] == pytest.approx(cooks.max())


def test_findings_name_their_remedies(table):
    table["y"] += 3 * (table.site % 2) + np.exp(2 * table.a) * np.random.default_rng(1).normal(size=150) / 5
    findings = " ".join(regcli.fit(table, "y", features="a,site", diagnose=True)["diagnostics"]["findings"])
    assert "--se hc3" in findings and "--categorical site" in findings


@pytest.mark.parametrize("workflow", [regcli.fit, regcli.cv, regcli.select])
def test_leaks_and_counters_are_pointed_out(table, workflow):
    frame = table[["a", "site", "count"]].assign(instant=range(1, 151), total=table.site + table["count"])
    messages = " ".join(notice.message for notice in workflow(frame, method="ols").notices)
    assert "--exclude site,count" in messages and "--exclude instant" in messages


def test_an_ordinary_fit_is_quiet(table):
    assert not regcli.fit(table[["a", "b", "c", "g", "y"]]).notices
    assert not regcli.fit(SAMPLES / "customers.csv", "left").notices


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("log(y) ~ a*g + I(b^2)", "np.log(y) ~ a*g + I(b**2)"),
        ("y ~ poly(a, 3) + C(site) + site:a", "y ~ a + I(a**2) + I(a**3) + C(site) + site:a"),
        ("y ~ (a + b + c)^2 - a:b", "y ~ (a + b + c)**2 - a:b"),
        ("y ~ 0 + g + g:a + sqrt(b)", "y ~ 0 + g + g:a + np.sqrt(b)"),
        ("sqrt(y) ~ exp(-a/2) + I((a + c)^2 / b)", "np.sqrt(y) ~ np.exp(-a/2) + I((a + c)**2 / b)"),
        ("y ~ g/a + g:event", "y ~ g/a + g:event"),
        ("y ~ `odd name (kg)` + x.1", "y ~ w + c"),
    ],
)
def test_formulas(table, ours, theirs):
    table["odd name (kg)"], table["x.1"] = table.w, table.c
    model, peer = regcli.fit(table, formula=ours), smf.ols(theirs, table).fit()
    assert model.metrics["sse"] == pytest.approx(peer.ssr)
    assert_allclose(np.sort(column(model, "estimate")), np.sort(peer.params), 1e-6)
    assert_allclose(
        model.predict(table).prediction, np.exp(peer.fittedvalues) if "log(y)" in ours else peer.fittedvalues
    )


def test_a_dot_is_every_other_column(table):
    assert regcli.fit(table[["a", "b", "g", "y"]], formula="y ~ . - b")["features"] == ["a", "g"]


BAD = [
    "y ~",
    "y a",
    "y ~ a +",
    "y ~ open(a)",
    'y ~ I(open("f","w"))',
    "y ~ a.__class__",
    "y ~ {a}",
    "y ~ log(g)",
]
BAD += [
    "y ~ (a",
    "y ~ 2:a",
    "y ~ poly(a, 999)",
    "y + a ~ b",
    "y ~ y",
    "y ~ log(3)",
    "y ~ I(a if b else c)",
    "y ~ 0",
]


@pytest.mark.parametrize("formula", BAD)
def test_a_bad_formula_is_a_wrong_call(table, formula):
    with pytest.raises(regcli.UsageError):
        regcli.fit(table, formula=formula)


def test_groups_are_fitted_apart_and_a_small_one_is_reported(table, tmp_path):
    table.loc[:1, "g"] = "tiny"
    regcli.fit(table, "y", features="a,b", by="g").save(tmp_path / "m.json")
    model = regcli.load(tmp_path / "m.json")
    assert codes(model) == ["group-skipped"]
    predicted = model.predict(table, interval="prediction")
    assert predicted[:2].isna().all(axis=None)
    for name, rows in table[2:].groupby("g"):
        peer = smf.ols("y ~ a + b", rows).fit()
        assert_allclose(model.coefficients[model.coefficients.group == name].std_error, peer.bse)
        assert_allclose(
            predicted.loc[rows.index, ["lower", "upper"]], peer.get_prediction().conf_int(obs=True)
        )


def test_score(table):
    model, new = regcli.fit(table, "y", features=FEATURES), make_table(40, seed=1)
    new.loc[0, "y"] = np.nan
    result, errors = model.score(new), model.predict(new).prediction - new.y
    assert (result["n"], "not-predicted" in codes(result)) == (39, True)
    assert result["metrics"]["mae"] == pytest.approx(errors.abs().mean())
    assert result["metrics"]["correlation"] == pytest.approx((errors + new.y).corr(new.y))


def test_a_plain_formula_takes_a_degree(table):
    swept = regcli.poly_sweep(table, formula="log(y) ~ log(b)", degrees=[2]).model
    assert swept.metrics["sse"] == pytest.approx(
        regcli.fit(table, formula="log(y) ~ poly(log(b), 2)").metrics["sse"]
    )
    with pytest.raises(regcli.UsageError, match="plain sum"):
        regcli.fit(table, formula="y ~ a*b", degree=2)


def test_a_forward_search_finds_an_interaction_without_main_effects(table):
    assert set(regcli.select(table, formula="y ~ site + a:g")["selected"]) >= {"a", "g"}
    with pytest.raises(regcli.UsageError):
        regcli.select(table, formula="y ~ 1", strategy="best-subset")


def test_python_values_keep_their_kinds(table):
    frame = pd.DataFrame({0: pd.to_timedelta(table.a, "D"), 1: table.event == "yes", 2: table.site % 2 * 5})
    model = pickle.loads(pickle.dumps(regcli.fit(frame, np.int64(1), features=[0])))
    assert_allclose(
        column(model, "estimate"), column(regcli.fit(table, "event", features="a"), "estimate"), 1e-6
    )
    assert (model.predict(frame).prediction == frame[1]).mean() == pytest.approx(model.metrics["accuracy"])
    assert set(regcli.fit(frame, 2, features=[0], method="logistic").predict(frame).prediction) <= {0, 5}
    assert model.predict(frame[:0]).shape == (0, 3)
    with pytest.raises(regcli.DataError, match="no rows"):
        regcli.fit(frame[:0][[0, 2]])
