"""Formulas and conditions that could mean two things."""

import numpy as np
import pytest
from conftest import column

import regcli


@pytest.mark.parametrize(
    ("formula", "advice"),
    [
        ("y ~ a + b | a + c", "'y ~ a | b ~ c'"),
        ("y ~ log(w) + I(a^2) + b | I(a^2) + log(w) + c", "'y ~ log(w) + a^2 | b ~ c'"),
        ("y ~ a:w + b | w:a + c", "'y ~ a:w | b ~ c'"),
        ("y ~ a + site | site", "drop it before the bar"),
        ("y ~ a + b | . - b + c", "for instruments"),
    ],
)
def test_ivregs_notation_is_not_taken_for_effects(table, formula, advice):
    with pytest.raises(regcli.UsageError) as error:
        regcli.fit(table, formula=formula)
    assert advice in str(error.value)


@pytest.mark.parametrize(
    "options",
    [
        {"formula": "y ~ I(sin(a)*pi)"},
        {"curve": "y ~ k*pi*a"},
        {"formula": "y ~ a", "where": "a < pi"},
        {"formula": "y ~ a", "weights": "pi*b^2"},
    ],
)
def test_pi_beside_another_column_is_asked_about(table, options):
    with pytest.raises(regcli.UsageError, match="constant or the column 'pi'"):
        regcli.fit(table.rename(columns={"w": "pi"}), **options)


@pytest.mark.parametrize("name", ["pi", "PI"])
def test_pi_by_itself_is_the_column(table, name):
    def fit(rows, bare, marked):
        formula = f"y ~ log({marked}) + I(a*{marked})"
        return column(regcli.fit(rows, formula=formula, weights=f"1/{bare}", where=f"{bare} > 1"), "estimate")

    renamed = table.rename(columns={"w": name})
    assert regcli.fit(renamed, formula="y ~ a + pi")["features"] == ["a", name]
    np.testing.assert_allclose(fit(renamed, "pi", f"`{name}`"), fit(table, "w", "w"))


@pytest.mark.parametrize("name", ["pi", "PI"])
def test_pi_in_an_angle_is_the_constant(table, name):
    rows = table.assign(y=3 * np.sin(2 * np.pi * table.a) + table.w).rename(columns={"w": name})
    model = regcli.fit(rows, formula="y ~ 0 + sin((2*pi)*a) + pi")
    np.testing.assert_allclose(column(model, "estimate"), [3, 1])


def test_a_curve_tells_pi_from_a_capital_column(table):
    rows = table.assign(PI=table.w, y=2 * np.pi * table.w)
    np.testing.assert_allclose(column(regcli.fit(rows, curve="y ~ k*pi*PI"), "estimate"), [2])
