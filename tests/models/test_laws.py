"""Laws that every kind of model obeys: in its fit, its predictions, its effects, its tests and exports."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from conftest import TARGET_OF, assert_exports_agree, make_table
from numpy.testing import assert_allclose
from scipy import special

import regcli
from regcli.core.options.registry import METHODS, Trait

ROWS = make_table(180).assign(often=lambda rows: 1 + rows.index % 3, unit=lambda rows: rows.index // 7)
_random = np.random.default_rng(1)
ROWS["trials"] = 2 + ROWS.site
ROWS["wins"] = _random.binomial(ROWS.trials, special.expit(ROWS.a + _random.normal(size=180)))
ROWS["instrument"] = ROWS.b + _random.normal(0, 60, 180)
ROWS["fading"] = 3 + 8 * np.exp(-0.6 * (ROWS.a + 3)) + _random.normal(0, 0.2, 180)
ROWS["rare"] = ROWS.event.where(ROWS.g != "r", "no")
NEW = ROWS[:12]

UNTUNED = {"lambda_": 0.02, "tau": 1.0, "neighbors": 7, "gamma": 0.2}


def plain_options(method):
    """A penalty or a neighbourhood is given, since tuning depends on which rows share a fold."""
    if method.has(Trait.NONLINEAR):
        return {"curve": "fading ~ c0 + k*exp(-r*a)"}
    given = {} if "penalty" in method.options else {k: v for k, v in UNTUNED.items() if k in method.options}
    if "neighbors" in given:
        del given["tau"]
    if "quantile" in method.options:
        given["quantile"] = 0.3713  # no tie can make its fit ambiguous
    return {"formula": f"{TARGET_OF[method.target]} ~ a + g", **given}


MODELS = {name: {"method": name, **plain_options(method)} for name, method in METHODS.items()} | {
    "interactions": {"formula": "y ~ poly(a, 2) * g + sqrt(b)"},
    "log target": {"formula": "log(size) ~ a + log(b)"},
    "splines": {"formula": "y ~ ns(a, 3) + bs(b, 4)"},
    "smooth": {"formula": "y ~ s(a) + g"},
    "smooth classes": {"formula": "event ~ s(a) + g"},
    "smooth counts": {"formula": "count ~ s(a) + g", "method": "poisson"},
    "trials": {"formula": "cbind(wins, trials - wins) ~ a + g"},
    "exposure": {"formula": "count ~ a + g", "exposure": "trials"},
    "firth": {"formula": "rare ~ a + g", "penalty": "firth"},
    "hc3": {"formula": "y ~ a + g", "se": "hc3"},
    "clusters": {"formula": "event ~ a + g", "cluster": "site"},
    "named curve": {"curve": "decay", "target": "fading", "features": "a"},
    "clustered curve": {"curve": "fading ~ c0 + k*exp(-r*a)", "cluster": "site"},
    "panel": {"formula": "y ~ a + b | unit + g"},
    "panel of counts": {"formula": "count ~ a + b | site", "method": "poisson"},
    "instruments": {"formula": "y ~ a | b ~ instrument", "se": "hc1"},
}


def method_of(name):
    return METHODS[MODELS[name].get("method", "ols")]


def each_model(unless=lambda name: False):
    return pytest.mark.parametrize("name", [name for name in MODELS if not unless(name)])


def takes_no_weights(name):
    return "cbind" in MODELS[name].get("formula", "")


def fit(name, rows=ROWS, **options):
    weights = None if takes_no_weights(name) or name == "exposure" else "w"
    return regcli.fit(rows, **{"weights": weights, **MODELS[name], **options})


def answers(model, new=NEW):
    """The figures that are in the target's units, and those that have none."""
    has_errors = bool(model["standard_errors"])
    has_interval = has_errors and len(model["classes"] or ()) <= 2 and "absorbed" not in model.to_dict()
    predicted = model.predict(new, interval="confidence" if has_interval else None)
    effects = pd.DataFrame(model.explain(new)["effects"]).reindex(columns=["column", "estimate", "std_error"])
    in_units = {
        "predictions": predicted.select_dtypes("float").to_numpy(),
        "effects": effects.sort_values("column", kind="stable").iloc[:, 1:].to_numpy(dtype=float),
    }
    unitless = {"n": model["n"]}
    if has_errors and model["method"] != "curve":
        unitless["p-values"] = model.anova().table.p_value.to_numpy(dtype=float)
    return in_units, unitless


