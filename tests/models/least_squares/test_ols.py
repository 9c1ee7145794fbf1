"""Least squares against statsmodels and the textbook."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from conftest import FEATURES, SAMPLES, codes, column, make_table, with_constant
from numpy.testing import assert_allclose

import regcli


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("solver", ["auto", "qr", "normal", "svd"])
def test_inference(table, solver, weighted):
    model = regcli.fit(table, "y", features=FEATURES, solver=solver, weights="w" if weighted else None)
    peer = sm.WLS(table.y.to_numpy(), with_constant(table), table.w if weighted else 1).fit()
    ours = model.coefficients[["estimate", "std_error", "statistic", "p_value", "conf_low", "conf_high"]]
    assert_allclose(
        ours, np.column_stack([peer.params, peer.bse, peer.tvalues, peer.pvalues, peer.conf_int()])
    )
    names = ["sse", "r2", "adj_r2", "f_statistic", "f_p_value", "log_likelihood", "aic"]
    figures = peer.ssr, peer.rsquared, peer.rsquared_adj, peer.fvalue, peer.f_pvalue, peer.llf, peer.aic + 2
    assert_allclose([model.metrics[name] for name in names], figures)  # R's AIC counts sigma too


@pytest.mark.parametrize("interval", ["prediction", "confidence"])
def test_exact_intervals(table, interval):
    new = make_table(10, seed=1)
    model = regcli.fit(table, "y", features=FEATURES, weights="w")
    peer = sm.WLS(table.y.to_numpy(), with_constant(table), table.w).fit()
    expected = peer.get_prediction(with_constant(new), weights=new.w).conf_int(interval == "prediction", 0.1)
    assert_allclose(model.predict(new, interval=interval, level=0.9)[["lower", "upper"]], expected)


def test_no_intercept_gives_every_level(table):
    model = regcli.fit(table, "y", features="a,g", no_intercept=True)
    peer = sm.OLS(table.y.to_numpy(), np.column_stack([table.a, pd.get_dummies(table.g)])).fit()
    assert_allclose(column(model, "estimate"), peer.params)


def test_no_intercept_gives_an_uncentred_r2(table):
    model = regcli.fit(table, "y", features="a,b", no_intercept=True)
    assert model.metrics["r2"] == pytest.approx(sm.OLS(table.y, table[["a", "b"]]).fit().rsquared)


def test_the_textbook_line():
    model = regcli.fit(SAMPLES / "flowers.csv")
    assert_allclose(column(model, "estimate"), [114.39047619, 1.43428571])


def test_the_textbook_dependent_column_is_dropped():
    model = regcli.fit(SAMPLES / "humidity.csv")
    assert model["coefficients"][2]["estimate"] is None
    assert codes(model) == ["dependent"]


def test_the_textbook_ridge():
    options = {"method": "ridge", "lambda_": 0.1, "no_standardize": True, "penalize_intercept": True}
    model = regcli.fit(SAMPLES / "humidity.csv", **options)
    assert_allclose(column(model, "estimate"), [95.97627991, 2.13220123, -4.75616997])


def test_the_textbook_overfitted_polynomial():
    options = {"degree": 9, "solver": "svd", "no_standardize": True, "test": SAMPLES / "cubic_test.csv"}
    model = regcli.fit(SAMPLES / "cubic.csv", **options)
    assert model["test_metrics"]["mse"] == pytest.approx(38492.14, 1e-6)


def test_log_target_reports_on_the_log_scale_and_predicts_in_units(table):
    model = regcli.fit(table, "size", features="a", log_target=True, test=table)
    peer = sm.OLS(np.log(table["size"]), sm.add_constant(table.a)).fit()
    assert model.metrics["sse"] == pytest.approx(peer.ssr)
    assert model["test_metrics"]["sse"] == pytest.approx(
        ((np.exp(peer.fittedvalues) - table["size"]) ** 2).sum()
    )


def test_a_log_target_is_said_to_predict_medians(cli):
    assert "medians" in cli("fit", SAMPLES / "houses.csv", "--log-target").out


def test_complete_rows_are_not_said_to_be_imputed():
    assert "imputed" not in codes(regcli.fit(SAMPLES / "flowers.csv", missing="impute"))
