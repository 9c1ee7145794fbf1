"""Tests and intervals are withheld where they would be wrong, and else they cover."""

import numpy as np
import pandas as pd
import pytest
from conftest import FEATURES, TARGET_OF, codes, make_table

import regcli
from regcli.core.options.registry import METHODS

WITH_ERRORS = [method for method in METHODS.values() if "se" in method.options and method.name != "curve"]


def lacking_errors(model):
    return list(model.coefficients.term[model.coefficients.std_error.isna()].unique())


@pytest.mark.parametrize("method", WITH_ERRORS, ids=lambda method: method.name)
def test_filled_numbers_get_no_tests(table, method):
    options = {"features": FEATURES, "method": method.name, "missing": "impute"}
    table.loc[:24, "g"] = None
    assert not lacking_errors(regcli.fit(table, TARGET_OF[method.target], **options))
    table.loc[:6, "a"] = np.nan
    model = regcli.fit(table, TARGET_OF[method.target], **options)
    assert model.coefficients[["std_error", "p_value", "conf_low"]].isna().all(axis=None)
    assert (model["standard_errors"], model.metrics["f_p_value"]) == (None, None)
    assert "a (7)" in model.notices[codes(model).index("imputed")].message


def test_intervals_cover_after_filling():
    def rows(count, seed):
        frame = make_table(count, seed)
        return frame.assign(a=frame.a.mask(frame.index % 2 == 0))

    model = regcli.fit(rows(600, 0), "y", features="a", missing="impute")
    new = rows(4000, 1)
    bounds = model.predict(new, interval="prediction", level=0.9)
    assert 0.87 < new.y.between(bounds.lower, bounds.upper).mean() < 0.93
    with pytest.raises(regcli.UsageError, match="standard errors"):
        model.predict(new, interval="confidence")


def test_a_selected_model_has_no_tests_and_its_intervals_allow_for_the_search():
    covered = []
    for seed in range(8):
        frame = pd.DataFrame(np.random.default_rng(seed).normal(size=(1060, 31))).add_prefix("x")
        model = regcli.select(frame[:60], top=12, criterion="aic").model
        assert model.metrics["f_p_value"] is None and model.coefficients.p_value.isna().all()
        bounds = model.predict(frame[60:], interval="prediction", level=0.9)
        covered.append(frame.x30[60:].between(bounds.lower, bounds.upper).mean())
    assert 0.87 < np.mean(covered) < 0.97  # the same columns in every fold would give 0.8
