"""Nonlinear fits: against R's nls, with no start in awkward units, and where a fit cannot be trusted."""

import json

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT, assert_exports_agree, codes, column
from numpy.testing import assert_allclose
from scipy import optimize, stats

import regcli

FIGURES = json.loads((ROOT / "tests/reference/curves.json").read_text())
TABLE = pd.read_csv(ROOT / "tests/reference/table.csv")
NEW_ROWS = pd.DataFrame(FIGURES["new"])


@pytest.mark.parametrize("case", FIGURES["curves"], ids=lambda case: str(list(case["options"].values())[1:]))
@pytest.mark.parametrize("in_blocks", [False, True])
def test_against_nls(case, in_blocks, small_blocks):
    if in_blocks:
        small_blocks()
    model = regcli.fit(ROOT / "tests/reference/table.csv", **case["options"])
    assert_allclose(column(model, "estimate"), case["estimate"], 1e-6)
    assert_allclose(column(model, "std_error"), case["std_error"], 1e-5)
    assert_allclose(
        [model.metrics[name] for name in ("sigma", "aic", "bic")],
        [case[name] for name in ("sigma", "aic", "bic")],
    )
    df = TABLE.site.nunique() - 1 if "cluster" in case["options"] else len(TABLE) - 3
    quantile = stats.t.ppf(0.975, df)
    band = model.predict(NEW_ROWS, interval="confidence")
    assert_allclose(band.prediction, case["prediction"], 1e-6)
    assert_allclose(band.upper - band.prediction, quantile * np.array(case["prediction_error"]), 1e-5)
    if len(case["options"]) == 1:
        wide = model.predict(NEW_ROWS, interval="prediction")
        assert_allclose(
            wide.upper - wide.prediction, quantile * np.hypot(case["prediction_error"], case["sigma"]), 1e-5
        )


def noisy(function, x, share=0.02, seed=0):
    """Give a table of the function plus noise, and the SSE of the function itself."""
    exact = function(x)
    noise = np.random.default_rng(seed).normal(size=len(x)) * share * np.ptp(exact)
    return pd.DataFrame({"x": x, "y": exact + noise}), noise @ noise


SPAN = np.linspace(0, 1, 300)
DOSES = np.logspace(-10, -5, 300)
AWKWARD = {
    "y ~ a*exp(-x/t1) + b*exp(-x/t2) + c": (lambda x: 5 * np.exp(-x / 300) + np.exp(-x / 9e3), 5e4 * SPAN),
    "y ~ a*exp(-k*x)*cos(w*x + p) + c": (lambda x: 2 * np.exp(-300 * x) * np.cos(9e3 * x + 1), SPAN / 100),
    "y ~ a/(1 + ((x-m)/g)^2) + b/(1 + ((x-n)/h)^2)": (
        lambda x: 1 / (1 + ((x - 6.01e9) / 2e6) ** 2) + 0.4 / (1 + ((x - 6.03e9) / 5e6) ** 2),
        5.95e9 + 1.5e8 * SPAN,
    ),
    "y ~ a*exp(-e/(8.314*x))": (lambda x: 1e13 * np.exp(-9e4 / 8.314 / x), 290 + 60 * SPAN),
    "y ~ a + b*x + c*(x - k)*(x > k)": (lambda x: 0.01 * x - 0.03 * (x - 2011).clip(0), 1990 + 34 * SPAN),
    "y ~ a*(x - x0)^b": (lambda x: 2 * (x - 273) ** 0.33, 274 + 26 * SPAN),
}  # fmt: skip


@pytest.mark.parametrize("curve", AWKWARD)
def test_with_no_start_it_fits_at_least_as_well_as_the_truth(curve):
    table, true_sse = noisy(*AWKWARD[curve])
    model = regcli.fit(table, curve=curve)
    assert model.metrics["sse"] <= true_sse and not codes(model)
    assert_exports_agree(model, table[:5])


NAMED = {
    "exponential": (lambda x, a, b: a * np.exp(b * x), [3e-9, 2e5], 2e-5 * SPAN),
    "decay": (lambda x, a, k, c: a * np.exp(-k * x) + c, [-20, 1e-4, 30], 4e4 * SPAN),
    "power": (lambda x, a, b: a * x**b, [3e-7, -0.7], 1e-4 + SPAN / 100),
    "michaelis-menten": (lambda x, v, k: v * x / (k + x), [5e3, 2e-6], 2e-5 * SPAN),
    "logistic": (lambda x, top, r, m: top / (1 + np.exp(-r * (x - m))), [1e7, -0.8, 2005], 1990 + 30 * SPAN),
    "dose-response": (lambda x, lo, hi, e, h: lo + (hi - lo) / (1 + (e / x) ** h), [5, 9, 2e-8, -1.2], DOSES),
    "peak": (lambda x, h, c, w, b: h * np.exp(-((x - c) ** 2) / 2 / w**2) + b, [-5, 7e4, 3e3, 9], 2e5 * SPAN),
    "sine": (lambda x, a, p, f, b: a * np.sin(2 * np.pi * x / p + f) + b, [3, 3600, 2, 1e3], 2e5 * SPAN),
}  # fmt: skip