@cache
def usual_model(name):
    return fit(name)


@cache
def usual_answers(name):
    return answers(usual_model(name))


def assert_same(found, expected, units=1.0):
    for name, figures in expected[0].items():
        assert_allclose(found[0][name] / units, figures, 1e-4, 1e-6, err_msg=name)
    assert found[1].keys() == expected[1].keys()
    for name, figures in expected[1].items():
        assert_allclose(found[1][name], figures, 1e-3, 1e-9, err_msg=name)


@each_model()
def test_a_frequency_is_so_many_rows(name):
    repeated = fit(name, ROWS.loc[ROWS.index.repeat(ROWS.often)])
    counted = fit(name, frequency="often")
    assert_same(answers(counted, NEW.assign(often=1)), answers(repeated))
    pd.testing.assert_series_equal(
        pd.Series(counted.metrics, dtype=float), pd.Series(repeated.metrics, dtype=float), rtol=1e-4
    )


@each_model()
def test_a_group_is_fitted_as_if_alone(name):
    rows = pd.concat([ROWS.assign(half="first"), ROWS[::-1].assign(half="second", a=-ROWS.a[::-1])])
    grouped = fit(name, rows, by="half")
    alone = fit(name, rows, where="half == 'first'")
    new = NEW.assign(half="first")
    pd.testing.assert_frame_equal(grouped.predict(new), alone.predict(new), rtol=1e-5)
    coefficients = pd.DataFrame(grouped["groups"][0]["coefficients"])
    pd.testing.assert_frame_equal(coefficients, pd.DataFrame(alone["coefficients"]), rtol=1e-4)


@each_model()
def test_the_rows_order_changes_nothing(name):
    assert_same(answers(fit(name, ROWS.sample(frac=1, random_state=0))), usual_answers(name))


@each_model(unless=lambda name: takes_no_weights(name) or name in ("ridge", "kernel-ridge", "exposure"))
@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_the_weights_scale_changes_nothing(name, scale):
    """But for a ridge's given λ, which is measured against the weighted sum of squares."""
    assert_same(answers(fit(name, ROWS.assign(w=ROWS.w * scale))), usual_answers(name))


def has_no_units(name):
    """Classes have none; and a negative binomial's variance and a given lasso's λ depend on them."""
    target = MODELS[name].get("formula", "").split(" ")[0]
    return target in ("event", "kind", "grade", "rare", "cbind(wins,") or name in (
        "negbin",
        "lasso",
        "elastic-net",
    )


@each_model(unless=has_no_units)
@pytest.mark.parametrize("units", [1e-12, 1e12])
def test_the_targets_units_change_only_units(name, units):
    def in_units(rows):
        return rows.assign(**{target: rows[target] * units for target in ("y", "count", "size", "fading")})

    assert_same(answers(fit(name, in_units(ROWS)), in_units(NEW)), usual_answers(name), units)


@each_model(unless=lambda name: name in ("curve", "clustered curve"))
def test_a_features_origin_changes_nothing(name):
    """But in a curve that is written out, whose parameters are tied to it."""
    model = fit(name, ROWS.assign(a=ROWS.a + 2000))
    assert_same(answers(model, NEW.assign(a=NEW.a + 2000)), usual_answers(name))
    if not method_of(name).has(Trait.LOCAL) and "absorbed" not in model.to_dict():
        assert_exports_agree(model, NEW.assign(a=NEW.a + 2000))


@each_model()
def test_like_refits_the_same_model(name, tmp_path):
    fit(name, ROWS[:120]).save(tmp_path / "m.json")
    assert_same(answers(regcli.fit(ROWS, like=tmp_path / "m.json")), usual_answers(name))


@each_model(unless=lambda name: method_of(name).has(Trait.LOCAL))
def test_an_average_slope_is_that_of_the_predictions(name):
    model = usual_model(name)
    weights = NEW.trials if takes_no_weights(name) else None if name == "exposure" else NEW.w
    down, up = (model.predict(NEW.assign(a=NEW.a + step)).select_dtypes("float") for step in (-1e-5, 1e-5))
    expected = np.average((up - down) / 2e-5, 0, weights)
    slopes = [row["estimate"] for row in model.explain(NEW)["effects"] if row["column"] == "a"]
    assert_allclose(slopes, expected[-len(slopes) :], 1e-5, 1e-8)
