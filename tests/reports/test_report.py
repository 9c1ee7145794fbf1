"""What a fit's report says, and the lists of values that it compares."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from conftest import SAMPLES, codes
from sklearn.linear_model import Ridge

import regcli

FAMILIES = {"poisson": "count", "gamma": "size", "probit": "won", "negbin": "count"}


@pytest.fixture(autouse=True)
def eighty_columns(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")


def words(model):
    return " ".join(str(model).split())


@pytest.mark.parametrize("method", FAMILIES)
@pytest.mark.parametrize("more", ["", "+ offset(c)", "+ offset(c) - 1"])
def test_the_null_deviance_is_statsmodels(table, method, more):
    table = table.assign(won=(table.event == "yes") * 1, c=30 * table.c)
    model = regcli.fit(table, formula=f"{FAMILIES[method]} ~ a {more}", method=method, weights="w")
    families, links = sm.families, sm.families.links
    family = {
        "poisson": families.Poisson(),
        "gamma": families.Gamma(links.Log()),
        "probit": families.Binomial(links.Probit()),
        "negbin": families.NegativeBinomial(alpha=1 / model.metrics.get("theta", 1)),
    }[method]
    y, offset = table[FAMILIES[method]], table.c * bool(more)
    if "- 1" in more:
        expected = family.deviance(y.to_numpy(), family.fitted(offset.to_numpy()), table.w.to_numpy())
    else:
        expected = sm.GLM(y, np.ones(len(y)), family, offset, var_weights=table.w).fit(tol=1e-12).deviance
    assert model.metrics["null_deviance"] == pytest.approx(expected)
    assert model.metrics["df_null"] == len(table) - ("- 1" not in more)


@pytest.mark.parametrize("method", ["softmax", "ordinal"])
def test_the_null_deviance_of_several_classes(table, method):
    counts = table.grade.value_counts()
    found = regcli.fit(table, "grade", features="a", method=method).metrics["null_deviance"]
    assert found == pytest.approx(-2 * counts @ np.log(counts / len(table)))


def test_the_null_deviance_within_effects(table):
    theirs = smf.glm("count ~ 1", table, family=sm.families.Poisson(), exposure=table.w).fit()
    model = regcli.fit(table, formula="count ~ a | g", method="poisson", exposure="w")
    assert model.metrics["null_deviance"] == pytest.approx(theirs.deviance)


@pytest.mark.parametrize(
    ("options", "said"),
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
def test_what_a_reader_of_r_looks_for(table, options, said):
    text = words(regcli.fit(table, **options))
    assert [phrase for phrase in said if phrase not in text] == []
    assert ("Solver" in text) == ("solver" in options) and ("Reference" in text) <= (
        "0 +" not in options["formula"]
    )


def test_the_statistic_outlasts_the_intervals(table, monkeypatch):
    monkeypatch.setenv("COLUMNS", "56")
    assert re.search(r"term +estimate +std error +t +p\n", str(regcli.fit(table, "y", features="a,b")))


@pytest.mark.parametrize("options", [{}, {"degree": 3}, {"curve": "y ~ a*x + b"}])
def test_a_perfect_fit_prints_zeros(options):
    x = np.arange(1, 30) / 7
    text = words(regcli.fit({"x": x, "y": 0.3 * x}, **options))
    assert "RMSE 0 " in text and "The fit is exact" in text and not re.search(r"e-\d", text)


def test_comparisons_print_zeros_only_for_a_perfect_fit():
    x = np.arange(1, 30) / 7
    assert regcli.cv({"x": x, "y": 0.3 * x}, method="ols")["best"]["rmse"] == 0
    assert regcli.poly_sweep({"x": x, "y": x**2}, degrees="1,2")["best"]["test_mse"] == 0
    assert regcli.poly_sweep({"x": x, "y": 1e-20 * x}, degrees="1", log_target=True)["best"]["test_mse"] > 0


def test_small_noise_on_a_large_number_is_not_taken_for_none():
    x = np.arange(40.0)
    assert "exact" not in words(regcli.fit({"x": x, "y": 1e15 + x + x % 3}))


def test_groups_show_their_errors(table):
    error = smf.ols("y ~ a", table[table.g == "q"]).fit().bse["a"]
    assert f"({error:#.4g})" in str(regcli.fit(table, "y", features="a", by="g"))


def test_hundreds_of_terms_lead_with_those_that_matter():
    random = np.random.default_rng(0)
    x = random.normal(size=(400, 150)) * random.lognormal(0, 2, 150)
    y = x[:, 140] / x[:, 140].std() + random.normal(size=400) / 2
    for options in ({}, {"method": "ridge", "lambda_": 1}):
        model = regcli.fit(x, y, **options)
        assert (
            re.search(r"─\nx141 ", str(model))
            and "30 leading of 151" in str(model)
            and len(model.table) == 151
        )


def test_twelve_columns_have_a_heat_map_in_eighty():
    x = np.random.default_rng(0).normal(size=(50, 12))
    frame = pd.DataFrame(x, columns=[f"a rather long name for column {n}" for n in range(12)])
    (row,) = (line for line in str(regcli.corr(frame)).splitlines() if line.startswith("12 "))
    assert len(row) <= 80
    np.testing.assert_allclose(np.array(row.split()[-12:], float), frame.corr().iloc[-1], atol=0.0051)


def test_a_list_gives_each_values_own_fit(table):
    train, test = table[:100], table[100:]
    found = regcli.fit(
        train, "y", features="a,b", method="ridge", lambda_=[50, 1], no_standardize=True, test=test
    )
    for run, strength in zip(found["runs"], (50, 1), strict=True):
        theirs = Ridge(strength).fit(train[["a", "b"]], train.y)
        assert run["params"]["lambda"] == strength
        assert run["metrics"]["r2"] == pytest.approx(theirs.score(train[["a", "b"]], train.y))
        assert run["test_metrics"]["r2"] == pytest.approx(theirs.score(test[["a", "b"]], test.y))
    with pytest.raises(regcli.UsageError, match="no one model"):
        found.predict(test)


def test_the_textbooks_degrees_are_overlaid_though_one_cannot_be_fitted():
    found = regcli.fit(SAMPLES / "cubic.csv", degree="1,3,9,5", test=SAMPLES / "cubic_test.csv")
    np.testing.assert_allclose(found.table.test_mse, [578.99, 247.21, np.nan, 1232.63], atol=0.01)
    labels = [series.label for series in found.report.plots()[0].series if series.kind == "line"]
    assert labels == ["degree = 1", "degree = 3", "degree = 5"] and codes(found) == ["not-fitted"]


def test_a_diverging_rate_keeps_its_curve():
    found = regcli.fit(SAMPLES / "flowers.csv", solver="gd", learning_rate=[1, 3])
    steady, wild = (run["convergence"] for run in found["runs"])
    assert steady["converged"] and not wild["converged"] and codes(found) == ["diverged"]
    # On standardised terms, each step multiplies the distance from the optimum by 1 − 3.
    gaps = np.array(wild["loss"]) - steady["optimum"]
    np.testing.assert_allclose(gaps[1:] / gaps[:-1], 4)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["fit", "--robust"], "Use --se robust for standard errors, or --method huber"),
        (["fit", "--lamda", 1], "Did you mean '--lambda'?"),
        (["fit", "--zebra"], "no option '--zebra'. See --help."),
        (["cv", "--se", "hc3"], "It applies to fit."),
        (["fit", "-m", "normalised"], "regcli methods says"),
        (["fit", "-m", "rigde"], "Did you mean 'ridge'?"),
        (["fit", "--degree", "1,2", "-o", "m.json"], "Give --degree one value"),
        (["fit", "--degree", "1,2", "--by", "region"], "--by does not go with a list"),
    ],
)
def test_advice_helps_or_stays_silent(cli, arguments, said):
    outcome = cli(*arguments, SAMPLES / "houses.csv")
    assert outcome.code == 2 and said in outcome.err


def test_the_spellings_that_people_type_first(cli):
    found = cli(
        "fit", SAMPLES / "customers.csv", "-f", "left ~ calls", "-m", "Logit", "--se", "robust", "--json"
    ).json
    assert (found["method"], found["standard_errors"]) == ("logistic", "hc1")


def test_a_figure_beside_others_says_what_scale_it_is_on(table):
    logged = regcli.fit(table, "size", features="a,b", log_target=True, degree=[1, 2], test_size=0.3)
    assert "ols of log(size)" in words(logged) and "R² of log RMSE of log test RMSE" in words(logged)
    assert [series.label for series in logged.report.plots()[0].series] == ["test"]
    assert "RMSE of log" in words(regcli.fit(table, "size", features="a", log_target=True, by="g"))
    through_zero = regcli.fit(table, "y", features="a", no_intercept=True)
    expected = sm.OLS(table.y, table.a).fit().rsquared
    assert f"uncentred R² = {expected:.4g}" in through_zero.report.plots()[0].caption
    assert "weighted by w." in words(regcli.fit(table, "y", features="a", weights="w"))


def test_quantiles_are_compared_by_their_own_loss(table):
    runs = regcli.fit(table, "y", features="a,b", method="quantile", quantile=0.9, degree=[1, 2])
    errors = table.y - smf.quantreg("y ~ a + b", table).fit(0.9).fittedvalues
    expected = np.maximum(0.9 * errors, -0.1 * errors).mean()
    assert runs.report.plots()[0].series[0].y[0] == pytest.approx(expected, rel=1e-4)
    assert "pinball loss" in words(runs) and "RMSE" not in words(runs)


def test_a_ratio_near_one_shows_how_it_differs(table):
    rows = table.assign(a=table.a * 1e6, won=(table.event == "yes") * 1)
    slope = smf.logit("won ~ a", rows).fit(disp=0).params["a"]
    for sign in (1, -1):
        lines = str(regcli.fit(rows.assign(a=sign * rows.a), "won", features="a")).splitlines()
        shown = float([line for line in lines if line.startswith("a ")][-1].split()[-3])
        assert shown - 1 == pytest.approx(sign * slope, rel=0.05)


@pytest.mark.parametrize("asked", [{"target": "y"}, {"target": "event", "penalty": "ridge", "lambda_": 1}])
def test_a_metric_that_would_choose_nothing_is_refused(table, asked):
    metric = "mae" if asked["target"] == "y" else "auc"
    with pytest.raises(regcli.UsageError, match="tunes nothing"):
        regcli.fit(table, features="a", metric=metric, test_size=0.3, **asked)
