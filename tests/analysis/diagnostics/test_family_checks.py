"""What --diagnose checks of counts, trials and classes: against other derivations, and by simulation."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import special, stats
from statsmodels.tools.numdiff import approx_fprime

import regcli


def counts(seed, rows=200, level=1.0, theta=None, extra_zeros=0.0):
    random = np.random.default_rng(seed)
    x = random.normal(size=rows)
    mean = np.exp(level + 0.5 * x) * (random.gamma(theta, 1 / theta, rows) if theta else 1)
    y = random.poisson(mean) * (random.random(rows) >= extra_zeros)
    return pd.DataFrame({"x": x, "y": y, "w": random.lognormal(size=rows), "n": random.integers(1, 4, rows)})


def grades(seed, rows=200, unevenness=0.0, cuts=(-1, 0, 1.5)):
    random = np.random.default_rng(seed)
    x, z = random.normal(size=(2, rows))
    y = np.digitize(x + random.logistic(size=rows) * np.exp(unevenness * z), cuts)
    return counts(seed + 1000, rows).assign(x=x, z=z, y=y)


def diagnose(table, method, formula="y ~ x", **options):
    return regcli.fit(table, formula=formula, method=method, diagnose=True, **options)["diagnostics"]


def findings(*arguments, **options):
    return " ".join(diagnose(*arguments, **options)["findings"])


@pytest.mark.parametrize("method", ["poisson", "negbin"])
def test_excess_zeros_is_a_moment_less_its_regression_on_the_scores(method):
    table = counts(0, theta=3, extra_zeros=0.1)
    terms = sm.add_constant(table.x.to_numpy())
    model = (sm.Poisson if method == "poisson" else sm.NegativeBinomialP)(table.y.to_numpy(), terms)
    peer = model.fit(method="newton", start_params=model.fit(disp=0).params, disp=0)
    moment = (table.y == 0) - peer.get_distribution().pmf(0).ravel()
    residuals = sm.OLS(moment, model.score_obs(peer.params)).fit().resid
    statistic = residuals.sum() / np.sqrt(residuals @ residuals + 1)
    expected = {"statistic": statistic, "p_value": stats.norm.sf(statistic)}
    assert diagnose(table, method)["excess_zeros"] == pytest.approx(expected, 1e-4)


def test_proportional_odds_is_the_score_test_of_separate_slopes():
    table = grades(0, unevenness=0.3)
    model = regcli.fit(table, formula="y ~ x + z", method="ordinal", diagnose=True)
    slopes, thresholds = np.split(model.coefficients.estimate.to_numpy(), [2])
    terms = sm.add_constant(table[["x", "z"]].to_numpy())

    def shares(values):
        above = special.expit(terms @ values.reshape(3, 3).T)
        return -np.diff(above, axis=1, prepend=1, append=0).ravel()

    values = np.column_stack([-thresholds, np.tile(slopes, (3, 1))]).ravel()
    gradients = approx_fprime(values, shares, centered=True)
    score = (np.eye(4)[table.y].ravel() / shares(values)) @ gradients
    statistic = score @ np.linalg.solve(gradients.T / shares(values) @ gradients, score)
    expected = {"statistic": statistic, "p_value": stats.chi2.sf(statistic, 4)}
    assert model["diagnostics"]["proportional_odds"] == pytest.approx(expected, 1e-6)


CHECKS = [
    ("poisson", "excess_zeros", counts(1, extra_zeros=0.05)),
    ("negbin", "excess_zeros", counts(1, theta=2)),
    ("ordinal", "proportional_odds", grades(1)),
]


@pytest.mark.parametrize(("method", "name", "table"), CHECKS, ids=[method for method, *_ in CHECKS])
def test_frequencies_are_repeated_rows_and_the_scale_of_weights_is_nothing(method, name, table):
    repeated = table.loc[table.index.repeat(table.n)]
    expected = diagnose(repeated, method, weights="w")[name]
    scaled = table.assign(w=1000 * table.w)
    assert diagnose(scaled, method, weights="w", frequency="n")[name] == pytest.approx(expected, 1e-5)


@pytest.mark.parametrize(
    ("method", "name", "draw", "options"),
    [
        ("poisson", "excess_zeros", counts, {"weights": "w"}),
        ("negbin", "excess_zeros", lambda seed: counts(seed, level=-2, theta=2), {}),
        ("ordinal", "proportional_odds", grades, {"weights": "w"}),
    ],
    ids=["weighted counts", "rare counts", "weighted grades"],
)
def test_a_true_model_seldom_alarms(method, name, draw, options):
    p_values = np.array([diagnose(draw(seed), method, **options)[name]["p_value"] for seed in range(30)])
    assert (p_values < 0.05).mean() <= 0.1


@pytest.mark.parametrize("method", ["poisson", "negbin"])
def test_the_advice_on_zeros_runs_and_leaves_none_in_excess(cli, method):
    counts(2, level=2, theta=8, extra_zeros=0.3).rename(columns={"y": "all eggs"}).to_csv("d.csv")
    counting = ["fit", "d.csv", "-y", "all eggs", "-x", "x", "--method", method, "--diagnose"]
    assert "excess zeros z" in cli(*counting).out
    advice = " ".join(cli(*counting, "--json").json["diagnostics"]["findings"])
    whether, how_many = re.search(r"any with (.*), and how many with (.*')\.", advice).groups()
    assert cli("fit", "d.csv", *shlex.split(whether.replace("...", "x"))).code == 0
    among_the_rest = cli(*counting, *shlex.split(how_many), "--json").json["diagnostics"]
    assert "zeros" not in str(among_the_rest["findings"])


def test_zeros_are_not_judged_among_amounts_that_are_no_counts():
    assert "excess_zeros" not in diagnose(counts(0).eval("y = y / 3"), "poisson")


def test_uneven_odds_are_found_and_softmax_then_fits_better():
    table = grades(3, rows=500, unevenness=0.8)
    assert "--method softmax" in findings(table, "ordinal", "y ~ x + z")
    ordinal, softmax = (
        regcli.fit(table, formula="y ~ x + z", method=name) for name in ("ordinal", "softmax")
    )
    assert softmax.metrics["aic"] < ordinal.metrics["aic"]


def test_odds_among_too_few_rows_are_said_to_be_unchecked():
    assert "not checked" in findings(grades(0, rows=25), "ordinal")


def test_overdispersed_counts_are_found_whatever_their_errors():
    assert "--se hc3" in findings(counts(0, level=4, theta=5), "poisson", se="classical")
    assert "--method negbin" in findings(counts(0, level=4, theta=5), "poisson", se="hc3")
    assert "vary" not in findings(counts(0).eval("w = 1000 * w"), "poisson", se="classical", weights="w")


@pytest.mark.parametrize("noise", [0, 1])
def test_overdispersed_trials_are_found(noise):
    random = np.random.default_rng(1)
    table = counts(0)
    table["k"] = random.binomial(30, special.expit(table.x + noise * random.normal(size=len(table))))
    advice = findings(table, "logistic", "cbind(k, 30 - k) ~ x", se="classical")
    assert ("--se hc3" in advice) == bool(noise)


def test_large_weights_make_no_row_influential():
    table = grades(0).eval("y = 1 * (y > 1)").assign(w=1000)
    assert "leans on" not in findings(table, "logistic", weights="w")


def test_collinearity_is_judged_beside_an_interaction():
    table = grades(0).eval("twin = x + w / 100")
    assert "determine 'x', 'twin'" in findings(table, "ols", "y ~ x + twin + z * n").replace(" and", ",")


def test_an_all_clear_names_what_was_checked(cli):
    grades(0).to_csv("d.csv")
    fit = ["fit", "d.csv", "--formula", "y ~ x", "--diagnose", "--no-plot", "--method"]
    assert "checks of collinearity and proportional odds." in cli(*fit, "ordinal").out
    assert "Only collinearity was checked" in cli(*fit, "softmax").out
