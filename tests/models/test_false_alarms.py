"""Under the default errors, noise is seldom called significant, and a real effect is still found.

Each situation makes a table whose true effect is given, fits it, and returns the p-value of that effect.
"""

import os

import numpy as np
import pandas as pd
import pytest

import regcli

RUNS = int(os.environ.get("REGCLI_SIMULATIONS", 60))


def p_value(model, term="x"):
    return model.coefficients.set_index("term").p_value[term]


def p_value_of_term(model, term):
    return model.anova().table.set_index("term").p_value[term]


def chance(log_odds):
    return 1 / (1 + np.exp(-log_odds))


def panel(random, units, periods):
    """Each unit's noise wanders, as a series does."""
    rows = pd.DataFrame({"unit": np.arange(units).repeat(periods), "period": np.tile(range(periods), units)})
    return rows.assign(noise=random.normal(size=(units, periods)).cumsum(axis=1).ravel())


def sampling_weights(random, effect):
    x = random.normal(size=300)
    y = np.where(random.random(300) < chance(effect * x), "yes", "no")
    rows = pd.DataFrame({"x": x, "w": random.lognormal(7, 0.7, 300), "y": y})
    return p_value(regcli.fit(rows, formula="y ~ x", weights="w"))


def serial_correlation_in_a_panel(random, effect):
    rows = panel(random, 50, 12)
    rows["x"] = random.normal(size=(50, 12)).cumsum(axis=1).ravel()
    rows["y"] = effect * rows.x / 2 + rows.noise
    return p_value(regcli.fit(rows, formula="y ~ x | unit"))


def three_treated_clusters(random, effect):
    rows = panel(random, 50, 4)
    rows["x"] = (rows.unit < 3).astype(int)
    rows["y"] = 10 * effect * rows.x + rows.noise
    return p_value(regcli.fit(rows, formula="y ~ x", cluster="unit"))


def a_factor_between_clusters(random, effect):
    rows = panel(random, 32, 4)
    rows["g"] = [f"g{unit % 8}" for unit in rows.unit]
    rows["y"] = 10 * effect * (rows.g == "g0") + rows.noise
    return p_value_of_term(regcli.fit(rows, formula="y ~ g", cluster="unit"), "g")


def many_terms_beside_the_clusters(random, effect):
    rows = panel(random, 40, 20)
    rows["g"] = [f"g{period % 10}" for period in random.permutation(rows.period)]
    rows["y"] = 4 * effect * (rows.g == "g0") + rows.noise
    return p_value_of_term(regcli.fit(rows, formula="y ~ g", cluster="unit"), "g")


def overdispersed_trials(random, effect):
    x = random.normal(size=30)
    successes = random.binomial(50, chance(effect * x + random.normal(0, 0.7, 30)))
    return p_value(regcli.fit(pd.DataFrame({"x": x, "k": successes}), formula="cbind(k, 50 - k) ~ x"))


def overdispersed_trials_beside_a_smooth(random, effect):
    x, z = random.normal(size=(2, 80))
    successes = random.binomial(50, chance(effect * x + random.normal(0, 0.7, 80)))
    model = regcli.fit(pd.DataFrame({"x": x, "z": z, "k": successes}), formula="cbind(k, 50 - k) ~ s(x) + z")
    return model["smooths"][0]["p_value"]


def counts_with_uneven_exposure(random, effect):
    x = random.normal(size=200)
    time = random.lognormal(1, 1.5, 200)
    y = random.poisson(time * np.exp(effect * x) * random.gamma(2, 1 / 2, 200))
    return p_value(regcli.fit(pd.DataFrame({"x": x, "time": time, "y": y}), formula="y ~ x", exposure="time"))


def overdispersed_counts_with_a_rare_level(random, effect):
    x = (np.arange(100) < 3).astype(int)
    y = random.poisson(20 * np.exp(4 * effect * x) * random.gamma(4, 1 / 4, 100))
    return p_value(regcli.fit(pd.DataFrame({"x": x, "y": y}), formula="y ~ x", method="poisson"))


def one_event_or_none_in_each_rows_time(random, effect):
    x = random.integers(2, size=500)
    failure = random.exponential(np.exp(-0.5 * effect * x))
    censoring = random.exponential(2, 500)
    rows = pd.DataFrame({"x": x, "time": np.minimum(failure, censoring), "y": (failure < censoring) * 1})
    return p_value(regcli.fit(rows, formula="y ~ x", exposure="time"))


SITUATIONS = [
    sampling_weights,
    serial_correlation_in_a_panel,
    three_treated_clusters,
    a_factor_between_clusters,
    many_terms_beside_the_clusters,
    overdispersed_trials,
    overdispersed_trials_beside_a_smooth,
    counts_with_uneven_exposure,
    overdispersed_counts_with_a_rare_level,
    one_event_or_none_in_each_rows_time,
]


def share_significant(situation, effect, runs):
    random = np.random.default_rng(0)
    p_values = np.array([situation(random, effect) for _ in range(runs)], dtype=float)
    assert not np.isnan(p_values).any()
    return np.mean(p_values < 0.05)


@pytest.mark.parametrize("situation", SITUATIONS)
def test_noise_is_seldom_significant(situation):
    assert share_significant(situation, effect=0, runs=RUNS) <= 0.1


@pytest.mark.parametrize("situation", SITUATIONS)
def test_a_real_effect_is_found(situation):
    assert share_significant(situation, effect=1, runs=RUNS // 6) >= 0.8
