"""Inputs on which a careless default gives a wrong number, and says nothing."""

import os

import numpy as np
import pandas as pd
import pytest
from conftest import FEATURES, SAMPLES, codes, column, make_table
from numpy.testing import assert_allclose

import regcli
from regcli.data.rows import ParsedRows


@pytest.mark.parametrize("rows", [151, 3001])
@pytest.mark.parametrize("method", ["huber", "quantile"])
def test_a_robust_fit_ignores_how_far_out_an_outlier_is(method, rows):
    table, found = make_table(rows), []
    for size in (100, 1e10, 1e100):
        table.loc[[0, 1], "y"] = size, -size / 3
        found.append(
            regcli.fit(table, "y", features="a,b", method=method).coefficients[["estimate", "std_error"]]
        )
    assert_allclose(found[1], found[0], 1e-6)
    assert_allclose(found[2], found[0], 1e-6)


@pytest.mark.parametrize("method", ["huber", "quantile"])
def test_a_robust_fit_ignores_the_units_of_weights_and_a_steep_signal(table, method):
    def figures(frame):
        model = regcli.fit(frame, "y", features="a,b", method=method, weights="w")
        return model.coefficients[["estimate", "std_error"]].to_numpy()

    for unit in (1e-20, 1e20):
        assert_allclose(figures(table.assign(w=table.w * unit)), figures(table), 1e-6)
    steep = table.assign(y=table.y + 1e8 * table.a)
    steep.loc[0, "y"] = 1e30
    table.loc[0, "y"] = 1e3
    assert_allclose(figures(steep)[[0, 2]], figures(table)[[0, 2]], 1e-4)


def test_rows_of_tiny_weight_still_fix_their_own_level(table):
    table = table[:149].assign(w=np.where(table.g[:149] == "q", 1e-12, 1))
    model = regcli.fit(table, "y", features="g", method="quantile", quantile=0.31, weights="w")
    expected = table.groupby("g").y.transform(lambda y: np.quantile(y, 0.31, method="inverted_cdf"))
    assert_allclose(model.predict(table).prediction, expected)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"degree": 2},
        {"method": "ridge", "lambda_": 1},
        {"method": "huber"},
        {"method": "gamma"},
        {"method": "knn", "neighbors": 5},
    ],
)
@pytest.mark.parametrize("values", [(0.3, 0.1 + 0.2), (1e9, 1e9 - 1e-6)])
def test_a_column_that_is_constant_but_for_rounding_has_no_effect(table, options, values):
    table["k"] = np.resize(values, len(table))
    model, peer = (regcli.fit(table, "y", features=names, **options) for names in ("a,k", "a"))
    assert_allclose(model.predict(table), peer.predict(table))
    assert regcli.corr(table[["a", "k"]])["constant"] == ["k"]


def test_rounding_within_a_fold_is_not_blown_up(table):
    table["k"] = np.resize([0.3, 0.1 + 0.2], len(table))
    table.loc[0, "k"] = 0.5
    assert regcli.cv(table, "y", features="a,k", method="ols,ridge").table.rmse.max() < 1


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
    found, expected = (regcli.fit(table, formula=f"y ~ {right}").coefficients for right in (typed, meant))
    pd.testing.assert_frame_equal(found, expected)


@pytest.mark.parametrize("right", ["b + (a - 1)", "(0 + a) * g", "(a + b - 1)^2", "g^2"])
def test_a_formula_that_would_be_misread_is_refused(table, right):
    with pytest.raises(regcli.UsageError):
        regcli.fit(table, formula=f"y ~ {right}")


def test_a_target_of_zeros_and_ones_is_a_class(cli, table, small_blocks):
    small_blocks()
    frame = table[["a"]].assign(y=(table.event == "yes") * 1).sort_values("y")
    frame.to_csv("d.csv", index=False)
    assert regcli.fit("d.csv")["method"] == regcli.fit(frame, formula="y ~ a")["method"] == "logistic"
    assert regcli.fit("d.csv", method="ols")["classes"] is None
    assert "--method ols" in cli("fit", "d.csv", "--solver", "qr").err
    assert set(regcli.cv("d.csv").table.method) == {"mean", "logistic", "knn"}
    command = regcli.cv("d.csv", method="knn,logistic", neighbors=9, rule="min", metric="auc")["best"][
        "command"
    ]
    assert cli(*command.split()[1:], "--json").json["classes"] == ["0", "1"]
    assert cli("fit", "--json", stdin=frame.to_csv(index=False) + "0.5,2\n").json["method"] == "ols"


