"""`explain` and `show`, against marginaleffects, scikit-learn and predictions made again."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from conftest import FEATURES, ROOT, codes, modelling
from numpy.testing import assert_allclose
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LinearRegression
from statsmodels.stats.multitest import multipletests

import regcli
from regcli.core.options.registry import METHODS

FIGURES = json.loads((ROOT / "tests/reference/questions.json").read_text())
TABLE = pd.read_csv(ROOT / "tests/reference/table.csv").assign(flag=lambda table: 1 * (table.site > 5))


def effects_of(result):
    return {(row["column"], row["level"], row.get("class")): row for row in result["effects"]}


@pytest.mark.parametrize("case", FIGURES["effects"], ids=lambda case: str(case["options"]))
def test_average_effects(case):
    rows = TABLE.drop(columns=case["options"].get("weights", []))  # R's averages are not weighted
    effects = effects_of(regcli.fit(TABLE, **case["options"]).explain(rows))
    keys = list(zip(case["column"], case["level"], case["class"] or [None] * 99, strict=False))
    assert set(effects) == set(keys)
    for name in ("estimate", "std_error"):
        assert_allclose([effects[key][name] for key in keys], case[name], 2e-4, 1e-7, err_msg=name)


@pytest.mark.parametrize("method", METHODS.values(), ids=lambda method: method.name)
def test_every_method_is_explained_by_its_own_predictions(table, method):
    tuned = {"lambda_": 0.05, "tau": 1.5, "neighbors": 15, "gamma": 0.1}
    options = {
        name: value for name, value in tuned.items() if name in method.options - set(method.conditions)
    }
    model = regcli.fit(table, **modelling(method, FEATURES), **options)
    result = model.explain(table)

    def mean(**values):
        return model.predict(table.assign(**values)).iloc[:, -1].mean()

    if method.name != "curve":
        level = [row for row in result["effects"] if row["level"] == "q"][-1]
        assert level["estimate"] == pytest.approx(mean(g="q") - mean(g="p"), abs=1e-12)
    curve = [curve for curve in result["curves"] if curve["column"] == "a"][-1]
    assert curve["prediction"][3] == pytest.approx(mean(a=curve["at"][3]))
    assert result["importance"][0]["column"] == "a" or method.name == "mean"


def test_importance_is_scikit_learns():
    x = TABLE[["a", "b", "c"]]
    peer = permutation_importance(
        LinearRegression().fit(x, TABLE.y),
        x,
        TABLE.y,
        scoring="neg_root_mean_squared_error",
        n_repeats=60,
        random_state=0,
    )
    model = regcli.fit(TABLE, "y", features="a,b,c")
    result = model.explain(TABLE)
    importances = {row["column"]: row["value"] for row in result["importance"]}
    assert_allclose([importances[name] for name in x], peer.importances_mean, atol=0.02)
    assert result["error"] == pytest.approx(model.metrics["rmse"])
    assert codes(model.explain(x)) == ["needs-target"]


def test_pairs_and_the_band_of_a_mean():
    model = regcli.fit(TABLE, formula="y ~ g + a")
    peer = smf.ols("y ~ g + a", TABLE).fit()
    tests = peer.t_test([[0, 1, 0, 0], [0, 0, 1, 0], [0, -1, 1, 0]])
    for rows in (TABLE, None):
        pairs = model.explain(rows, pairwise="g").table
        assert list(pairs.a + pairs.b) == ["pq", "pr", "qr"]
        expected = [tests.effect, tests.sd, multipletests(tests.pvalue, method="holm")[1]]
        assert_allclose(pairs[["estimate", "std_error", "p_value"]].T, expected)
    (curve,) = model.explain(TABLE, pairwise="g", level=0.9)["curves"]
    ends = peer.t_test([1, 0, 1, TABLE.a.mean()]).conf_int(0.1)[0]
    assert_allclose([curve["lower"][2], curve["upper"][2]], ends)


def test_effects_in_the_targets_units_across_jumps_and_in_any_blocks(cli, small_blocks):
    model = regcli.fit(TABLE, formula="log(y) ~ site + I(site > 5) + I((site >= 3) * a)")
    slopes = model.coefficients.set_index("term").estimate
    mean = model.predict(TABLE).prediction.mean()
    TABLE.to_csv("d.csv", index=False)
    small_blocks()
    effects = effects_of(model.explain("d.csv"))
    assert effects["site", None, None]["estimate"] == pytest.approx(slopes["site"] * mean)
    below = model.predict(TABLE).prediction / np.exp(slopes.iloc[2] * (TABLE.site > 5))
    assert effects["site", "I(site > 5)", None]["estimate"] == pytest.approx(
        below.mean() * np.expm1(slopes.iloc[2])
    )


def test_frequencies_groups_and_gaps():
    counted = TABLE[TABLE.site > 0]
    repeated = counted.loc[counted.index.repeat(counted.site)]
    explained = regcli.fit(counted, formula="event ~ a * g", frequency="site").explain(counted)
    expected = regcli.fit(repeated, formula="event ~ a * g").explain(repeated)
    for key, row in effects_of(expected).items():
        assert effects_of(explained)[key]["std_error"] == pytest.approx(row["std_error"])
    assert explained["importance"][0]["value"] == pytest.approx(expected["importance"][0]["value"], rel=0.1)
    model = regcli.fit(TABLE, "y", features="a", by="h")
    slopes = {group["group"]: group["coefficients"][1]["estimate"] for group in model["groups"]}
    assert model.explain(TABLE)["effects"][0]["estimate"] == pytest.approx(TABLE.h.map(slopes).mean())
    gappy = TABLE.assign(a=TABLE.a.where(TABLE.index % 3 > 0))
    model = regcli.fit(gappy, formula="y ~ a * h", missing="impute")
    slopes = model.coefficients.estimate
    expected = (slopes[1] + slopes[3] * (gappy.h == "v"))[gappy.a.notna()].mean()
    assert effects_of(model.explain(gappy))["a", None, None]["estimate"] == pytest.approx(expected)


def test_an_effect_that_needs_an_empty_cell_is_empty():
    table = TABLE[(TABLE.g != "r") | (TABLE.h == "u")]
    result = regcli.fit(table, formula="y ~ g * h + a").explain(table)
    empty = {key[:2] for key, row in effects_of(result).items() if row["estimate"] is None}
    assert (empty, codes(result)) == ({("g", "r"), ("h", "v")}, ["undetermined"])


def test_without_rows(cli):
    model = regcli.fit(TABLE, formula="event ~ a + b * g")
    model.save("m.json")
    result = cli("explain", "m.json", "--json").json
    assert [row["estimate"] for row in result["effects"]] == pytest.approx([model.coefficients.estimate[1]])
    assert result["scale"] == "log(P(yes) / P(no))" and "'b', 'g'" in result["notices"][0]["message"]
    with pytest.raises(regcli.UsageError, match="depend on the rows"):
        regcli.fit(TABLE, formula="y ~ a * b").explain()
    curved = regcli.fit(TABLE, formula="y ~ log(w)")
    (curve,) = curved.explain()["curves"]
    expected = curved.predict(pd.DataFrame({"w": curve["at"]}), interval="confidence")
    assert_allclose([curve["prediction"], curve["lower"], curve["upper"]], expected.T)


def test_a_sample_is_declared_and_leaves_the_effects_exact(monkeypatch, cli):
    table = pd.concat([TABLE] * 3)
    model = regcli.fit(TABLE, formula="event ~ a + b")
    expected = model.explain(table)
    monkeypatch.setattr("regcli.analysis.questions.averaging._MOST_SAMPLED", 300)
    result = model.explain(table)
    assert (expected["sampled"], result["sampled"], result["curves_sampled"]) == (None, 300, 200)
    assert result["effects"] == expected["effects"]
    assert "300 rows for the importances" in result.report.sections[-1].text


def test_models_side_by_side(cli):
    table = TABLE.rename(columns={"a": "a_$%&\\[x]"})
    table.to_csv("d.csv", index=False)
    small, big = (regcli.fit(table, "event", features=[table.columns[0], *more]) for more in ([], ["g"]))
    small.save("small.json")
    big.save("big.json")
    shown = cli("show", "small.json", "big.json", "--effects", "d.csv", "--format", "csv").frame
    shown = shown.fillna({"term": ""}).set_index(["term", "statistic"])
    assert float(shown.big["g[q]", "std_error"]) == big.coefficients.std_error[2]
    assert float(shown.small["", "aic"]) == small.metrics["aic"] and pd.isna(shown.small["g[q]", "estimate"])
    effect = effects_of(big.explain(table))["g", "r", None]["estimate"]
    assert float(shown.big["g: p → r", "effect_estimate"]) == pytest.approx(effect)
    row = big.coefficients.iloc[1]
    text = cli("show", "small.json", "big.json", "--ratios").out
    assert f"{row.ratio:.4g}***" in text and f"[{row.ratio_low:.4g}, {row.ratio_high:.4g}]" in text
    latex = cli("show", "-", "big.json", "--format", "latex", stdin=small.to_bytes()).out
    assert r"a\_\$\%\&\textbackslash{}{[}x{]} & " in latex and f"({row.std_error:.4g})" in latex
    assert (
        "neither" in cli("show", "-", "--ratios", stdin=regcli.fit(table, "y", features="b").to_bytes()).err
    )
