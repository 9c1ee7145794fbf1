"""corr against pandas and scipy."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import regcli

NUMBERS = ["a", "b", "site", "y"]


@pytest.fixture
def gappy(table):
    frame = table[NUMBERS].assign(b=table.b + 1e9)
    return frame.mask(np.random.default_rng(1).random(frame.shape) < [0.1, 0.2, 0, 0])


@pytest.mark.parametrize("method", ["pearson", "spearman", "kendall", "covariance", "distance"])
def test_each_pair_uses_its_complete_rows(gappy, method, small_blocks, tmp_path):
    small_blocks()
    gappy.to_csv(tmp_path / "d.csv", index=False)
    centred = gappy - gappy.median()
    if method == "covariance":
        expected = centred.cov()
    elif method == "distance":
        expected = 1 - centred.corr()
    else:
        expected = centred.corr(method)
    assert_allclose(regcli.corr(tmp_path / "d.csv", method=method)["matrix"], expected, atol=1e-11)


@pytest.mark.parametrize(("method", "test"), [("pearson", stats.pearsonr), ("spearman", stats.spearmanr)])
def test_ranking_and_p_values(gappy, method, test):
    first = regcli.corr(gappy, "y", method=method)["ranking"][0]
    pair = gappy[["a", "y"]].dropna()
    assert (first["column"], first["n"]) == ("a", len(pair))
    assert first["p_value"] == pytest.approx(test(pair.a, pair.y).pvalue, rel=1e-8, abs=0)


def test_constant_and_redundant_columns_are_named(table):
    result = regcli.corr(table[NUMBERS].assign(flat=0.1, twin=2 * table.a))
    assert (result["constant"], result["redundant"]) == (["flat"], [["a", "twin"]])
    assert result["matrix"][4] == [None] * 6


def test_mutual_information():
    random = np.random.default_rng(0)
    x, idle = random.normal(size=(2, 20_000))
    y = 0.6 * x + 0.8 * random.normal(size=len(x))
    frame = pd.DataFrame(
        {"y": y, "idle": idle.round(), "sign": np.where(x > 0, "up", "down"), "bent": x**2, "x": x}
    )
    information = {
        entry["column"]: entry["value"] for entry in regcli.corr(frame, "x", method="mi")["ranking"]
    }
    assert information["y"] == pytest.approx(-np.log(1 - 0.36) / 2, abs=0.015)
    assert information["sign"] == pytest.approx(np.log(2), abs=0.04)
    assert information["idle"] < 0.002 and information["bent"] > 1.5
    assert regcli.corr(frame[::-1], method="mi")["matrix"] == regcli.corr(frame, method="mi")["matrix"]


def test_kendall_on_many_short_columns_with_ties():
    x = np.random.default_rng(0).normal(size=(60, 8)).cumsum(axis=1)
    x[:, :3] = x[:, :3].round()
    x[:, 7] = x[:, 6] ** 3
    result = regcli.corr(pd.DataFrame(x).add_prefix("x"), method="kendall")
    expected = np.array([[stats.kendalltau(a, b) for a in x.T] for b in x.T])
    assert_allclose(result["matrix"], expected[..., 0], rtol=1e-12)
    assert_allclose(result["p_values"], expected[..., 1], rtol=1e-9)