@pytest.mark.parametrize("kind", ["category", "text"])
def test_free_text_is_judged_on_all_the_rows(cli, small_blocks, kind):
    small_blocks()
    names = [f"s{i % 150}" if kind == "category" else f"s{max(i, 200)}" for i in range(600)]
    frame = make_table(600)[["a", "y"]].assign(store=names)
    for rows in (frame, frame[::-1], frame.sort_values("store"), frame.sample(frac=1, random_state=0)):
        found = cli("fit", "-y", "y", "--json", stdin=rows.to_csv(index=False)).json
        assert ("store" in found["features"]) == (kind == "category")
        assert (
            "store" in cli("corr", "-m", "mi", "--json", stdin=rows.to_csv(index=False)).json["columns"]
        ) == (kind == "category")


def test_text_that_passes_the_limit_on_terms_late_is_still_left_out():
    frame = make_table(16_000)[["a", "y"]].assign(note=[f"n{max(i, 6000)}" for i in range(16_000)])
    assert regcli.fit(frame, "y")["features"] == ["a"]


@pytest.mark.parametrize("method", ["ols", "gamma", "quantile"])
@pytest.mark.parametrize("cell", ["p", "q"])
def test_what_the_training_rows_do_not_determine_is_not_predicted(table, method, cell):
    empty = (table.g == cell) & (table.event == "no")
    model = regcli.fit(table[~empty], formula="y ~ g * event + a", method=method)
    predicted = model.predict(table.assign(a=table.a * 20))
    assert predicted.prediction.isna().equals(empty)
    assert "no training row" in predicted.attrs["notices"][0]["message"]


def test_a_dropped_column_matters_only_where_a_row_breaks_its_relation(table):
    def with_total(frame):
        return frame.assign(total=(frame.a + frame.b).round(11), year=2024)

    model, new = regcli.fit(with_total(table), "y", features="a,b,total,year"), with_total(make_table(seed=1))
    new.loc[0, "total"] += 1
    new.loc[1, "year"] = 2025
    predicted = model.predict(new)
    assert list(predicted.prediction.isna()) == [True, True, *[False] * 148]
    assert "'total', 'year'" in predicted.attrs["notices"][0]["message"]
    later = table.assign(t=table.index, late=(table.index > 100) * 1)
    assert regcli.fit(later, "y", features="a,late", order_by="t", test_size=0.4)["test_metrics"]["n"] == 60


def test_losing_most_rows_must_be_asked_for(table):
    gappy = table.assign(b=table.b.mask(table.index >= 70))
    for workflow in (regcli.fit, regcli.cv, regcli.select, regcli.poly_sweep):
        with pytest.raises(regcli.DataError, match=r"--exclude b.*--missing impute.*--missing drop"):
            workflow(gappy, "y", features="a,b")
    assert (
        "--missing drop"
        in regcli.cv(gappy, "y", features="a,b", method="ols", missing="drop")["best"]["command"]
    )
    assert (
        regcli.fit(table.assign(y=gappy.b), "y", features="a")["n"] == 70
    )  # rows without a target are no loss
    model = regcli.fit(table, "y", features="a,b")
    with pytest.raises(regcli.DataError, match=r"80 of 150 rows: gaps in 'b'.*--missing drop"):
        model.score(gappy)
    with pytest.raises(regcli.DataError, match="80 of 150"):
        regcli.fit(table, "y", features="a,b", test=gappy)
    assert model.score(gappy, missing="drop")["n_dropped"] == 80
    assert model.score(table.assign(y=table.y + 0 * gappy.b))["n"] == 70


@pytest.mark.parametrize("method", ["ols", "ridge"])
def test_an_impute_model_predicts_a_new_level_as_cv_scored_it(table, method):
    table = table.assign(fold=table.index >= 100)
    table.loc[140:144, "g"], table.loc[145:, "g"] = "z", None
    options = {
        "features": "a,g",
        "missing": "impute",
        "method": method,
        "lambda_": 3 if method == "ridge" else None,
    }
    halves = [table[~table.fold], table[table.fold]]
    scores = [regcli.fit(train, "y", **options).score(test) for train, test in (halves, halves[::-1])]
    assert "'z' in 'g' (10 rows)" in scores[0].notices[0].message
    pooled = sum(score["metrics"]["sse"] for score in scores) / 150
    assert regcli.cv(table, "y", fold_column="fold", **options)["best"]["mse"] == pytest.approx(pooled)


