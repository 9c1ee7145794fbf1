"""Every option with every method, from the registry: it works, or is refused with the reason."""

import numpy as np
import pytest
from conftest import TARGET_OF, make_table

import regcli
from regcli.core.registry import METHODS
from regcli.core.spec import flag_of
from regcli.render import formats

EVERYWHERE = {"by": "half", "test_size": 0.2, "missing": "impute", "categorical": "third"}
SPECIFIC = {
    "degree": 2,
    "log_target": True,
    "weights": "w",
    "no_intercept": True,
    "no_standardize": True,
    "penalize_intercept": True,
    "lambda_": 0.1,
    "l1_ratio": 0.3,
    "penalty": "lasso",
    "quantile": 0.8,
    "tau": 1,
    "neighbors": 4,
    "distance": "manhattan",
    "aggregate": "lwlr",
    "kernel": "poly",
    "gamma": 0.3,
    "coef0": 2,
    "se": "hc3",
    "cluster": "site",
    "diagnose": True,
    "level": 0.8,
}
TABLE = make_table(90).assign(half=np.arange(90) % 2, third=np.arange(90) % 3)


def test_every_methods_option_has_a_value_here():
    assert {name for method in METHODS.values() for name in method.options.split()} == set(SPECIFIC)


@pytest.mark.parametrize("method", METHODS.values(), ids=lambda method: method.name)
@pytest.mark.parametrize(("option", "value"), (EVERYWHERE | SPECIFIC).items())
def test_fit(method, option, value, tmp_path):
    options = {"features": "a,b,third", "method": method.name, option: value}
    try:
        model = regcli.fit(TABLE, TARGET_OF[method.target], **options)
    except regcli.UsageError as error:
        assert option in SPECIFIC and flag_of(option) in str(error)
        assert ("only" in str(error)) == (option in method.options.split())
        return
    assert option in EVERYWHERE or option in method.options.split()
    model.save(tmp_path / "m.json")
    predicted, again = model.predict(TABLE), regcli.load(tmp_path / "m.json")
    assert predicted.notna().all(axis=None) and predicted.equals(again.predict(TABLE))
    assert formats.as_markdown(again.report) == formats.as_markdown(model.report)
    assert all(np.isfinite(series.y).all() for plot in model.report.plots() for series in plot.series)


@pytest.mark.parametrize("method", METHODS.values(), ids=lambda method: method.name)
def test_a_formula_in_every_command_that_fits(method):
    options = {"formula": f"{TARGET_OF[method.target]} ~ a + log(b)", "method": method.name, "k": 3}
    assert regcli.cv(TABLE, **options).model["features"] == ["a", "log(b)"]
    assert regcli.select(TABLE, **options, top=1)["selected"] in (["a"], ["b"])


def test_in_cv_an_option_goes_to_the_candidates_that_take_it():
    found = regcli.cv(TABLE, "y", features="a", method="ols,ridge", lambda_="1,10").table
    assert sorted(found.method) == ["ols", "ridge", "ridge"]
    with pytest.raises(regcli.UsageError, match="knn"):
        regcli.cv(TABLE, "y", method="ols,ridge", neighbors=3)
    with pytest.raises(regcli.UsageError, match="lambda_"):
        regcli.fit(TABLE, "y", lamda=1)
