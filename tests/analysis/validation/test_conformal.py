"""Conformal intervals cover."""

import pytest
from conftest import SAMPLES, TARGET_OF, make_table

import regcli
from regcli.core.options.registry import METHODS

CONFORMAL = [m for m in METHODS.values() if "class" not in m.target and m.name not in ("ols", "curve")]


@pytest.mark.parametrize("method", CONFORMAL, ids=lambda method: method.name)
def test_conformal_intervals_cover(method):
    target = TARGET_OF[method.target]
    fresh = make_table(3000, seed=1)
    model = regcli.fit(make_table(700), target, features="a,b,g", method=method.name)
    bounds = model.predict(fresh, interval="prediction", level=0.9)
    assert 0.87 < fresh[target].between(bounds.lower, bounds.upper).mean() < 0.935


def test_too_few_rows_for_an_interval_is_said():
    model = regcli.fit(SAMPLES / "flowers.csv", method="ridge", lambda_=1)
    with pytest.raises(regcli.UsageError, match="needs 19 held-out rows"):
        model.predict(SAMPLES / "flowers.csv", interval="prediction")
