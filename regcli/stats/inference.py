"""Tests, intervals and likelihoods, counted as R counts them. Infinite degrees of freedom mean a z test."""

import math
from statistics import NormalDist

import numpy as np

from regcli.compute.arrays import Array
from regcli.core.report import Json


def critical_value(level: float, freedom: float) -> float:
    tail = (1 - level) / 2
    if math.isinf(freedom):  # the standard library has the normal law, which spares loading scipy
        return -NormalDist().inv_cdf(tail)
    from scipy.special import stdtrit

    return float(-stdtrit(freedom, tail))


def two_sided_p(statistic: Array, freedom: Array | float) -> Array:
    if np.all(np.isinf(freedom)):
        return np.array([math.erfc(abs(z) / math.sqrt(2)) for z in statistic.tolist()])
    from scipy.special import stdtr

    return np.asarray(2 * stdtr(freedom, -np.abs(statistic)))


def chi_squared_p(statistic: float, freedom: float) -> float:
    from scipy.special import chdtrc

    return float(chdtrc(freedom, statistic))


def f_test(statistic: float, terms: int, freedom: float) -> Json:
    from scipy.special import fdtrc

    return {"f_statistic": statistic, "f_p_value": float(fdtrc(terms, freedom, statistic))}


def wald_columns(estimates: Array, errors: Array, freedom: float, level: float) -> dict[str, Array]:
    statistic = estimates / errors
    margin = critical_value(level, freedom) * errors
    return {
        "std_error": errors,
        "statistic": statistic,
        "p_value": two_sided_p(statistic, freedom),
        "conf_low": estimates - margin,
        "conf_high": estimates + margin,
    }


def gaussian_log_likelihood(sse: Array | float, count: int, log_weights: float) -> Array:
    return np.asarray((log_weights - count * (np.log(2 * np.pi * sse / count) + 1)) / 2)


def criteria(log_likelihood: Array | float, parameters: Array | int, count: int) -> Json:
    return {
        "log_likelihood": log_likelihood,
        "aic": 2 * parameters - 2 * log_likelihood,
        "bic": math.log(count) * parameters - 2 * log_likelihood,
    }


def conformal_margin(residuals: Array, level: float) -> float:
    """The half-width that covers a new row with probability `level`, given sorted held-out residual sizes."""
    rank = math.ceil((len(residuals) + 1) * level - 1e-9)
    return float(residuals[rank - 1]) if rank <= len(residuals) else math.inf
