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


@pytest.mark.parametrize(("target", "method"), [("count", "poisson"), ("log(dose)", "ols")])
def test_errors_that_depend_on_absorbed_effects_are_withheld(target, method):
    absorbed, written_out = (
        regcli.fit(DOSES, formula=f"{target} ~ heat {sign} shop", method=method, se="classical")
        for sign in "|+"
    )
    result = absorbed.explain(DOSES)
    assert estimates(result, "heat") == pytest.approx(estimates(written_out.explain(DOSES), "heat"))
    assert result["effects"][0]["std_error"] is None and result["curves"][0]["lower"] is None
    assert "absorbed-errors" in codes(result) and result["standard_errors"] is None
    on_log_scale = absorbed.explain()
    assert on_log_scale["effects"][0]["std_error"] == pytest.approx(absorbed.coefficients.std_error[0])
    assert on_log_scale["standard_errors"] == "classical"


def test_absorbed_effects_cancel_from_the_slopes_of_a_line_but_not_from_its_bands():
    absorbed, written_out = (
        regcli.fit(DOSES, formula=f"count ~ log(dose) {sign} shop", se="classical").explain(DOSES)
        for sign in "|+"
    )
    (expected,) = (row for row in written_out["effects"] if row["column"] == "dose")
    assert absorbed["effects"] == [pytest.approx(expected)]
    assert absorbed["curves"][0]["lower"] is None and codes(absorbed) == ["absorbed-errors"]
