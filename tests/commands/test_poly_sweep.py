"""The sweep over degrees."""

import numpy as np
import pandas as pd
from conftest import SAMPLES, pooled_mse
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import (
    PredefinedSplit,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import regcli


def test_the_textbook_sweep():
    result = regcli.poly_sweep(SAMPLES / "cubic.csv", degrees=[1, 3, 5, 9], test=SAMPLES / "cubic_test.csv")
    assert list(result.table.verdict) == ["underfit", "best", "overfit", "undetermined"]
    assert_allclose(result.table.train_mse[:3], [2019.64, 534.19, 209.57], atol=0.01)
    assert_allclose(result.table.test_mse[:3], [578.99, 247.21, 1232.63], atol=0.01)
    assert result.model.params["degree"] == 3


def test_a_sweep_of_several_features(folded):
    sweep = regcli.poly_sweep(folded, "y", features="a,b", max_degree=4, fold_column="fold").table
    peers = [make_pipeline(StandardScaler(), PolynomialFeatures(d), LinearRegression()) for d in range(1, 5)]
    assert_allclose(
        sweep.test_mse,
        [pooled_mse(p, folded[["a", "b"]], folded.y, PredefinedSplit(folded.fold)) for p in peers],
    )


def test_three_distinct_values_do_not_determine_a_cubic(folded):
    few = regcli.poly_sweep(folded.assign(a=folded.a.round().clip(-1, 1)), "y", features="a", max_degree=3)
    assert few.table.verdict[2] == "undetermined"


def noise(rows, columns, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, columns))).add_prefix("x")


def test_a_degree_as_good_as_the_best_is_close():
    frame = noise(200, 2)
    sweep = regcli.poly_sweep(frame.assign(x1=frame.x1 + frame.x0**2), max_degree=3).table
    assert sweep.verdict[0] == "underfit" and set(sweep.verdict[1:]) == {"best", "close"}
