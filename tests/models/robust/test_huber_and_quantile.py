"""The robust lines against statsmodels, and on rows that would mislead a careless start."""

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import statsmodels.api as sm
from conftest import FEATURES, column, make_table, matrix, with_constant
from numpy.testing import assert_allclose
from sklearn.linear_model import QuantileRegressor

import regcli


def pinball(residuals, quantile):
    return residuals * np.where(residuals < 0, quantile - 1, quantile)


def estimates_and_errors(table, **options):
    model = regcli.fit(table, "y", features="a,b", **options)
    return model.coefficients[["estimate", "std_error"]].to_numpy()


def test_huber(table):
    table.loc[:5, "y"] += 20
    model = regcli.fit(table, "y", features=FEATURES, method="huber")
    peer = sm.RLM(table.y.to_numpy(), with_constant(table)).fit(tol=1e-12, conv="coefs")
    assert_allclose(column(model, "estimate"), peer.params, 1e-4)
    assert_allclose(column(model, "std_error"), peer.bse, 1e-3)


@pytest.mark.parametrize("direct_rows", [2000, 10])
@pytest.mark.parametrize(("target", "quantile"), [("y", 0.5), ("y", 0.93), ("count", 0.3)])
def test_quantile_reaches_the_least_loss(target, quantile, direct_rows, monkeypatch):
    monkeypatch.setattr("regcli.numerics.solvers.pinball._DIRECT_ROWS", direct_rows)
    table = make_table(700)
    model = regcli.fit(table, target, features=FEATURES, method="quantile", quantile=quantile, weights="w")
    peer = QuantileRegressor(quantile=quantile, alpha=0).fit(matrix(table), table[target], table.w)

    def loss(predicted):
        return table.w @ pinball(table[target] - predicted, quantile)

    assert loss(model.predict(table).prediction) == pytest.approx(loss(peer.predict(matrix(table))), 1e-10)


@pytest.mark.parametrize("rows", [151, 3001])
@pytest.mark.parametrize("method", ["huber", "quantile"])
def test_a_robust_fit_ignores_how_far_out_an_outlier_is(method, rows):
    table = make_table(rows)

    def with_outliers(size):
        table.loc[[0, 1], "y"] = size, -size / 3
        return estimates_and_errors(table, method=method)

    expected = with_outliers(100)
    assert_allclose(with_outliers(1e10), expected, 1e-6)
    assert_allclose(with_outliers(1e100), expected, 1e-6)


@pytest.mark.parametrize("unit", [1e-20, 1e20])
@pytest.mark.parametrize("method", ["huber", "quantile"])
def test_a_robust_fit_ignores_the_units_of_weights(table, method, unit):
    rescaled = estimates_and_errors(table.assign(w=table.w * unit), method=method, weights="w")
    assert_allclose(rescaled, estimates_and_errors(table, method=method, weights="w"), 1e-6)


@pytest.mark.parametrize("method", ["huber", "quantile"])
def test_a_steep_signal_leaves_the_other_coefficients_alone(table, method):
    steep = table.assign(y=table.y + 1e8 * table.a)
    steep.loc[0, "y"] = 1e30
    table.loc[0, "y"] = 1e3
    others = [0, 2]
    expected = estimates_and_errors(table, method=method, weights="w")[others]
    assert_allclose(estimates_and_errors(steep, method=method, weights="w")[others], expected, 1e-4)


def test_rows_of_tiny_weight_still_fix_their_own_level(table):
    table = table[:149].assign(w=np.where(table.g[:149] == "q", 1e-12, 1))
    model = regcli.fit(table, "y", features="g", method="quantile", quantile=0.31, weights="w")
    expected = table.groupby("g").y.transform(lambda y: np.quantile(y, 0.31, method="inverted_cdf"))
    assert_allclose(model.predict(table).prediction, expected)


@pytest.mark.parametrize("quantile", [0.3, 0.5, 0.7])
def test_a_quantile_of_mostly_tied_targets_needs_only_small_programs(monkeypatch, quantile):
    random = np.random.default_rng(3)
    rows = 16_000
    table = pd.DataFrame(random.normal(size=(rows, 2)), columns=["a", "b"])
    table["y"] = np.where(random.random(rows) < 0.7, 0, np.exp(table.a + random.normal(size=rows)))
    x = np.column_stack([np.ones(rows), table.a, table.b])
    linprog = scipy.optimize.linprog
    dual = linprog(-table.y, A_eq=x.T, b_eq=[0, 0, 0], bounds=(quantile - 1, quantile), method="highs-ipm")
    program_sizes = []

    def recorded_linprog(costs, **options):
        program_sizes.append(len(costs))
        return linprog(costs, **options)

    monkeypatch.setattr(scipy.optimize, "linprog", recorded_linprog)
    model = regcli.fit(table, "y", method="quantile", quantile=quantile)
    residuals = table.y - model.predict(table).prediction
    assert pinball(residuals, quantile).sum() == pytest.approx(-dual.fun, rel=1e-10)
    assert max(program_sizes) < rows / 4