@pytest.mark.parametrize("name", NAMED)
def test_a_named_curve_agrees_with_scipy_started_at_the_truth(name):
    function, truth, x = NAMED[name]
    table, _ = noisy(lambda x: function(x, *truth), x)
    shares, covariance = optimize.curve_fit(
        lambda x, *shares: function(x, *np.multiply(shares, truth)), x, table.y, np.ones(len(truth))
    )
    model = regcli.fit(table, curve=name)
    assert_allclose(column(model, "estimate"), shares * truth, 1e-4)
    assert_allclose(column(model, "std_error"), np.sqrt(covariance.diagonal()) * np.abs(truth), 1e-3)


DECAY = noisy(lambda x: 80 * np.exp(-0.2 * x) + 12, 24 * SPAN)[0]


def lacking_errors(model):
    return set(model.coefficients.term[model.coefficients.std_error.isna()])


def test_a_parameter_at_its_bound_is_held_there():
    model = regcli.fit(DECAY, curve="decay", bounds="c=15:")
    fixed = regcli.fit(DECAY, curve="y ~ a*exp(-k*x) + 15")
    assert (codes(model), lacking_errors(model)) == (["at-bound"], {"c"})
    assert_allclose(column(model, "estimate"), [*column(fixed, "estimate"), 15])
    assert_allclose(column(model, "std_error")[:2], column(fixed, "std_error"), 1e-6)


def test_parameters_that_cannot_be_told_apart_are_named():
    model = regcli.fit(DECAY, curve="y ~ a*exp(b - k*x) + c")
    plain = regcli.fit(DECAY, curve="decay")
    assert (codes(model), lacking_errors(model)) == (["inseparable"], {"a", "b"})
    assert_allclose(column(model, "std_error")[2:], column(plain, "std_error")[1:], 1e-6)


def test_a_parameter_that_runs_off_gets_no_errors():
    model = regcli.fit(
        pd.DataFrame({"x": SPAN, "y": SPAN + SPAN**2}), curve="michaelis-menten", bounds="km=0:"
    )
    assert codes(model) and lacking_errors(model) == {"vmax", "km"}


def test_filled_numbers_get_no_tests():
    model = regcli.fit(DECAY.assign(x=DECAY.x.mask(DECAY.index == 150)), curve="decay", missing="impute")
    assert lacking_errors(model) == {"a", "k", "c"}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"curve": "y ~ a*exp(-k*huors) + c*x"}, "Did you mean the column 'hours'"),
        ({"curve": "y ~ a*exp(-k*x)", "start": "kk=1"}, "no parameter 'kk'"),
        ({"curve": "y ~ a*exp(-k*x)", "start": "k=1", "bounds": "k=2:3"}, "outside its --bounds"),
        ({"curve": "y ~ a*__import__('os')*x"}, "__import__|Cannot read"),
        ({"curve": "decya"}, "decay"),
        ({"curve": "y ~ a*e^(-k*x)"}, "Write exp"),
        ({"formula": "y ~ a*exp(-k*x)"}, "--curve"),
        ({"method": "curve"}, "needs a curve"),
    ],
)
def test_a_mistake_is_named(options, words):
    with pytest.raises(regcli.RegcliError, match=words):
        regcli.fit(DECAY.assign(hours=DECAY.x), **options)


DECAY_IN_HALVES = DECAY.assign(half=DECAY.index % 2)


def test_a_group_is_fitted_as_if_alone():
    grouped = regcli.fit(DECAY_IN_HALVES, curve="y ~ a*exp(-k*x) + c", by="half")
    alone = regcli.fit(DECAY[DECAY_IN_HALVES.half == 1], curve="y ~ a*exp(-k*x) + c")
    assert_allclose(column(grouped, "estimate")[3:], column(alone, "estimate"))


def test_an_inverse_prediction_solves_the_curve():
    model = regcli.fit(DECAY, curve="y ~ a*exp(-k*x) + c")
    a, k, c = column(model, "estimate")
    solved = model.predict(pd.DataFrame({"y": [50]}), solve_for="x")
    assert solved.prediction[0] == pytest.approx(-np.log((50 - c) / a) / k)


def test_each_fold_is_predicted_by_a_fit_to_the_other():
    errors = []
    for _, held_out in DECAY_IN_HALVES.groupby("half"):
        model = regcli.fit(DECAY.drop(held_out.index), curve="decay")
        errors.append(held_out.y - model.predict(held_out).prediction.to_numpy())
    validation = regcli.cv(DECAY_IN_HALVES, curve="y ~ a*exp(-k*x) + c", fold_column="half")
    assert validation["best"]["mse"] == pytest.approx(np.mean(np.square(errors)))
