"""R's spellings in formulas: against R's fits, and in every command that takes a model."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import assert_exports_agree
from numpy.testing import assert_allclose

import regcli

REFERENCE = Path(__file__).parents[1] / "reference"
FITS = json.loads((REFERENCE / "formulas.json").read_text())["fits"]
EVERY_SPELLING = (
    "y ~ scale(b) + cut(a, c(-Inf, 0, Inf)) + factor(site %% 3) + ns(w, knots=c(1, 2))"
    ' + I(g %in% c("p", "q") & !(c > 0.01) | count > 4)'
)


@pytest.fixture
def rows():
    return pd.read_csv(REFERENCE / "table.csv")


def with_gaps(rows):
    steps = {"a": 7, "g": 5, "site": 11}
    return rows.assign(**{name: rows[name].mask(rows.index % step == 0) for name, step in steps.items()})


def estimates(model):
    return [row["estimate"] for row in model["coefficients"]]


def standardised(values, among):
    return (values - among.mean()) / among.std()


@pytest.mark.parametrize("case", FITS, ids=lambda case: case["formula"])
def test_fits_equal_those_of_r(rows, case):
    model = regcli.fit(with_gaps(rows) if case["has_gaps"] else rows, formula=case["formula"])
    assert model["n"] == case["n"]
    assert model.metrics["sse"] == pytest.approx(case["sse"])
    assert_allclose(estimates(model), case["estimates"], rtol=1e-7, atol=1e-12)
    assert_allclose(model.predict(rows.head()).prediction, case["predictions"], rtol=1e-8)
    terms = " ".join(row["term"] for row in model["coefficients"])
    assert [level for level in case["levels"] if f"[{level}]" not in terms] == []


@pytest.mark.parametrize("missing", [None, "impute"])
@pytest.mark.parametrize(
    "formula",
    [
        EVERY_SPELLING,
        "y ~ scale(a)*g + I(scale(b, scale=FALSE)^2) + I((a > 0 | site > 5)*w)",
        'y ~ I(a > 0 & g == "p") + I(site in (1, 2)) + factor(log(site + 1))',
        "y ~ I(site %% 0.1) + I(-b %% w) + I(b %% -7) + cut(site, 0:20, right=FALSE)",
    ],
)
def test_exports_agree_with_predict(rows, formula, missing):
    model = regcli.fit(with_gaps(rows), formula=formula, missing=missing)
    new = with_gaps(rows).head(40)
    new.loc[1:3, "site"] = [-1, 2.5, 400]
    assert_exports_agree(model, new)


def test_the_equation_says_what_scale_learned(rows):
    _, definition = regcli.fit(rows, formula="y ~ scale(b)").export("equation").splitlines()
    assert definition == f"scale(b) = (b - {rows.b.mean():.15g})/{rows.b.std():.15g}"


def test_each_group_has_its_own_scale(rows):
    grouped = regcli.fit(rows, formula="y ~ scale(b)", by="g")
    for group in grouped["groups"]:
        members = rows[rows.g == group["group"]]
        alone = regcli.fit(members, formula="y ~ scale(b)")
        assert_allclose(estimates(group), estimates(alone))
        assert_allclose(grouped.predict(members).prediction, alone.predict(members).prediction)


def test_held_out_rows_teach_scale_nothing(rows):
    model = regcli.fit(rows, formula="y ~ 0 + scale(b)", test_size=0.25, split="time")
    kept = rows.head(model["n"])
    by_hand = rows.assign(z=standardised(rows.b, among=kept.b))
    peer = regcli.fit(by_hand, formula="y ~ 0 + z", test_size=0.25, split="time")
    assert_allclose(estimates(model), estimates(peer))
    assert model["test_metrics"] == pytest.approx(peer["test_metrics"])


@pytest.mark.parametrize("options", [{"fold_column": "g"}, {"split": "loo"}])
def test_each_fold_learns_its_own_scale(rows, options):
    rows = rows.head(30)
    folds = rows.g if "fold_column" in options else rows.index
    squared_errors = []
    for _, held_out in rows.groupby(folds):
        training = rows.drop(held_out.index)
        square = standardised(rows.b, among=training.b) ** 2
        line = np.polyfit(square[training.index], training.y, 1)
        squared_errors += list((held_out.y - np.polyval(line, square[held_out.index])) ** 2)
    result = regcli.cv(rows, formula="y ~ I(scale(b)^2)", method="ols", **options)
    assert result["best"]["rmse"] == pytest.approx(np.sqrt(np.mean(squared_errors)))


@pytest.mark.parametrize(
    "options",
    [
        {"method": "ridge", "missing": "impute"},
        {"method": "ols", "split": "time", "frequency": "site"},
        {"method": "knn", "group": "site"},
    ],
)
def test_scale_changes_no_score_that_units_do_not(rows, options):
    scaled = regcli.cv(with_gaps(rows), formula="y ~ scale(a) + ns(scale(b), 3)", **options)
    plain = regcli.cv(with_gaps(rows), formula="y ~ a + ns(b, 3)", **options)
    assert scaled["best"]["rmse"] == pytest.approx(plain["best"]["rmse"])


def test_scale_counts_frequencies_and_not_weights(rows, small_blocks):
    small_blocks()
    counted = regcli.fit(rows, formula="y ~ scale(b)", frequency="site %% 3", weights="w")
    repeated = regcli.fit(rows.loc[rows.index.repeat(rows.site % 3)], formula="y ~ scale(b)", weights="w")
    assert_allclose(estimates(counted), estimates(repeated))
    assert counted.score(rows)["n"] == repeated["n"]


@pytest.mark.parametrize("options", [{"by": "g"}, {"method": "poisson"}, {"log_target": True}])
def test_a_scaled_target_is_refused_where_it_has_no_meaning(rows, options):
    with pytest.raises(regcli.UsageError, match=r"scale\(size\)"):
        regcli.fit(rows, formula="scale(size) ~ a", **options)


def test_a_value_in_no_band_is_an_error_that_names_the_fix(rows):
    with pytest.raises(regcli.DataError, match=r"include\.lowest=TRUE"):
        regcli.fit(rows, formula="y ~ cut(site, c(0, 5, 20))")


def test_a_band_can_be_the_reference(rows):
    model = regcli.fit(rows, formula="y ~ cut(site, c(-1, 2, 5, 20))", reference="site=(2,5]")
    assert [row["term"].partition("))")[2] for row in model["coefficients"]] == ["", "[(-1,2]]", "[(5,20]]"]


def test_bands_are_the_ordered_classes_of_a_target(rows):
    model = regcli.fit(rows, formula="cut(y, c(-Inf, 9.5, 10.5, Inf)) ~ a", method="ordinal")
    assert model["classes"] == ["(-Inf,9.5]", "(9.5,10.5]", "(10.5, Inf]"]


def test_a_knot_beyond_the_rows_bends_nothing(rows):
    beyond = regcli.fit(rows, formula="y ~ ns(w, knots=c(2, 99))")
    assert beyond.metrics["sse"] == pytest.approx(
        regcli.fit(rows, formula="y ~ ns(w, knots=2)").metrics["sse"]
    )


def test_effects_are_in_the_columns_own_units_and_between_levels(cli, rows):
    rows.to_csv("d.csv", index=False)
    formula = "y ~ scale(b) + cut(a, c(-Inf, 0, Inf)) + factor(site %% 2) + I(count %% 3)"
    fitted = cli("fit", "d.csv", "-f", formula, "-o", "m.json", "--json").json
    _, of_b, *others = estimates(fitted)
    effects = cli("explain", "m.json", "d.csv", "--json").json["effects"]
    assert_allclose(
        sorted(effect["estimate"] for effect in effects), sorted([of_b / rows.b.std(), *others]), rtol=1e-6
    )


def test_models_of_computed_levels_are_nested_only_if_their_levels_are(cli, rows):
    rows.to_csv("d.csv", index=False)
    for divisor in (2, 3, 4):
        cli("fit", "d.csv", "-f", f"y ~ factor(site %% {divisor})", "-o", f"{divisor}.json")
    assert cli("anova", "2.json", "4.json").code == 0
    assert "not nested" in cli("anova", "2.json", "3.json").err


def test_a_saved_model_serves_every_command(cli, rows):
    rows.to_csv("d.csv", index=False)
    rows.tail(100).to_csv("later.csv", index=False)
    assert cli("fit", "d.csv", "-f", EVERY_SPELLING, "-o", "m.json", "--diagnose").code == 0
    expected = regcli.fit(rows, formula=EVERY_SPELLING).predict(rows).prediction
    assert_allclose(cli("predict", "m.json", "d.csv").frame.prediction, expected)
    for command in (
        ["anova", "m.json"],
        ["test", "m.json", "scale(b) = cut(a, c(-Inf, 0, Inf))[(0, Inf]]"],
        ["explain", "m.json", "d.csv"],
        ["score", "m.json", "later.csv"],
        ["cv", "d.csv", "-f", EVERY_SPELLING, "-m", "ols"],
        ["select", "d.csv", "-f", EVERY_SPELLING],
    ):
        assert cli(*command).code == 0, command
    refitted = cli("fit", "later.csv", "--like", "m.json", "-y", "size", "--json").json
    afresh = regcli.fit(rows.tail(100), formula=EVERY_SPELLING.replace("y", "size", 1))
    assert_allclose(estimates(refitted), estimates(afresh))


def test_a_curve_takes_conditions_of_columns(rows):
    curve = regcli.fit(rows, curve='y ~ level + step*(a > 0 & g %in% c("p", "q")) + rate*(site %% 3)')
    line = regcli.fit(rows, formula='y ~ I(a > 0 & g %in% c("p", "q")) + I(site %% 3)')
    assert_allclose(estimates(curve), estimates(line), rtol=1e-6)
    assert_exports_agree(curve, rows.head(20))
    with pytest.raises(regcli.UsageError, match="no parameters"):
        regcli.fit(rows, curve="y ~ step*(a > edge & w > 1)")


def test_weights_take_conditions(rows):
    computed = regcli.fit(rows, formula="y ~ a", weights='1 + (g %in% c("p", "q") & site %% 2 == 0)')
    by_hand = rows.assign(u=np.where(rows.g.isin(["p", "q"]) & (rows.site % 2 == 0), 2, 1))
    assert computed["coefficients"] == regcli.fit(by_hand, formula="y ~ a", weights="u")["coefficients"]
