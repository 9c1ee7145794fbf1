"""A link that is not symmetric, against R. reference/cloglog.R has the calls."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from conftest import ENGINES, ROOT
from numpy.testing import assert_allclose
from scipy import stats

import regcli

CASES = json.loads((ROOT / "tests/reference/cloglog.json").read_text())
TABLE = pd.read_csv(ROOT / "tests/reference/table.csv")
PREDICTED_ROWS = TABLE[:20]

each_target = pytest.mark.parametrize("case", CASES, ids=lambda case: case["formula"].split(" ~")[0])


def fit(case, formula="formula"):
    """R's errors are the classical ones, which for trials are not regcli's default."""
    return regcli.fit(TABLE, formula=case[formula], method="cloglog", se="classical", **case["options"])


def event_probabilities(predicted):
    """The last column is the event's probability for classes, and the prediction for proportions."""
    return predicted.iloc[:, -1].to_numpy(dtype=float)


@each_target
def test_coefficients(case):
    coefficients = fit(case).coefficients
    for name, expected in case["coefficients"].items():
        assert_allclose(coefficients[name], expected, 1e-6, err_msg=name)


@each_target
def test_predictions(case):
    assert_allclose(event_probabilities(fit(case).predict(PREDICTED_ROWS)), case["predictions"], 1e-7)


@each_target
@pytest.mark.parametrize("engine", ENGINES)
def test_the_sql_export(case, engine):
    predicted = ENGINES[engine](fit(case).export("sql"), PREDICTED_ROWS)
    assert_allclose(event_probabilities(predicted), case["predictions"], 1e-7)


@each_target
def test_the_python_export(case):
    model = fit(case)
    module = {}
    exec(model.export("python"), module)
    rows = PREDICTED_ROWS.to_dict("records")
    if model["classes"]:
        predicted = [module["probabilities"](row)["yes"] for row in rows]
    else:
        predicted = [module["predict"](row) for row in rows]
    assert_allclose(predicted, case["predictions"], 1e-7)


@each_target
def test_the_equation(case):
    left, right = fit(case).export("equation").strip().split(" = ")
    assert left.startswith("cloglog(")
    code = re.sub(r"g\[(.)\]", r"(g == '\1')", right).replace(":", "*")
    eta = eval(code, dict(PREDICTED_ROWS.items()))
    assert_allclose(stats.gumbel_l.cdf(eta), case["predictions"], 1e-5)


@each_target
def test_average_effects(case):
    expected = case["effects"]
    effects = fit(case).explain(TABLE)["effects"]
    by_name = {(effect["column"], effect["level"]): effect for effect in effects}
    in_order = [by_name[name] for name in zip(expected["column"], expected["level"], strict=True)]
    for name in ("estimate", "std_error"):
        assert_allclose([effect[name] for effect in in_order], expected[name], 2e-5, err_msg=name)


@each_target
def test_the_tests_of_terms(case):
    table = fit(case).anova().table
    for name, expected in case["terms"].items():
        assert_allclose(table[name], expected, 1e-4 if name == "p_value" else 2e-6, err_msg=name)


@each_target
def test_nested_models(case):
    comparison = fit(case, "smaller").anova(fit(case)).table.iloc[-1]
    for name, expected in case["nested"].items():
        assert comparison[name] == pytest.approx(expected, rel=1e-5, abs=0), name


@pytest.mark.parametrize("engine", ENGINES)
def test_both_tails_keep_their_digits(engine):
    model = regcli.fit(TABLE, formula="event ~ a", method="cloglog")
    intercept, slope = model.coefficients.estimate
    eta = np.array([-600, -40, -11.6, -11.4, 0, 3, 6, 40, 2000])
    rows = pd.DataFrame({"a": (eta - intercept) / slope})
    with np.errstate(over="ignore"):
        expected = np.column_stack([stats.gumbel_l.sf(eta), stats.gumbel_l.cdf(eta)])
    assert_allclose(model.predict(rows)[["p_no", "p_yes"]], expected, 1e-9)
    assert_allclose(ENGINES[engine](model.export("sql"), rows)[["p_no", "p_yes"]], expected, 1e-9)
