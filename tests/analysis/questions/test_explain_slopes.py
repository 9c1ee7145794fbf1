"""Slopes against calculus: near the edge of a domain, in groups, and after absorbed effects."""

import numpy as np
import pandas as pd
import pytest
from conftest import codes

import regcli


def doses(rows=150):
    """The doses span orders of magnitude, and each soil has a law of its own, with no noise."""
    random = np.random.default_rng(0)
    table = pd.DataFrame({"dose": random.lognormal(0, 3, rows), "soil": random.choice(list("abc"), rows)})
    table["gain"] = table.soil.map({"a": 1.0, "b": 2.0, "c": 5.0})
    table["shop"] = random.choice(list("uvw"), rows)
    table["heat"] = random.normal(size=rows)
    table["count"] = random.poisson(np.exp(1 + 0.3 * table.heat + (table.shop == "u")))
    return table.assign(uptake=4 + table.gain * np.log(table.dose), shared=4 + 3 * np.log(table.dose))


DOSES = doses()


def estimates(result, column):
    return [row["estimate"] for row in result["effects"] if row["column"] == column]


@pytest.mark.parametrize(
    "options",
    [
        {"formula": "uptake ~ log(dose)"},
        {"curve": "uptake ~ a + b * log(dose)"},
        {"formula": "uptake ~ log(dose)", "method": "lwlr", "tau": 2.0},
    ],
    ids=["ols", "curve", "lwlr"],
)
def test_each_row_takes_its_own_groups_slope(options):
    result = regcli.fit(DOSES, **options, by="soil").explain(DOSES)
    assert estimates(result, "dose") == pytest.approx([(DOSES.gain / DOSES.dose).mean()])


@pytest.mark.parametrize(
    "options",
    [
        {"formula": "shared ~ log(dose - 100)"},
        {"curve": "shared ~ a + b * log(dose - 100)"},
        {"formula": "shared ~ log(dose - 100)", "method": "lwlr", "tau": 2.0},
    ],
    ids=["ols", "curve", "lwlr"],
)
def test_a_slope_near_an_edge_that_is_not_at_0(options):
    shifted = DOSES.assign(dose=DOSES.dose + 100)
    result = regcli.fit(shifted, **options).explain(shifted)
    assert estimates(result, "dose") == pytest.approx([(3 / DOSES.dose).mean()])


def test_a_value_that_is_0_but_for_rounding_has_its_slope():
    rows = pd.DataFrame({"x": [1e-17, 1, 2, 3]}).assign(y=lambda rows: np.exp(rows.x))
    result = regcli.fit(rows, formula="y ~ exp(x)").explain(rows)
    assert estimates(result, "x") == pytest.approx([rows.y.mean()])


def test_a_row_with_no_slope_does_not_count():
    rows = pd.DataFrame({"x": [0, 1, 4, 16], "y": [0, 2, 4, 8]})
    result = regcli.fit(rows, formula="y ~ sqrt(x)").explain(rows)
    assert estimates(result, "x") == pytest.approx([(1 + 1 / 2 + 1 / 4) / 3])


def test_a_group_that_lacks_a_class_moves_only_its_own():
    rows = DOSES[(DOSES.soil != "a") | (DOSES.shop != "u")]
    model = regcli.fit(rows, formula="shop ~ heat", method="softmax", by="soil")
    above, below = (model.predict(rows.assign(heat=rows.heat + step)).iloc[:, 1:] for step in (1e-5, -1e-5))
    assert estimates(model.explain(rows), "heat") == pytest.approx(list((above - below).mean() / 2e-5))


def test_a_slope_that_one_group_cannot_tell_is_empty():
    rows = DOSES.assign(heat=DOSES.heat.where(DOSES.soil != "a", 1))
    model = regcli.fit(rows, formula="count ~ heat + log(dose)", by="soil")
    result = model.explain(rows)
    assert (estimates(result, "heat"), codes(result)) == ([None], ["undetermined"])
    assert not codes(model.explain(rows, where='soil != "a"'))


def test_a_level_that_one_group_never_had_has_no_effect():
    rows = DOSES[(DOSES.soil != "a") | (DOSES.shop != "w")]
    result = regcli.fit(rows, formula="count ~ shop", by="soil").explain(rows)
    assert [estimate is None for estimate in estimates(result, "shop")] == [False, True]


@pytest.mark.parametrize(
    ("options", "scale"),
    [
        ({"formula": "log(dose) ~ heat"}, "the median of dose"),
        ({"formula": "dose ~ heat", "method": "quantile"}, "the median of dose"),
        ({"formula": "log(dose) ~ heat", "method": "quantile", "quantile": 0.9}, "the 0.9 quantile of dose"),
    ],
)
def test_an_effect_on_a_median_says_so(options, scale):
    result = regcli.fit(DOSES, **options).explain(DOSES)
    assert (result["scale"], codes(result)) == (scale, ["not-the-mean"])


@pytest.mark.parametrize(
    ("formula", "method", "rows", "is_known"),
    [
        ("count ~ heat", "poisson", DOSES, True),
        ("count ~ heat", "poisson", DOSES[:100], False),
        ("count ~ exp(heat)", "poisson", DOSES, False),
        ("count ~ I(heat > 0)", "poisson", DOSES, False),
        ("log(dose) ~ heat", "ols", DOSES, False),
    ],
    ids=["by their mean alone", "other rows", "a function", "a comparison", "a log target"],
)
def test_an_error_that_depends_on_absorbed_effects_is_right_or_withheld(formula, method, rows, is_known):
    absorbed, written_out = (
        regcli.fit(DOSES, formula=f"{formula} {sign} shop", method=method, se="classical").explain(rows)
        for sign in "|+"
    )
    (effect,) = absorbed["effects"]
    (expected,) = (row for row in written_out["effects"] if row["column"] == "heat")
    assert effect["estimate"] == pytest.approx(expected["estimate"])
    assert effect["std_error"] == (pytest.approx(expected["std_error"]) if is_known else None)
    assert ("errors for 'heat'" in absorbed.notices[-1].message) != is_known


def test_absorbed_effects_cancel_from_the_slopes_of_a_line_but_not_from_its_bands():
    absorbed, written_out = (
        regcli.fit(DOSES, formula=f"count ~ log(dose) {sign} shop", se="classical").explain(DOSES)
        for sign in "|+"
    )
    (expected,) = (row for row in written_out["effects"] if row["column"] == "dose")
    assert absorbed["effects"] == [pytest.approx(expected)]
    assert absorbed["curves"][0]["lower"] is None and codes(absorbed) == ["absorbed-errors"]


def test_a_label_that_a_curve_compares_has_an_effect(table):
    model = regcli.fit(table, curve='y ~ level + shift*(g == "q") + slope*a')
    (effect,) = (row for row in model.explain(table)["effects"] if row["column"] == "g")
    shift = model["coefficients"][1]
    assert (effect["estimate"], effect["std_error"]) == pytest.approx((shift["estimate"], shift["std_error"]))
