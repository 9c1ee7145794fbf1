"""A row has as much say as its weight or frequency gives it."""

import numpy as np
import pandas as pd
import pytest
from conftest import column

import regcli


@pytest.mark.parametrize("option", ["weights", "frequency"])
@pytest.mark.parametrize("place", [0, 140])
def test_a_row_that_counts_for_nothing_chooses_nothing(table, tmp_path, small_blocks, option, place):
    small_blocks()
    rows = table[["a", "b"]].assign(n=1 + table.site, y=(table.event == "yes").astype(int))
    idle = pd.DataFrame({"a": "broken", "b": np.inf, "n": 0, "y": [7]})
    pd.concat([rows[:place], idle, rows[place:]]).to_csv(tmp_path / "t.csv", index=False)
    model = regcli.fit(tmp_path / "t.csv", **{option: "n"})
    assert model["method"] == "logistic"
    np.testing.assert_allclose(
        column(model, "estimate"), column(regcli.fit(rows, **{option: "n"}), "estimate")
    )


def test_weightless_rows_do_not_make_labels_free_text(table):
    rows = table[["g", "w", "y"]].copy()
    rows.loc[50:, "w"] = 0
    rows.loc[50:, "g"] = [f"note {number}" for number in range(100)]
    assert regcli.fit(rows, weights="w", where="y > 0")["features"] == ["g"]


@pytest.fixture
def tallied(table):
    return table[:60].assign(n=np.where(table.a[:60] > 0.3, 9, 1), fold=np.arange(60) % 3)


@pytest.mark.parametrize("terms", ["ns(a, 4)", "bs(a, 6)", "s(a)", "s(a, b)"])
def test_knots_lie_where_repeated_rows_put_them(tallied, terms):
    counted = regcli.fit(tallied, formula=f"y ~ {terms}", frequency="n")
    repeated = regcli.fit(tallied.loc[tallied.index.repeat(tallied.n)], formula=f"y ~ {terms}")
    np.testing.assert_allclose(
        counted.predict(tallied).prediction, repeated.predict(tallied).prediction, 1e-6
    )


def test_the_knots_of_each_fold_lie_where_repeated_rows_put_them(tallied):
    options = {"formula": "y ~ ns(a, 4)", "method": "ols", "fold_column": "fold"}
    counted = regcli.cv(tallied, frequency="n", **options)
    repeated = regcli.cv(tallied.loc[tallied.index.repeat(tallied.n)], **options)
    np.testing.assert_allclose(counted.table.rmse, repeated.table.rmse)
