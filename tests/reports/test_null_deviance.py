"""The null deviance in a fit's report is that of the model with no features."""

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import regcli

TARGETS = {"poisson": "count", "gamma": "size", "probit": "won", "negbin": "count"}


@pytest.fixture
def rows(table):
    return table.assign(won=(table.event == "yes").astype(int), c=30 * table.c)


def statsmodels_family(model):
    links = sm.families.links
    return {
        "poisson": sm.families.Poisson(),
        "gamma": sm.families.Gamma(links.Log()),
        "probit": sm.families.Binomial(links.Probit()),
        "negbin": sm.families.NegativeBinomial(alpha=1 / model.metrics.get("theta", 1)),
    }[model["method"]]


@pytest.mark.parametrize(("method", "target"), TARGETS.items())
@pytest.mark.parametrize("has_offset", [False, True])
def test_the_null_model_keeps_the_intercept_and_any_offset(rows, method, target, has_offset):
    formula = f"{target} ~ a + offset(c)" if has_offset else f"{target} ~ a"
    model = regcli.fit(rows, formula=formula, method=method, weights="w")
    offset = rows.c if has_offset else None
    null_model = sm.GLM(
        rows[target], np.ones(len(rows)), statsmodels_family(model), offset, var_weights=rows.w
    )
    assert model.metrics["null_deviance"] == pytest.approx(null_model.fit(tol=1e-12).deviance)
    assert model.metrics["df_null"] == len(rows) - 1


@pytest.mark.parametrize(("method", "target"), TARGETS.items())
def test_with_no_intercept_the_null_model_is_the_offset(rows, method, target):
    model = regcli.fit(rows, formula=f"{target} ~ a + offset(c) - 1", method=method, weights="w")
    family = statsmodels_family(model)
    expected = family.deviance(rows[target].to_numpy(), family.fitted(rows.c.to_numpy()), rows.w.to_numpy())
    assert model.metrics["null_deviance"] == pytest.approx(expected)
    assert model.metrics["df_null"] == len(rows)


@pytest.mark.parametrize("method", ["softmax", "ordinal"])
def test_the_null_model_of_several_classes_predicts_their_shares(table, method):
    counts = table.grade.value_counts()
    model = regcli.fit(table, "grade", features="a", method=method)
    assert model.metrics["null_deviance"] == pytest.approx(-2 * counts @ np.log(counts / len(table)))


def test_the_null_model_has_no_absorbed_effects(table):
    null_model = smf.glm("count ~ 1", table, family=sm.families.Poisson(), exposure=table.w).fit()
    model = regcli.fit(table, formula="count ~ a | g", method="poisson", exposure="w")
    assert model.metrics["null_deviance"] == pytest.approx(null_model.deviance)
