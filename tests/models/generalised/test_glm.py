"""Generalised linear models against statsmodels and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from conftest import FEATURES, codes, column, make_table, matrix, with_constant
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

import regcli
from regcli.core.options.registry import METHODS

FAMILIES = [
    ("logistic", "event", sm.families.Binomial(), None),
    ("poisson", "count", sm.families.Poisson(), "X2"),
    ("gamma", "size", sm.families.Gamma(sm.families.links.Log()), "X2"),
]
FOR_TWO_CLASSES = [name for name, method in METHODS.items() if method.target == "two classes"]


def response(table, target):
    return (table[target] == "yes" if target == "event" else table[target]).to_numpy(dtype=float)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("method", "target", "family", "scale"), FAMILIES)
def test_estimates_and_errors(table, method, target, family, scale, weighted):
    se = "quasi" if method == "poisson" else "classical"
    model = regcli.fit(
        table, target, features=FEATURES, method=method, weights="w" if weighted else None, se=se
    )
    weights = table.w if weighted else None
    peer = sm.GLM(response(table, target), with_constant(table), family, var_weights=weights).fit(
        scale=scale, tol=1e-13
    )
    assert_allclose(
        model.coefficients[["estimate", "std_error"]], np.column_stack([peer.params, peer.bse]), 1e-6
    )
    assert model.metrics["deviance"] == pytest.approx(peer.deviance)


def test_likelihoods_and_classical_errors(table):
    model = regcli.fit(table, "count", features=FEATURES, method="poisson", se="classical")
    peer = sm.Poisson(table["count"].to_numpy(), with_constant(table)).fit(disp=0)
    assert_allclose([model.metrics["aic"], model.metrics["bic"]], [peer.aic, peer.bic])
    assert_allclose(
        model.coefficients[["std_error", "p_value"]], np.column_stack([peer.bse, peer.pvalues]), 1e-6
    )
    assert codes(regcli.fit(table, "count", features=FEATURES, method="poisson")) == ["overdispersed"]


def test_softmax(table):
    model = regcli.fit(table, "kind", features=FEATURES)
    peer = sm.MNLogit(table.kind, with_constant(table)).fit(disp=0, tol=1e-12)
    assert model["method"] == "softmax"
    assert list(model.coefficients["class"].unique()) == ["lo", "mid"]
    assert_allclose(column(model, "estimate"), np.ravel(peer.params.T), 1e-6)
    assert_allclose(column(model, "std_error"), np.ravel(peer.bse.T), 1e-6)
    predicted = model.predict(table)
    shares = predicted[["p_hi", "p_lo", "p_mid"]]
    assert_allclose(shares, peer.predict(), 1e-6)
    assert model.metrics["aic"] == pytest.approx(peer.aic)
    assert model.metrics["auc"] == pytest.approx(metrics.roc_auc_score(table.kind, shares, multi_class="ovr"))
    assert model["confusion"] == metrics.confusion_matrix(table.kind, predicted.prediction).tolist()


def test_classifier_metrics_with_ties_and_numeric_labels(table):
    table["event"] = np.where(table.event == "yes", 10, 9)
    model = regcli.fit(table, "event", features="g", method="logistic", weights="w")
    p = model.predict(table).p_10
    assert model["classes"] == ["9", "10"]
    assert model.metrics["auc"] == pytest.approx(metrics.roc_auc_score(table.event, p, sample_weight=table.w))
    assert model.metrics["log_loss"] == pytest.approx(metrics.log_loss(table.event, p, sample_weight=table.w))


@pytest.mark.parametrize("target", ["event", "kind"])
@pytest.mark.parametrize(("penalty", "share"), [("ridge", 0), ("lasso", 1), ("elastic-net", 0.5)])
def test_penalties(table, target, penalty, share):
    strength = 0.02 if share else 4
    model = regcli.fit(table, target, features=FEATURES, penalty=penalty, lambda_=strength)
    x, inverse = StandardScaler().fit_transform(matrix(table)), 1 / (strength * (len(table) if share else 1))
    peer = LogisticRegression(
        alpha=1 / inverse, l1_ratio=share, solver="saga", tol=1e-11, max_iter=10**5, random_state=0
    )
    assert_allclose(model.predict(table).iloc[:, 1:], peer.fit(x, table[target]).predict_proba(x), atol=1e-6)


def test_separation_is_named_or_met_with_a_penalty(table):
    table["event"] = np.where(table.a > 0.2, "yes", "no")
    with pytest.raises(regcli.DataError, match=r"'a' separates.*--penalty ridge"):
        regcli.fit(table, "event", features=FEATURES, method="logistic")
    chosen = regcli.fit(table, "event", features=FEATURES)
    assert "separation" in codes(chosen) and chosen.metrics["accuracy"] > 0.98
    assert (
        regcli.cv(table, "event", features=FEATURES, method="logistic")["best"]["params"]["penalty"]
        == "firth"
    )
    assert regcli.fit(table, "event", features=FEATURES, solver="lbfgs").params["penalty"] == "ridge"
    assert regcli.fit(table[:4], "event", features="a,b,c,w,y").params["penalty"] == "ridge"
    assert regcli.select(table, "event", features=FEATURES)["selected"][0] == "a"
    table["event"] = np.where(table.a + 100 * table.c > 1, "yes", "no")
    with pytest.raises(regcli.DataError, match="combination"):
        regcli.fit(table, "event", features=FEATURES, method="logistic")


@pytest.mark.parametrize("rows", [150, 120_000])
@pytest.mark.parametrize("level", ["p", "r"])
def test_a_level_with_one_outcome_separates(level, rows):
    table = make_table(rows)
    table.loc[table.g == level, ["event", "count"]] = "no", 0
    for method, target in (("logistic", "event"), ("poisson", "count")):
        with pytest.raises(
            regcli.DataError, match=rf"'g\[{level}\]' \({(table.g == level).sum():,} rows, all"
        ):
            regcli.fit(table, target, features=FEATURES, method=method)


@pytest.mark.parametrize("method", FOR_TWO_CLASSES)
@pytest.mark.parametrize("outcome", ["yes", "no"])
def test_a_level_of_one_row_separates_under_every_link(table, method, outcome):
    table.loc[0, ["g", "event"]] = "z", outcome
    with pytest.raises(regcli.DataError, match=rf"'g\[z\]' \(1 row, all '{outcome}'\) separates"):
        regcli.fit(table, "event", features="a,g", method=method)


@pytest.mark.parametrize("method", FOR_TWO_CLASSES)
@pytest.mark.parametrize(("far", "outcome"), [(1e6, "yes"), (-1e6, "no")])
def test_a_far_outlier_is_not_separation(table, method, far, outcome):
    table.loc[0, ["a", "event"]] = far, outcome
    with_it = regcli.fit(table, "event", features="a", method=method)
    without_it = regcli.fit(table[1:], "event", features="a", method=method)
    assert_allclose(column(with_it, "estimate"), column(without_it, "estimate"), 1e-6)


@pytest.mark.parametrize(("method", "target"), [("poisson", "count"), ("gamma", "size")])
@pytest.mark.parametrize("units", [1e-15, 1e15])
def test_a_target_in_extreme_units_is_not_separation(table, method, target, units):
    usual = regcli.fit(table, target, features=FEATURES, method=method)
    table[target] = table[target] * units
    rescaled = regcli.fit(table, target, features=FEATURES, method=method)
    assert_allclose(column(rescaled, "estimate")[1:], column(usual, "estimate")[1:], 1e-6)


def test_a_target_out_of_range_names_the_line():
    frame = pd.DataFrame({"x": [1, 2, 3, 4], "y": [1, 0, -2, 3]})
    for options, line in (({"method": "poisson"}, 4), ({"method": "gamma"}, 3), ({"log_target": True}, 3)):
        with pytest.raises(regcli.DataError, match=f"line {line}"):
            regcli.fit(frame, **options)


def test_spilled_rows_and_a_warm_start_give_the_same_fit(monkeypatch):
    table = make_table(3000)
    expected = column(regcli.fit(table, "event", features=FEATURES, degree=2), "estimate")
    monkeypatch.setattr("regcli.design.training.rows.MEMORY_BYTES", 0)
    monkeypatch.setattr("regcli.models.generalised.optimiser._WARM_START_ROWS", 0)
    assert_allclose(
        column(regcli.fit(table, "event", features=FEATURES, degree=2), "estimate"), expected, 1e-6
    )


def test_nearly_dependent_powers(table):
    table["t"] = 20_000 + table.index % 40
    model = regcli.fit(
        table, "count", features="t", degree=3, no_intercept=True, method="poisson", se="classical"
    )
    x = np.column_stack([table.t * ((table.t - 20_020) / 20) ** power / 2e4 for power in range(3)])
    peer = sm.GLM(table["count"], x, sm.families.Poisson()).fit()
    assert model.metrics["deviance"] == pytest.approx(peer.deviance)
    assert model["coefficients"][2]["statistic"] == pytest.approx(peer.tvalues.iloc[2], 1e-4)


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


@pytest.mark.parametrize(("solver", "far"), [("auto", 1e9), ("newton", 1e4)])
def test_raw_terms_far_from_zero_do_not_draw_a_penalty_onto_the_intercept(table, solver, far):
    options = {"features": "a,b", "penalty": "ridge", "lambda_": 2, "no_standardize": True, "solver": solver}
    model = regcli.fit(table.assign(a=table.a + far), "event", **options)
    peer = LogisticRegression(alpha=2, solver="newton-cholesky", tol=1e-12).fit(
        table[["a", "b"]], table.event
    )
    assert_allclose(column(model, "estimate")[1:], peer.coef_[0], rtol=1e-5)


@pytest.mark.parametrize("method", ["logistic", "probit", "poisson"])
@pytest.mark.parametrize("huge", [1e6, 1e7, 1e8, 3e8, 1e9, 3e9, 1e10, 1e11, 1e13])
def test_a_huge_value_that_is_fitted_exactly_changes_nothing_or_is_named(table, method, huge):
    table = table.assign(y=table["count"] if method == "poisson" else table.event == "no")
    table.loc[0, "y"] = table.y.min()
    table.loc[0, "a"] = -huge if method == "poisson" else huge
    without = regcli.fit(table[1:], "y", features="a,b", method=method)
    try:
        model = regcli.fit(table, "y", features="a,b", method=method)
    except regcli.DataError as error:
        assert huge > 1e6 and "huge values of 'a'" in str(error)
    else:
        assert column(model, "estimate") == pytest.approx(column(without, "estimate"), rel=1e-5)
        assert column(model, "std_error") == pytest.approx(column(without, "std_error"), rel=1e-2)
