"""Tests, intervals and likelihoods, counted as R counts them. Infinite degrees of freedom mean a z test."""

import math
from statistics import NormalDist

import numpy as np

from regcli.numerics.arrays import Array

_EXACT_PLACES = 9
"""20 × 0.95 must not round up to 20."""


def critical_value(level: float, degrees_of_freedom: Array | float) -> Array | float:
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
    """The columns of a table of estimates."""
    statistics, margins = estimates / errors, errors * critical_value(level, degrees_of_freedom)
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
    """Adjusted for being so many, as p.adjust does. Those that are NaN do not count."""
    order = np.argsort(p_values)
    factors = np.count_nonzero(~np.isnan(p_values)) - np.arange(len(order))
    return np.asarray(np.minimum(np.maximum.accumulate(p_values[order] * factors), 1)[order.argsort()])


def gaussian_log_likelihood(sse: Array | float, count: int, log_weights: float) -> Array:
    return np.asarray((log_weights - count * (np.log(2 * np.pi * sse / count) + 1)) / 2)


def criterion(name: str, log_likelihood: Array | float, parameters: Array | float, count: int) -> Array:
    """The AIC or the BIC."""
    return np.asarray((math.log(count) if name == "bic" else 2) * parameters - 2 * log_likelihood)


def likelihood_metrics(log_likelihood: float, parameters: float, count: int) -> dict[str, float]:
    criteria = {name: float(criterion(name, log_likelihood, parameters, count)) for name in ("aic", "bic")}
    return {"log_likelihood": log_likelihood, **criteria}


def rows_for_conformal(level: float) -> int:
    """The fewest held-out rows that give an interval."""
    return math.ceil(round(level / (1 - level), _EXACT_PLACES))


def conformal_margin(residuals: Array, level: float) -> float:
    """The half-width that covers a new row with probability `level`, given sorted held-out residual sizes."""
    rank = math.ceil(round((len(residuals) + 1) * level, _EXACT_PLACES))
    return float(residuals[rank - 1]) if rank <= len(residuals) else math.inf
