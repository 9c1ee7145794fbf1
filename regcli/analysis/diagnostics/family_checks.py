"""Tests of what a generalised model assumes of its target: its zeros, its spread, and proportional odds.

None needs another fit. The scale of the weights changes none of them, and all take the rows as independent.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from regcli.design.training.dataset import Dataset
from regcli.models.figures import Test
from regcli.models.linear.coefficients import Coefficients
from regcli.numerics.arrays import Array, Batch, or_one
from regcli.numerics.distributions import chi_squared_p
from regcli.numerics.families import Family, linear_predictor
from regcli.numerics.matrix import with_ones
from regcli.numerics.tolerances import DEPENDENT_VARIANCE, TINY

_AS_POISSON = 1e-6
"""A smaller 1/θ is on the edge of its range, where it is no free parameter."""
FEWEST_IN_CLASS = 10
MOST_TESTED_SLOPES = 2000


class Zeros(NamedTuple):
    """The shares of the counts that are 0."""

    observed: float
    expected: float
    test: Test


class Dispersion(NamedTuple):
    ratio: float
    """Pearson's, of the variance to the family's."""
    p_value: float


def _whitened_inverse(matrix: Array, units: Array) -> tuple[Array, int]:
    """A generalised inverse and its rank. `units` are the sizes against which a direction is nothing."""
    values, vectors = np.linalg.eigh(matrix / np.outer(units, units))
    kept = values > DEPENDENT_VARIANCE
    root = vectors[:, kept] / np.sqrt(values[kept]) / units[:, None]
    return root @ root.T, int(kept.sum())


def _beyond_the_fit(sums: Array, information: Array, variance: Array, fitted: int) -> tuple[Array, Array]:
    """The later sums less their regression on the first `fitted`, which are scores; and their covariance.

    This is Neyman's C(α). It allows for the estimates, even where a penalty keeps their scores from 0.
    """
    among_fitted = information[:fitted, :fitted]
    inverse, _ = _whitened_inverse(among_fitted, or_one(np.sqrt(among_fitted.diagonal())))
    residual = np.hstack([-information[fitted:, :fitted] @ inverse, np.eye(len(sums) - fitted)])
    return residual @ sums, residual @ variance @ residual.T


def _squared_weights(rows: Batch) -> Array:
    """What the rows' variances are summed by. A frequency adds rows, so it is not squared."""
    return rows.weigh(rows.once().weigh(np.ones(len(rows))))


def excess_zeros(data: Dataset, solution: Coefficients, basis: Array) -> Zeros | None:
    """A one-sided z test of the zeros seen against those expected; None unless the counts are whole.

    It is Newey and Tauchen's test of a moment. `basis` whitens the terms [1 x].
    """
    family = solution.family

    def sums_of(rows: Batch) -> tuple[Array, ...]:
        eta = linear_predictor(rows, solution.values)
        chances = np.exp(-family.deviance(np.zeros(len(rows)), eta) / 2)  # a perfect fit makes a 0 certain
        is_zero = np.where(rows.y == 0, 1.0, 0.0)
        scores = (with_ones(rows.x) @ basis).T * family.score(rows.y, eta)
        moments = np.vstack([scores, *_shape_scores(family, rows.y, eta), is_zero - chances])
        weighted = rows.weigh(moments)
        products = weighted @ moments.T
        variance = (moments * _squared_weights(rows)) @ moments.T if data.design.weights else products
        totals = [rows.total(is_zero), rows.total(chances), _squared_weights(rows).sum()]
        return weighted.sum(axis=1), products, variance, np.array([*totals, np.count_nonzero(rows.y % 1)])

    sums, products, variance, (observed, expected, squared_weight, fractions) = data.reduce(sums_of)
    if fractions:
        return None
    (excess,), ((spread,),) = _beyond_the_fit(sums, products, variance, len(sums) - 1)
    # One row's worth more: where the telling counts are rare, a sample that lacks them shows no variance.
    statistic = excess / math.sqrt(max(spread, 0) + squared_weight / data.observations)
    test = Test(float(statistic), math.erfc(statistic / math.sqrt(2)) / 2)
    return Zeros(observed / data.summary.weight, expected / data.summary.weight, test)


def _shape_scores(family: Family, y: Array, eta: Array) -> list[Array]:
    """Each row's score for θ, if the counts' variance is μ + μ²/θ."""
    extra_variance = float(family.variance(np.ones(1))[0]) - 1
    if extra_variance < _AS_POISSON:
        return []
    from scipy.special import digamma

    theta = 1 / extra_variance
    mean = family.predict(eta)
    return [digamma(y + theta) - digamma(theta) - np.log1p(mean / theta) - (y - mean) / (theta + mean)]


