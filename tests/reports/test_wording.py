"""What the reports say, and how they fit in a terminal."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import regcli

SEVENTHS = np.arange(1, 30) / 7
"""These are not exact in binary, so that a perfect fit to them leaves rounding."""


@pytest.fixture(autouse=True)
def eighty_columns(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")


def words(result):
    """Return the printed report on one line, with single spaces."""
    return " ".join(str(result).split())


@pytest.mark.parametrize(
    ("options", "phrases"),
    [
        ({"formula": "y ~ a + g"}, ["error t p", "df 3 and 146 p", "df 146", "Reference level: g = p."]),
        ({"formula": "y ~ 0 + a + g"}, ["df 4 and 146 p"]),
        ({"formula": "y ~ a + b | g", "cluster": "site", "se": "hc1"}, ["df 2 and 11 p", "t has 11 df"]),
        ({"formula": "y ~ a", "cluster": "site"}, ["error t df p", "Satterthwaite's df"]),
        (
            {"formula": "event ~ a + g", "reference": "g=r"},
            ["error z p", "odds ratio 2.5%", "g = r", "df 149"],
        ),
        ({"formula": "count ~ a", "method": "poisson", "se": "quasi"}, ["error t p", "quasi-Poisson"]),
        ({"formula": "y ~ a", "method": "lasso"}, ["no standard errors or tests, since a penalty"]),
        ({"formula": "y ~ a + g", "method": "gam"}, ["since it chose its own terms"]),
        (
            {"formula": "y ~ a + b", "solver": "gd", "max_iter": 1},
            ["since the fit did not converge", "Solver gd"],
        ),
    ],
)
def test_what_a_reader_of_r_looks_for(table, options, phrases):
    text = words(regcli.fit(table, **options))
    for phrase in phrases:
        assert phrase in text
    if "solver" not in options:
        assert "Solver" not in text


def test_with_no_intercept_there_is_no_reference_level(table):
    assert "Reference" not in words(regcli.fit(table, formula="y ~ 0 + a + g"))


def test_the_statistic_outlasts_the_intervals(table, monkeypatch):
    monkeypatch.setenv("COLUMNS", "56")
    assert re.search(r"term +estimate +std error +t +p\n", str(regcli.fit(table, "y", features="a,b")))


@pytest.mark.parametrize("options", [{}, {"degree": 3}, {"curve": "y ~ a*x + b"}])
def test_a_perfect_fit_prints_zeros(options):
    text = words(regcli.fit({"x": SEVENTHS, "y": 0.3 * SEVENTHS}, **options))
    assert "RMSE 0 " in text
    assert "The fit is exact" in text
    assert not re.search(r"e-\d", text)


def test_comparisons_print_zeros_only_for_a_perfect_fit():
    x = SEVENTHS
    assert regcli.cv({"x": x, "y": 0.3 * x}, method="ols")["best"]["rmse"] == 0
    assert regcli.poly_sweep({"x": x, "y": x**2}, degrees="1,2")["best"]["test_mse"] == 0
    assert regcli.poly_sweep({"x": x, "y": 1e-20 * x}, degrees="1", log_target=True)["best"]["test_mse"] > 0


def test_small_noise_on_a_large_number_is_not_taken_for_none():
    x = np.arange(40.0)
    assert "exact" not in words(regcli.fit({"x": x, "y": 1e15 + x + x % 3}))


def test_groups_show_their_errors(table):
    error = smf.ols("y ~ a", table[table.g == "q"]).fit().bse["a"]
    assert f"({error:#.4g})" in str(regcli.fit(table, "y", features="a", by="g"))


@pytest.mark.parametrize("options", [{}, {"method": "ridge", "lambda_": 1}])
def test_hundreds_of_terms_lead_with_those_that_matter(options):
    random = np.random.default_rng(0)
    x = random.normal(size=(400, 150)) * random.lognormal(0, 2, 150)
    y = x[:, 140] / x[:, 140].std() + random.normal(size=400) / 2
    model = regcli.fit(x, y, **options)
    text = str(model)
    assert "─\nx141 " in text
    assert "30 leading of 151" in text
    assert len(model.table) == 151


def test_twelve_columns_have_a_heat_map_in_eighty():
    x = np.random.default_rng(0).normal(size=(50, 12))
    frame = pd.DataFrame(x, columns=[f"a rather long name for column {number}" for number in range(12)])
    (row,) = (line for line in str(regcli.corr(frame)).splitlines() if line.startswith("12 "))
    assert len(row) <= 80
    np.testing.assert_allclose(np.array(row.split()[-12:], float), frame.corr().iloc[-1], atol=0.0051)


def test_a_list_of_fits_says_which_figures_are_of_the_log(table):
    runs = regcli.fit(table, "size", features="a,b", log_target=True, degree=[1, 2], test_size=0.3)
    assert "ols of log(size)" in words(runs)
    assert "R² of log RMSE of log test RMSE" in words(runs)
    assert [series.label for series in runs.report.plots()[0].series] == ["test"]


def test_groups_say_which_figures_are_of_the_log(table):
    assert "RMSE of log" in words(regcli.fit(table, "size", features="a", log_target=True, by="g"))


def test_a_caption_says_that_r2_is_uncentred(table):
    through_zero = regcli.fit(table, "y", features="a", no_intercept=True)
    expected = sm.OLS(table.y, table.a).fit().rsquared
    assert f"uncentred R² = {expected:.4g}" in through_zero.report.plots()[0].caption


def test_a_weighted_fit_says_so(table):
    assert "weighted by w." in words(regcli.fit(table, "y", features="a", weights="w"))


def test_quantiles_are_compared_by_their_own_loss(table):
    runs = regcli.fit(table, "y", features="a,b", method="quantile", quantile=0.9, degree=[1, 2])
    errors = table.y - smf.quantreg("y ~ a + b", table).fit(0.9).fittedvalues
    pinball_loss = np.maximum(0.9 * errors, -0.1 * errors).mean()
    assert runs.report.plots()[0].series[0].y[0] == pytest.approx(pinball_loss, rel=1e-4)
    assert "pinball loss" in words(runs)
    assert "RMSE" not in words(runs)


@pytest.mark.parametrize("units", [1e6, -1e6])
def test_a_ratio_near_one_shows_how_it_differs(table, units):
    rows = table.assign(a=table.a * units, won=(table.event == "yes").astype(int))
    slope = smf.logit("won ~ a", rows).fit(disp=0).params["a"]
    lines = str(regcli.fit(rows, "won", features="a")).splitlines()
    ratio_line = [line for line in lines if line.startswith("a ")][-1]
    odds_ratio = float(ratio_line.split()[-3])
    assert odds_ratio - 1 == pytest.approx(slope, rel=0.05)
