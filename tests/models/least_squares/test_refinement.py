"""Least squares against exact rational arithmetic, on problems that defeat the usual solvers."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from conftest import column

import regcli


def exact_solution(rows, y):
    """Solve the normal equations in fractions, by Gauss-Jordan elimination."""
    system = [[sum(r[i] * r[j] for r in rows) for j in range(len(rows[0]))] for i in range(len(rows[0]))]
    for i, equation in enumerate(system):
        equation.append(sum(r[i] * value for r, value in zip(rows, y, strict=True)))
    for i in range(len(system)):
        system[i] = [entry / system[i][i] for entry in system[i]]
        for k in set(range(len(system))) - {i}:
            system[k] = [a - system[k][i] * b for a, b in zip(system[k], system[i], strict=True)]
    return [float(equation[-1]) for equation in system]


def fractions(values):
    return [Fraction(float(value)) for value in values]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("low", "high", "degree", "noise"),
    [
        (-9, -3, 10, 0.003),
        (0, 20, 5, 2e7),
        (1.5e5, 3e6, 2, 1e-4),
        (1.7e9, 1.7e9 + 50, 3, 1),
        (1e-9, 9e-9, 4, 1),
    ],
)
def test_polynomials_keep_13_digits(low, high, degree, noise, seed):
    random = np.random.default_rng(seed)
    x = random.uniform(low, high, 40)
    y = np.sin((x - low) / (high - low) * 3) + noise * random.normal(size=40)
    expected = exact_solution([[value**k for k in range(degree + 1)] for value in fractions(x)], fractions(y))
    model = regcli.fit(pd.DataFrame({"x": x, "y": y}), degree=degree)
    np.testing.assert_allclose(column(model, "estimate"), expected, rtol=1e-13)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_collinear_columns_of_wild_scales(seed, intercept):
    random = np.random.default_rng(seed)
    shared = random.normal(size=(30, 1))
    x = (shared + 1e-5 * random.normal(size=(30, 4))) * [1e9, 1, 1e-7, 3] + [0, 1900, 0, 50]
    y = shared[:, 0] + random.normal(size=30)
    constant = [Fraction(1)] if intercept else []
    expected = exact_solution([constant + fractions(row) for row in x], fractions(y))
    model = regcli.fit(pd.DataFrame(x, columns=list("abcd")).assign(y=y), no_intercept=not intercept)
    np.testing.assert_allclose(column(model, "estimate"), expected, rtol=1e-12)


def test_many_ill_conditioned_rows_go_back_for_every_digit():
    random = np.random.default_rng(0)
    a = random.integers(10**6, size=200_000)
    frame = pd.DataFrame({"t": 1_700_000_000 + a, "u": a + random.integers(3, size=len(a))})
    model = regcli.fit(frame.assign(y=7 + 2 * frame.t - 5 * frame.u))
    assert model["solver"] == "qr"
    np.testing.assert_allclose(column(model, "estimate"), [7, 2, -5], rtol=1e-9)
    assert model.metrics["rmse"] < 1e-6


def test_a_dependence_hidden_by_the_rounding_of_timestamps_is_found():
    random = np.random.default_rng(1)
    start = np.round(1.7e9 + random.uniform(0, 1e3, 50), 3)
    length = np.round(random.uniform(1, 5, 50), 3)
    frame = pd.DataFrame({"start": start, "end": np.round(start + length, 3), "length": length})
    model = regcli.fit(frame.assign(y=length + random.normal(size=50)))
    assert model["coefficients"][3]["estimate"] is None
    assert all(name in model.notices[0].message for name in ("start", "end", "length"))


def test_a_shift_never_changes_a_model_without_its_lower_terms(table):
    model = regcli.fit(table, formula="y ~ a:b + I(b^2)")
    rows = [[Fraction(1), b * b, a * b] for a, b in zip(fractions(table.a), fractions(table.b), strict=True)]
    np.testing.assert_allclose(
        column(model, "estimate"), exact_solution(rows, fractions(table.y)), rtol=1e-12
    )


def test_a_dropped_term_under_a_kept_one_gets_no_coefficient(table):
    table["q"] = np.where(table.g == "q", 2.0, 0.0)
    model = regcli.fit(table, formula="y ~ q + b*g")
    estimates = model.coefficients.set_index("term").estimate
    assert np.isnan(estimates["g[q]"])
    q = np.where(table.g == "q", 1.0, 0.0)
    r = np.where(table.g == "r", 1.0, 0.0)
    x = np.column_stack([np.ones(len(table)), table.q, table.b, r, table.b * q, table.b * r])
    np.testing.assert_allclose(estimates.dropna(), np.linalg.lstsq(x, table.y)[0], rtol=1e-8)