def test_an_interval_that_would_be_too_narrow_is_empty(table):
    weighted, new = regcli.fit(table, "y", features="a", weights="w"), table[:3].assign(w=[1, 0, np.nan])
    assert list(weighted.predict(new, interval="prediction").lower.isna()) == [False, True, True]
    absent = weighted.predict(new[["a"]], interval="prediction")
    assert absent.lower.isna().all() and "'w'" in absent.attrs["notices"][0]["message"]
    assert weighted.predict(new[["a"]], interval="confidence").notna().all(axis=None)
    filled = regcli.fit(table, "y", features="a", missing="impute")
    assert list(filled.predict(new.assign(a=new.w), interval="prediction").lower.isna()) == [
        False,
        False,
        True,
    ]


def test_a_value_outside_a_functions_domain_is_not_called_a_gap(table):
    model = regcli.fit(table, formula="sqrt(y) ~ log(b)", missing="impute")
    (notice,) = model.predict(table.assign(b=[0, *table.b[1:]])).attrs["notices"]
    assert "log(b) is undefined" in notice["message"] and "gap" not in notice["message"]
    assert "sqrt(y) is undefined" in model.score(table.assign(y=[-1, *table.y[1:]])).notices[0].message


def test_a_row_of_weight_zero_stops_nothing(table):
    options = {"formula": "log(y) ~ log(b) + a", "weights": "w", "missing": "error"}
    expected = column(regcli.fit(table[3:], **options), "std_error")
    table.loc[:2, ["w", "b", "a", "y"]] = [[0, 0, 1, 1], [0, 1, np.nan, 1], [0, 1, 1, -1]]
    model = regcli.fit(table, **options)
    assert_allclose(column(model, "std_error"), expected)
    assert model.score(table, missing="error")["n"] == 147


@pytest.mark.parametrize("suffix", [".csv", ".csv.gz", ".parquet"])
def test_a_file_that_changes_between_passes_is_an_error(table, tmp_path, monkeypatch, suffix):
    path, reduce = tmp_path / f"d{suffix}", ParsedRows.reduce

    def save(frame):
        frame.to_parquet(path) if suffix == ".parquet" else frame.to_csv(path, index=False)

    def reduce_and_rewrite(*arguments):
        result = reduce(*arguments)
        save(table[::-1])
        os.utime(path, (0, 0))
        return result

    save(table)
    monkeypatch.setattr("regcli.data.rows.SPECULATIVE_BYTES", 0)
    monkeypatch.setattr(ParsedRows, "reduce", reduce_and_rewrite)
    with pytest.raises(regcli.DataError, match="changed while"):
        regcli.fit(path, "y", features=FEATURES)


def findings(*arguments, **options):
    return " ".join(regcli.fit(*arguments, diagnose=True, **options)["diagnostics"]["findings"])


def test_hac_is_advised_only_for_what_may_be_a_series(table):
    for target in ("y", "event"):
        assert "hac" not in findings(table.sort_values(target), target, features="b")
    series = table.assign(y=table.w.cumsum(), day=pd.date_range("2024-01-01", periods=150))
    assert "--se hac" in findings(series, "y", features="b")
    assert "--se" not in findings(series, "y", features="b", method="ridge")


def test_advice_makes_the_fit_better(table):
    advice = findings(SAMPLES / "houses.csv")
    assert "--log-target" in advice and "--categorical" not in advice
    added = table.assign(y=50 + 8 * table.a + np.exp(-table.a) * np.random.default_rng(1).normal(size=150))
    assert "--se hc3" in (advice := findings(added, "y", features="a")) and "--log-target" not in advice


def test_a_log_target_is_said_to_predict_medians(cli):
    assert "medians" in cli("fit", SAMPLES / "houses.csv", "--log-target").out
    assert "imputed" not in codes(regcli.fit(SAMPLES / "flowers.csv", missing="impute"))
