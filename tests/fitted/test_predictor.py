"""Rows with gaps, new levels and undefined values."""

import numpy as np
import pytest

import regcli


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
