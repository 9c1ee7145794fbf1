"""Which rows are dropped, and when that must be asked for."""

import numpy as np
import pytest
from conftest import column
from numpy.testing import assert_allclose

import regcli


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


def test_a_row_of_weight_zero_stops_nothing(table):
    options = {"formula": "log(y) ~ log(b) + a", "weights": "w", "missing": "error"}
    expected = column(regcli.fit(table[3:], **options), "std_error")
    table.loc[:2, ["w", "b", "a", "y"]] = [[0, 0, 1, 1], [0, 1, np.nan, 1], [0, 1, 1, -1]]
    model = regcli.fit(table, **options)
    assert_allclose(column(model, "std_error"), expected)
    assert model.score(table, missing="error")["n"] == 147
