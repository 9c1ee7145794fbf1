"""Summaries merge, and counting levels equals multiplying their columns."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from conftest import make_table
from numpy.testing import assert_allclose

import regcli
from regcli.numerics.summary import Summary, variance_of


@pytest.mark.parametrize("factored", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_summaries_merge_to_the_whole(seed, factored):
    random = np.random.default_rng(seed)
    x = random.normal(size=(3, 60)) + np.array([[1e9], [0], [-5]])
    weights = random.uniform(1, 2, 60)
    parts = np.split(np.arange(60), np.sort(random.choice(np.arange(1, 60), 4, replace=False)))
    first, *rest = (Summary.of((0, 1, 2), x[:, part], weights[part], factored=factored) for part in parts)
    expected = np.cov(x - x[:, :1], aweights=weights, ddof=0) * weights.sum()
    assert_allclose(sum(rest, first).cross, expected, atol=1e-11)


def test_counted_categories_equal_dense_ones():
    frame = make_table(30_000).assign(one="only")
    model = regcli.fit(frame, "y", features="a,g,site,one", categorical="site", weights="w")
    x = sm.add_constant(pd.get_dummies(frame[["a", "g", "site"]], columns=["g", "site"], drop_first=True))
    peer = sm.WLS(frame.y, x.astype(float), frame.w).fit()
    assert model["solver"] == "normal"
    assert_allclose(model.coefficients[["estimate", "std_error"]], np.column_stack([peer.params, peer.bse]))


def test_a_weight_counts_as_repeats_in_a_variance():
    values = np.array([1.0, 2.0, 7.0])
    repeats = np.array([3, 1, 2])
    assert variance_of(values, repeats) == pytest.approx(values.repeat(repeats).var())


def test_a_factor_merges_with_cross_products():
    x = np.random.default_rng(0).normal(size=(2, 20))
    merged = Summary.of((0, 1), x[:, :8].copy(), factored=True) + Summary.of((0, 1), x[:, 8:].copy())
    assert_allclose(merged.cross, 19 * np.cov(x))
