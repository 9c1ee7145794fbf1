"""`explain` counts each row by its trials, weight and frequency."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from conftest import codes, make_table
from numpy.testing import assert_allclose

import regcli

TABLE = make_table(120).assign(w=lambda table: np.exp(1.5 * table.a))
"""Its weights follow a feature, so that an average which ignores them is far off."""
CELLS = pd.DataFrame(
    {"page": list("abab"), "screen": list("sstt"), "k": [90, 120, 8, 2], "n": [1000, 1000, 20, 20]}
)


def effect(result, column):
    return next(row for row in result["effects"] if row["column"] == column)


def importance(result, column):
    return next(row["value"] for row in result["importance"] if row["column"] == column)


def figures(result):
    curves = sorted(result["curves"], key=lambda curve: curve["column"])
    effects = sorted(result["effects"], key=lambda row: row["column"])
    return [*(row["estimate"] for row in effects), *(y for curve in curves for y in curve["prediction"])]


@pytest.mark.parametrize(
    "options",
    [
        {"formula": "cbind(k, n - k) ~ page * screen"},
        {"formula": "share ~ page * screen", "method": "logistic", "weights": "n"},
    ],
)
def test_effects_count_each_trial(options):
    cells = CELLS.assign(share=CELLS.k / CELLS.n)
    result = regcli.fit(cells, **options).explain(cells)
    assert effect(result, "page")["estimate"] == pytest.approx((30 * 2 - 6 * 2) / 2040)
    (curve,) = (curve for curve in result["curves"] if curve["column"] == "page")
    assert_allclose(curve["prediction"], [98 / 1020, 122 / 1020])


def test_a_weighted_effect_and_its_error():
    peer = smf.wls("y ~ a + I(a**2)", TABLE, weights=TABLE.w).fit()
    expected = peer.t_test([0, 1, 2 * np.average(TABLE.a, weights=TABLE.w)])
    result = regcli.fit(TABLE, formula="y ~ a + I(a^2)", weights="w", se="classical").explain(TABLE)
    assert effect(result, "a")["estimate"] == pytest.approx(expected.effect[0])
    assert effect(result, "a")["std_error"] == pytest.approx(expected.sd[0, 0])
    assert result["weights"] == "w"


@pytest.mark.parametrize(("copies", "tolerance"), [(1, 1e-9), (3, 0.05)], ids=["every pair", "shuffled"])
def test_importance_weighs_both_the_errors_and_the_shuffled_values(copies, tolerance):
    rows = pd.concat([TABLE] * copies)
    peer = smf.wls("y ~ a + b", TABLE, weights=TABLE.w).fit()
    residuals = peer.resid.to_numpy()
    a = TABLE.a.to_numpy()
    shares = (TABLE.w / TABLE.w.sum()).to_numpy()
    shuffled = residuals[:, None] + peer.params["a"] * (a[:, None] - a)
    usual = np.sqrt(shares @ residuals**2)
    result = regcli.fit(TABLE, formula="y ~ a + b", weights="w").explain(rows)
    assert result["error"] == pytest.approx(usual)
    assert importance(result, "a") == pytest.approx(np.sqrt(shares @ shuffled**2 @ shares) - usual, tolerance)


@pytest.mark.parametrize(
    "options",
    [
        {"formula": "event ~ a * g + log(c)"},
        {"formula": "y ~ a * b", "by": "g"},
        {"curve": "y ~ k * exp(r * a) + m * b"},
    ],
    ids=["logistic", "by groups", "curve"],
)
def test_frequencies_equal_repeated_rows(options):
    repeated = TABLE.loc[TABLE.index.repeat(TABLE.site)]
    counted = regcli.fit(TABLE, **options, frequency="site").explain(TABLE)
    assert counted["n"] == len(repeated)
    assert_allclose(figures(counted), figures(regcli.fit(repeated, **options).explain(repeated)), 1e-6)


@pytest.mark.parametrize("options", [{}, {"method": "lwlr", "tau": 1.0}], ids=["ols", "lwlr"])
def test_the_scale_of_the_weights_changes_nothing(options):
    model = regcli.fit(TABLE, formula="y ~ a * b", weights="w", **options)
    plain, scaled = (model.explain(TABLE.assign(w=TABLE.w * scale)) for scale in (1, 1e9))
    assert_allclose(figures(scaled), figures(plain))
    assert importance(scaled, "a") == pytest.approx(importance(plain, "a"))


def test_rows_without_the_weights_count_once_with_a_note():
    model = regcli.fit(TABLE, formula="y ~ a * b", weights="w")
    result = model.explain(TABLE.drop(columns="w"))
    assert (codes(result), result["weights"]) == (["unweighted"], None)
    assert_allclose(figures(result), figures(model.explain(TABLE.assign(w=1))))


def test_trials_that_are_a_constant_are_never_lacking():
    assert not codes(regcli.fit(CELLS, formula="cbind(k, 200 - k) ~ page").explain(CELLS))


def test_rows_with_a_gap_or_0_for_a_weight_are_left_out():
    model = regcli.fit(TABLE, formula="y ~ a * b", weights="w")
    result = model.explain(TABLE.assign(w=np.r_[[np.nan] * 5, [0] * 5, TABLE.w[10:]]))
    assert result["n"] == 110 and "gaps in 'w'" in result.notices[0].message
    assert_allclose(figures(result), figures(model.explain(TABLE[10:])))
    with pytest.raises(regcli.DataError, match="cannot be negative"):
        model.explain(TABLE.assign(w=-1))
    with pytest.raises(regcli.DataError, match="weight above 0"):
        model.explain(TABLE.assign(w=0))


def test_a_sample_keeps_the_heavy_rows_and_their_share(monkeypatch):
    rows = make_table(4000).assign(w=1.0)
    rows.loc[:3, ["b", "w"]] = 5000, 1000
    model = regcli.fit(rows, formula="y ~ g + b", weights="w")
    expected = model.explain(rows, pairwise="g")["curves"][0]["prediction"]
    monkeypatch.setattr("regcli.analysis.questions.averaging._MOST_SAMPLED", 800)
    result = model.explain(rows, pairwise="g")
    shift = model.coefficients.estimate.iloc[-1] * 4500
    assert result["curves_sampled"] == 200
    assert_allclose(result["curves"][0]["prediction"], expected, atol=0.05 * abs(shift))
