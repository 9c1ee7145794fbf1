"""Constant and dependent columns, and the rows that they leave unpredicted."""

import numpy as np
import pytest
from conftest import make_table
from numpy.testing import assert_allclose

import regcli

ROUNDED_CONSTANTS = [(0.3, 0.1 + 0.2), (1e9, 1e9 - 1e-6)]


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
@pytest.mark.parametrize("values", ROUNDED_CONSTANTS)
def test_a_column_that_is_constant_but_for_rounding_has_no_effect(table, options, values):
    table["k"] = np.resize(values, len(table))
    with_constant = regcli.fit(table, "y", features="a,k", **options)
    without_constant = regcli.fit(table, "y", features="a", **options)
    assert_allclose(with_constant.predict(table), without_constant.predict(table))


@pytest.mark.parametrize("values", ROUNDED_CONSTANTS)
def test_corr_calls_such_a_column_constant(table, values):
    table["k"] = np.resize(values, len(table))
    assert regcli.corr(table[["a", "k"]])["constant"] == ["k"]


def test_rounding_within_a_fold_is_not_blown_up(table):
    table["k"] = np.resize([0.3, 0.1 + 0.2], len(table))
    table.loc[0, "k"] = 0.5
    assert regcli.cv(table, "y", features="a,k", method="ols,ridge").table.rmse.max() < 1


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

    model = regcli.fit(with_total(table), "y", features="a,b,total,year")
    new = with_total(make_table(seed=1))
    new.loc[0, "total"] += 1
    new.loc[1, "year"] = 2025
    predicted = model.predict(new)
    assert list(predicted.prediction.isna()) == [True, True, *[False] * 148]
    assert "'total', 'year'" in predicted.attrs["notices"][0]["message"]


def test_held_out_rows_are_scored_even_if_they_break_a_relation(table):
    later = table.assign(t=table.index, late=np.where(table.index > 100, 1, 0))
    assert regcli.fit(later, "y", features="a,late", order_by="t", test_size=0.4)["test_metrics"]["n"] == 60
