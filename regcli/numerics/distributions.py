"""Tests, intervals and likelihoods, counted as R counts them. Infinite degrees of freedom mean a z test."""

import math
from statistics import NormalDist

import numpy as np

from regcli.numerics.arrays import Array

_EXACT_PLACES = 9
"""Ranks are rounded to so many places before their ceiling is taken, or 20 × 0.95 could become 20."""


def critical_value(level: float, degrees_of_freedom: Array | float) -> Array | float:
    """Find how many standard errors each side of an interval spans, to cover with probability `level`."""
    tail = (1 - level) / 2
    if np.all(np.isinf(degrees_of_freedom)):  # the standard library's normal law spares loading scipy
        return -NormalDist().inv_cdf(tail)
    from scipy.special import stdtrit

    return np.asarray(-stdtrit(degrees_of_freedom, tail))


def two_sided_p(statistic: Array, degrees_of_freedom: Array | float) -> Array:
    if np.all(np.isinf(degrees_of_freedom)):
        return np.array([math.erfc(abs(z) / math.sqrt(2)) for z in statistic.tolist()])
    from scipy.special import stdtr

    return np.asarray(2 * stdtr(degrees_of_freedom, -np.abs(statistic)))


def wald_figures(
    estimates: Array, errors: Array, degrees_of_freedom: Array | float, level: float
) -> dict[str, Array]:
    """Compute the columns of a table of estimates: each one's test and interval."""
    statistics = estimates / errors
    margins = errors * critical_value(level, degrees_of_freedom)
    return {
        "estimate": estimates,
        "std_error": errors,
        "statistic": statistics,
        "p_value": two_sided_p(statistics, degrees_of_freedom),
        "conf_low": estimates - margins,
        "conf_high": estimates + margins,
    }


def chi_squared_p(statistic: float, degrees_of_freedom: float) -> float:
    from scipy.special import chdtrc

    return float(chdtrc(degrees_of_freedom, statistic))


def f_p(statistic: float, terms: float, degrees_of_freedom: float) -> float:
    from scipy.special import fdtrc

    return float(fdtrc(terms, degrees_of_freedom, statistic))


def holm(p_values: Array) -> Array:
    """Adjust p-values for being so many, as p.adjust does by default. Those that are NaN do not count."""
    order = np.argsort(p_values)
    tests_left = np.count_nonzero(~np.isnan(p_values)) - np.arange(len(order))
    ascending = np.maximum.accumulate(p_values[order] * tests_left)
    return np.asarray(np.minimum(ascending, 1)[order.argsort()])


def gaussian_log_likelihood(sse: Array | float, count: int, log_weights: float) -> Array:
    return np.asarray((log_weights - count * (np.log(2 * np.pi * sse / count) + 1)) / 2)


def criterion(name: str, log_likelihood: Array | float, parameters: Array | float, count: int) -> Array:
    """Compute the AIC or the BIC."""
    cost_of_a_parameter = math.log(count) if name == "bic" else 2
    return np.asarray(cost_of_a_parameter * parameters - 2 * log_likelihood)


def likelihood_metrics(log_likelihood: float, parameters: float, count: int) -> dict[str, float]:
    criteria = {name: float(criterion(name, log_likelihood, parameters, count)) for name in ("aic", "bic")}
    return {"log_likelihood": log_likelihood, **criteria}


def rows_for_conformal(level: float) -> int:
    """Count the fewest held-out rows that give an interval."""
    return math.ceil(round(level / (1 - level), _EXACT_PLACES))


def conformal_margin(residuals: Array, level: float) -> float:
    """Find the half-width that covers a new row with probability `level`.

    `residuals` are the sizes of the held-out residuals, in ascending order.
    """
    rank = math.ceil(round((len(residuals) + 1) * level, _EXACT_PLACES))
    return float(residuals[rank - 1]) if rank <= len(residuals) else math.inf