def dispersion_of(data: Dataset, solution: Coefficients, rank: int, has_trials: bool) -> Dispersion:
    """Pearson's chi-squared test. Weights that are no trials leave it fewer degrees of freedom (Kish)."""
    family = solution.family

    def sums_of(rows: Batch) -> Array:
        mean = solution.predict(rows)
        squares = (rows.y - mean) ** 2 / np.maximum(family.variance(mean), TINY)
        counted = replace(rows, weights=rows.repeats) if has_trials else rows
        return np.array(
            [rows.total(squares), counted.total(np.ones(len(rows))), _squared_weights(counted).sum()]
        )

    pearson, weight, squared_weight = data.reduce(sums_of)
    share_left = 1 - rank / data.observations
    if share_left <= 0:
        return Dispersion(math.nan, math.nan)
    ratio = pearson / weight / share_left
    degrees_of_freedom = share_left * weight**2 / squared_weight
    return Dispersion(ratio, chi_squared_p(ratio * degrees_of_freedom, degrees_of_freedom))


def proportional_odds(data: Dataset, solution: Coefficients, basis: Array) -> Test | None:
    """Rao's score test, against a slope of its own at each threshold. `basis` whitens the terms [1 x].

    None if the classes are too rare, or the slopes too many or none.
    """
    cuts = _well_filled_cuts(data)
    width = basis.shape[1]
    if len(cuts) < 2 or not 0 < len(cuts) * (width - 1) <= MOST_TESTED_SLOPES:
        return None
    family = solution.family

    def sums_of(rows: Batch) -> tuple[Array, Array, Array]:
        eta = linear_predictor(rows, solution.values[:, cuts])
        shares = np.maximum(family.predict(eta), TINY)
        # A rise at threshold k moves probability from class k to class k + 1.
        slopes = family.link.slope(eta)
        losses, gains = slopes / shares[:-1], slopes / shares[1:]
        classes = np.searchsorted(cuts, rows.y)
        thresholds = np.arange(len(cuts))[:, None]
        scores = np.where(classes == thresholds + 1, gains, 0) - np.where(classes == thresholds, losses, 0)
        bands = np.vstack([slopes * (losses + gains), -gains[:-1] * slopes[1:]])
        x = with_ones(rows.x) @ basis

        def products(weighted_bands: Array) -> Array:
            return np.array([(x.T * band) @ x for band in weighted_bands])

        information = products(rows.weigh(bands))
        variance = products(bands * _squared_weights(rows)) if data.design.weights else information
        return (rows.weigh(scores) @ x).ravel(), information, variance

    scores, *banded = data.reduce(sums_of)
    directions = _shared_then_separate(len(cuts), width)
    information, variance = (directions.T @ _tridiagonal(blocks) @ directions for blocks in banded)
    fitted = len(cuts) + width - 1
    excess, covariance = _beyond_the_fit(scores @ directions, information, variance, fitted)
    inverse, degrees_of_freedom = _whitened_inverse(covariance, or_one(np.sqrt(variance.diagonal()[fitted:])))
    statistic = float(excess @ inverse @ excess)
    return Test(statistic, chi_squared_p(statistic, degrees_of_freedom)) if degrees_of_freedom else None


def _well_filled_cuts(data: Dataset) -> Array:
    """The thresholds that are left when rare classes join their neighbours, which keeps odds proportional."""
    counts = data.reduce(lambda rows: np.bincount(rows.y.astype(np.intp), rows.repeats, data.classes))
    cuts = []
    last_below = 0.0
    for cut, below in enumerate(counts.cumsum()[:-1].tolist()):
        if min(below - last_below, counts.sum() - below) >= FEWEST_IN_CLASS:
            cuts.append(cut)
            last_below = below
    return np.array(cuts, dtype=np.intp)


def _shared_then_separate(cuts: int, width: int) -> Array:
    """As columns: each threshold's intercept, the shared slopes, and each later threshold's own slopes."""
    intercept, slopes = np.hsplit(np.eye(width), [1])
    each = np.eye(cuts)
    return np.hstack(
        [np.kron(each, intercept), np.kron(np.ones((cuts, 1)), slopes), np.kron(each[:, 1:], slopes)]
    )


def _tridiagonal(blocks: Array) -> Array:
    """The symmetric matrix with the first of these blocks on its diagonal, and the rest beside it."""
    count = (len(blocks) + 1) // 2
    width = blocks.shape[1]
    matrix = np.zeros((count, width, count, width))
    places = np.arange(count)
    matrix[places, :, places] = blocks[:count]
    matrix[places[:-1], :, places[1:]] = matrix[places[1:], :, places[:-1]] = blocks[count:]
    return matrix.reshape(count * width, -1)
