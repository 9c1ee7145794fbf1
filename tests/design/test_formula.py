"""Formulas against statsmodels, and those that must be refused."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from conftest import column
from numpy.testing import assert_allclose

import regcli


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
    table["odd name (kg)"] = table.w
    table["x.1"] = table.c
    model = regcli.fit(table, formula=ours)
    peer = smf.ols(theirs, table).fit()
    assert model.metrics["sse"] == pytest.approx(peer.ssr)
    assert_allclose(np.sort(column(model, "estimate")), np.sort(peer.params), 1e-6)
    expected = np.exp(peer.fittedvalues) if ours.startswith("log(y)") else peer.fittedvalues
    assert_allclose(model.predict(table).prediction, expected)


def test_a_dot_is_every_other_column(table):
    assert regcli.fit(table[["a", "b", "g", "y"]], formula="y ~ . - b")["features"] == ["a", "g"]


BAD_FORMULAS = [
    "y ~",
    "y a",
    "y ~ a +",
    "y ~ open(a)",
    'y ~ I(open("f","w"))',
    "y ~ a.__class__",
    "y ~ {a}",
    "y ~ log(g)",
    "y ~ (a",
    "y ~ 2:a",
    "y ~ poly(a, 999)",
    "y + a ~ b",
    "y ~ y",
    "y ~ log(3)",
    "y ~ I(a if b else c)",
    "y ~ 0",
]


@pytest.mark.parametrize("formula", BAD_FORMULAS)
def test_a_bad_formula_is_a_wrong_call(table, formula):
    with pytest.raises(regcli.UsageError):
        regcli.fit(table, formula=formula)


def test_a_plain_formula_takes_a_degree(table):
    swept = regcli.poly_sweep(table, formula="log(y) ~ log(b)", degrees=[2]).model
    written_out = regcli.fit(table, formula="log(y) ~ poly(log(b), 2)")
    assert swept.metrics["sse"] == pytest.approx(written_out.metrics["sse"])


def test_a_formula_with_an_interaction_takes_no_degree(table):
    with pytest.raises(regcli.UsageError, match="plain sum"):
        regcli.fit(table, formula="y ~ a*b", degree=2)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("a + a^2", "a + I(a^2)"),
        ("(a)^2 + b ** 3", "I(a^2) + I(b^3)"),
        ("log(b)^2 + g:a^2", "I(log(b)^2) + g:I(a^2)"),
        ("b^0.5 + w^-1 + c^(1/3)", "I(b^0.5) + I(w^-1) + I(c^(1/3))"),
        ("(a + b^2)^2", "a * I(b^2)"),
        ("I(a - 1) + (b + log(w + 1))", "I(a - 1) + b + log(w + 1)"),
    ],
)
def test_a_power_of_one_variable_is_its_power(table, typed, meant):
    as_typed = regcli.fit(table, formula=f"y ~ {typed}")
    as_meant = regcli.fit(table, formula=f"y ~ {meant}")
    pd.testing.assert_frame_equal(as_typed.coefficients, as_meant.coefficients)


@pytest.mark.parametrize("right", ["b + (a - 1)", "(0 + a) * g", "(a + b - 1)^2", "g^2"])
def test_a_formula_that_would_be_misread_is_refused(table, right):
    with pytest.raises(regcli.UsageError):
        regcli.fit(table, formula=f"y ~ {right}")


def test_a_harmonic_that_is_zero_is_dropped(table):
    model = regcli.fit(table, formula="y ~ a + sin(pi * site)")
    assert model["coefficients"][2]["estimate"] is None


def test_a_computed_target_of_zeros_and_ones_takes_a_classifier(table):
    model = regcli.fit(table, formula="I((y > 10) * (w > 1)) ~ a", method="logistic")
    peer = regcli.fit(table.assign(both=(table.y > 10) & (table.w > 1)), formula="both ~ a")
    assert model["coefficients"] == peer["coefficients"]


def test_words_join_conditions_as_signs_do(table):
    in_words = regcli.fit(table, formula="y ~ I(a > 0 and not w > 1 or b > 600)")
    in_signs = regcli.fit(table, formula="y ~ I(a > 0 & !(w > 1) | b > 600)")
    assert in_words["coefficients"] == in_signs["coefficients"]
    assert in_words["coefficients"][1]["term"] == "I(a > 0 & !(w > 1) | b > 600)[TRUE]"


@pytest.mark.parametrize(
    "right", ["(.)^3", ".*.", ".:.:.", "*".join(f"x{i}" for i in range(20)), "(x0 + x1)^999"]
)
def test_a_formula_of_too_many_terms_is_refused_before_it_is_expanded(right):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(5, 400))).add_prefix("x")
    with pytest.raises(regcli.UsageError, match="expands to too many terms"):
        regcli.fit(table, formula=f"x399 ~ {right}")
