"""Curves along dates and years, against scipy's fit to the time elapsed."""

import numpy as np
import pandas as pd
import pytest
from conftest import assert_exports_agree, codes, column
from numpy.testing import assert_allclose
from scipy import optimize

import regcli


def decay(elapsed, a, k, c):
    return a * np.exp(-k * elapsed) + c


ELAPSED = np.arange(30)
SIGNAL = decay(ELAPSED, 80, 0.3, 10) + np.random.default_rng(0).normal(size=30)
VALUES, COVARIANCE = optimize.curve_fit(decay, ELAPSED, SIGNAL, [80, 0.3, 10])
TIMES = {"2000": 2000 + ELAPSED, "2023-03-01": pd.date_range("2023-03-01", periods=30).astype(str)}


@pytest.mark.parametrize("origin", TIMES)
def test_a_named_curve_keeps_and_names_its_origin(origin, tmp_path):
    table = pd.DataFrame({"time": TIMES[origin], "y": SIGNAL})
    model = regcli.fit(table, curve="decay")
    assert_allclose(column(model, "estimate"), VALUES, 1e-6)
    assert_allclose(column(model, "std_error"), np.sqrt(COVARIANCE.diagonal()), 1e-4)
    assert codes(model) == ["origin"] and origin in model.notices[0].message
    model.save(tmp_path / "model.json")
    saved = regcli.load(tmp_path / "model.json")
    assert_allclose(saved.predict(table[5:]).prediction, decay(ELAPSED[5:], *VALUES), 1e-6)
    assert_exports_agree(saved, table[:5])


@pytest.mark.parametrize("curve", ["y ~ a*exp(-k*time) + c", "y ~ a*k^time + c"])
@pytest.mark.parametrize("origin", TIMES)
def test_a_written_curve_that_overflows_is_refused_with_one_that_fits(origin, curve):
    table = pd.DataFrame({"time": TIMES[origin], "y": SIGNAL})
    with pytest.raises(regcli.DataError, match="'time' lies so far from 0") as refusal:
        regcli.fit(table, curve=curve)
    advised = regcli.fit(table, curve=f"y ~ {str(refusal.value).split(' as ')[-1]}")
    assert_allclose(advised.predict(table).prediction, decay(ELAPSED, *VALUES), 1e-6)


def test_a_written_curve_that_does_not_overflow_is_fitted_as_written():
    model = regcli.fit(pd.DataFrame({"time": 200 + ELAPSED, "y": SIGNAL}), curve="y ~ a*exp(-k*time) + c")
    assert_allclose(column(model, "estimate"), VALUES * [np.exp(200 * VALUES[1]), 1, 1], 1e-4)
