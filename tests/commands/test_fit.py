"""Groups, scores and Python's values."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from conftest import FEATURES, codes, column, make_table
from numpy.testing import assert_allclose

import regcli


def test_groups_are_fitted_apart_and_a_small_one_is_reported(table, tmp_path):
    table.loc[:1, "g"] = "tiny"
    regcli.fit(table, "y", features="a,b", by="g").save(tmp_path / "m.json")
    model = regcli.load(tmp_path / "m.json")
    assert codes(model) == ["group-skipped"]
    predicted = model.predict(table, interval="prediction")
    assert predicted[:2].isna().all(axis=None)
    for name, rows in table[2:].groupby("g"):
        peer = smf.ols("y ~ a + b", rows).fit()
        assert_allclose(model.coefficients[model.coefficients.group == name].std_error, peer.bse)
        assert_allclose(
            predicted.loc[rows.index, ["lower", "upper"]], peer.get_prediction().conf_int(obs=True)
        )


def test_score(table):
    model, new = regcli.fit(table, "y", features=FEATURES), make_table(40, seed=1)
    new.loc[0, "y"] = np.nan
    result, errors = model.score(new), model.predict(new).prediction - new.y
    assert (result["n"], "not-predicted" in codes(result)) == (39, True)
    assert result["metrics"]["mae"] == pytest.approx(errors.abs().mean())
    assert result["metrics"]["correlation"] == pytest.approx((errors + new.y).corr(new.y))


def test_python_values_keep_their_kinds(table):
    frame = pd.DataFrame({0: pd.to_timedelta(table.a, "D"), 1: table.event == "yes", 2: table.site % 2 * 5})
    model = pickle.loads(pickle.dumps(regcli.fit(frame, np.int64(1), features=[0])))
    assert_allclose(
        column(model, "estimate"), column(regcli.fit(table, "event", features="a"), "estimate"), 1e-6
    )
    assert (model.predict(frame).prediction == frame[1]).mean() == pytest.approx(model.metrics["accuracy"])
    assert set(regcli.fit(frame, 2, features=[0], method="logistic").predict(frame).prediction) <= {0, 5}
    assert model.predict(frame[:0]).shape == (0, 3)
    with pytest.raises(regcli.DataError, match="no rows"):
        regcli.fit(frame[:0][[0, 2]])
