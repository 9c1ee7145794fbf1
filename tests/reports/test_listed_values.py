"""A list of values for one option gives a fit for each, and a report that compares them."""

import numpy as np
import pytest
from conftest import SAMPLES, codes
from sklearn.linear_model import Ridge

import regcli


def test_a_list_gives_each_values_own_fit(table):
    train = table[:100]
    test = table[100:]
    strengths = [50, 1]
    comparison = regcli.fit(
        train, "y", features="a,b", method="ridge", lambda_=strengths, no_standardize=True, test=test
    )
    for run, strength in zip(comparison["runs"], strengths, strict=True):
        ridge = Ridge(strength).fit(train[["a", "b"]], train.y)
        assert run["params"]["lambda"] == strength
        assert run["metrics"]["r2"] == pytest.approx(ridge.score(train[["a", "b"]], train.y))
        assert run["test_metrics"]["r2"] == pytest.approx(ridge.score(test[["a", "b"]], test.y))


def test_a_list_gives_no_model_to_predict_with(table):
    comparison = regcli.fit(table, "y", features="a,b", method="ridge", lambda_=[50, 1])
    with pytest.raises(regcli.UsageError, match="no one model"):
        comparison.predict(table)


def test_the_textbooks_degrees_are_overlaid_though_one_cannot_be_fitted():
    comparison = regcli.fit(SAMPLES / "cubic.csv", degree="1,3,9,5", test=SAMPLES / "cubic_test.csv")
    np.testing.assert_allclose(comparison.table.test_mse, [578.99, 247.21, np.nan, 1232.63], atol=0.01)
    labels = [series.label for series in comparison.report.plots()[0].series if series.kind == "line"]
    assert labels == ["degree = 1", "degree = 3", "degree = 5"]
    assert codes(comparison) == ["not-fitted"]


def test_a_diverging_rate_keeps_its_curve():
    comparison = regcli.fit(SAMPLES / "flowers.csv", solver="gd", learning_rate=[1, 3])
    steady, wild = (run["convergence"] for run in comparison["runs"])
    assert steady["converged"]
    assert not wild["converged"]
    assert codes(comparison) == ["diverged"]
    # On standardised terms, each step multiplies the distance from the optimum by 1 − 3.
    gaps = np.array(wild["loss"]) - steady["optimum"]
    np.testing.assert_allclose(gaps[1:] / gaps[:-1], 4)
