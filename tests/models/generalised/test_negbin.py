"""The negative binomial against scipy's likelihood, and where θ is at its extremes."""

import numpy as np
import pandas as pd
import pytest
from conftest import codes, column
from numpy.testing import assert_allclose
from scipy import stats

import regcli


def counts(size, theta, level, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=size)
    return pd.DataFrame({"x": x, "y": random.poisson(random.gamma(theta, level * np.exp(0.5 * x) / theta))})


@pytest.mark.parametrize(("theta", "level"), [(0.05, 3), (2, 0.2), (2, 1e7), (300, 400)])
def test_the_likelihood_is_at_its_peak(theta, level, monkeypatch):
    monkeypatch.setattr("regcli.models.generalised.optimiser._WARM_START_ROWS", 0)
    frame = counts(3000, theta, level)
    model = regcli.fit(frame, method="negbin")

    def likelihood(intercept, slope, log_theta):
        mean, theta = np.exp(intercept + slope * frame.x), np.exp(log_theta)
        return stats.nbinom.logpmf(frame.y, theta, theta / (theta + mean)).sum()

    found = np.r_[column(model, "estimate"), np.log(model.metrics["theta"])]
    peak = likelihood(*found)
    assert model.metrics["log_likelihood"] == pytest.approx(peak)
    for step in np.diag([*column(model, "std_error"), 0.05]) / 5:
        assert peak - likelihood(*found + step) == pytest.approx(peak - likelihood(*found - step), rel=0.02)


def test_one_large_count_does_not_hide_the_others_variance():
    frame = counts(40, 1, 20).assign(x=0.0)
    frame.loc[0] = 1, 500_000
    model, without = (
        regcli.fit(frame, method="negbin"),
        regcli.fit(frame[1:], formula="y ~ 1", method="negbin"),
    )
    assert model.metrics["theta"] == pytest.approx(without.metrics["theta"], rel=0.1)


@pytest.mark.parametrize("seed", range(12))
def test_counts_with_no_excess_variance_get_poissons_fit(seed):
    frame = counts(200, 1e9, 4, seed)
    model, peer = (regcli.fit(frame, method=name, se="classical") for name in ("negbin", "poisson"))
    if model.metrics["theta"] is None:
        assert codes(model) == ["not-overdispersed"]
        assert_allclose(model.coefficients.iloc[:, 1:], peer.coefficients.iloc[:, 1:], 1e-6)
        assert model.metrics["aic"] == pytest.approx(peer.metrics["aic"] + 2)
    else:
        assert (
            model.metrics["theta"] > 10 and model.metrics["log_likelihood"] > peer.metrics["log_likelihood"]
        )


def test_intervals_cover():
    fits = [regcli.fit(counts(300, 1.5, 5, seed), method="negbin")["coefficients"][1] for seed in range(120)]
    assert np.mean([fit["conf_low"] < 0.5 < fit["conf_high"] for fit in fits]) > 0.89
