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
    model = regcli.fit(table, "y", features=FEATURES)
    new = make_table(40, seed=1)
    new.loc[0, "y"] = np.nan
    result = model.score(new)
    errors = model.predict(new).prediction - new.y
    assert result["n"] == 39
    assert "not-predicted" in codes(result)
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


@pytest.mark.parametrize("weights", [None, "w"])
def test_many_groups_each_get_the_fit_of_their_own_rows(weights):
    table = make_table(1500).assign(shop=np.arange(1500) % 60)
    table.loc[table.shop == 1, "g"] = "q"
    table.loc[table.shop == 2, "a"] = 4.0
    table.loc[table.shop == 3, "b"] *= 1e-9
    table = table[(table.shop != 4) | (table.index < 60)]
    model = regcli.fit(table, formula="log(y) ~ a + b + g + offset(c)", by="shop", weights=weights, level=0.9)
    groups = {int(group["group"]): group for group in model["groups"]}
    assert list(groups) == [shop for shop in range(60) if shop != 4]
    assert groups[2]["coefficients"][1]["estimate"] is None
    for shop in (0, 1, 3, 17, 59):
        rows = table[table.shop == shop]
        peer = smf.wls("I(np.log(y) - c) ~ a + b + g", rows, weights=rows.w if weights else 1.0).fit(
            method="qr"
        )
        estimated = (
            pd.DataFrame(groups[shop]["coefficients"]).set_index("term").loc[["(intercept)", "a", "b"]]
        )
        expected = pd.concat([peer.params, peer.bse, peer.tvalues, peer.pvalues, peer.conf_int(0.1)], axis=1)
        np.testing.assert_allclose(estimated, expected.loc[["Intercept", "a", "b"]], rtol=1e-7)
        alone = regcli.fit(rows, formula="log(y) ~ a + b + g + offset(c)", weights=weights)
        pd.testing.assert_series_equal(
            pd.Series(groups[shop]["metrics"]), pd.Series(alone.metrics), rtol=1e-9
        )
        assert groups[shop]["n"] == len(rows)
        new = table.head(30).assign(shop=shop, g="q")
        ours, theirs = (fit.predict(new, interval="prediction") for fit in (model, alone))
        pd.testing.assert_frame_equal(ours, theirs, rtol=1e-7)
        counts = [
            [n["message"].split()[0] for n in frame.attrs["notices"] if n["code"] == "extrapolation"]
            for frame in (ours, theirs)
        ]
        assert counts[0] == counts[1]


def test_a_list_of_fits_that_all_diverge_fails(table):
    with pytest.raises(regcli.DataError, match="Every fit failed"):
        regcli.fit(table, "y", features="a", solver="gd", learning_rate=[50, 100])
