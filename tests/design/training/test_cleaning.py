"""Which rows are dropped, and when that must be asked for."""

import numpy as np
import pytest
from conftest import column
from numpy.testing import assert_allclose

import regcli


@pytest.fixture
def gappy(table):
    """Only the first 70 of these 150 rows have a value of b."""
    return table.assign(b=table.b.mask(table.index >= 70))


@pytest.mark.parametrize("workflow", [regcli.fit, regcli.cv, regcli.select, regcli.poly_sweep])
def test_losing_most_rows_must_be_asked_for(gappy, workflow):
    with pytest.raises(regcli.DataError, match=r"--exclude b.*--missing impute.*--missing drop"):
        workflow(gappy, "y", features="a,b")


def test_the_winning_command_asks_for_the_loss_too(gappy):
    best = regcli.cv(gappy, "y", features="a,b", method="ols", missing="drop")["best"]
    assert "--missing drop" in best["command"]


def test_losing_most_test_rows_must_be_asked_for(table, gappy):
    model = regcli.fit(table, "y", features="a,b")
    with pytest.raises(regcli.DataError, match=r"80 of 150 rows: gaps in 'b'.*--missing drop"):
        model.score(gappy)
    with pytest.raises(regcli.DataError, match="80 of 150"):
        regcli.fit(table, "y", features="a,b", test=gappy)
    assert model.score(gappy, missing="drop")["n_dropped"] == 80


def test_rows_without_a_target_are_no_loss(table):
    mostly_unknown = table.assign(y=table.y.mask(table.index >= 70))
    assert regcli.fit(mostly_unknown, "y", features="a")["n"] == 70
    assert regcli.fit(table, "y", features="a,b").score(mostly_unknown)["n"] == 70


def test_a_row_of_weight_zero_stops_nothing(table):
    options = {"formula": "log(y) ~ log(b) + a", "weights": "w", "missing": "error"}
    expected = column(regcli.fit(table[3:], **options), "std_error")
    table.loc[:2, ["w", "b", "a", "y"]] = [[0, 0, 1, 1], [0, 1, np.nan, 1], [0, 1, 1, -1]]
    model = regcli.fit(table, **options)
    assert_allclose(column(model, "std_error"), expected)
    assert model.score(table, missing="error")["n"] == 147
