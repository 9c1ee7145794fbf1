"""Tests of what a generalised model assumes of its target: its zeros, its spread, and proportional odds.

None needs another fit. The scale of the weights changes none of them, and all take the rows as independent.
Throughout, `basis` whitens the terms: [1 x] @ basis has orthonormal columns.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from regcli.design.training.dataset import Dataset
from regcli.models.figures import Test
from regcli.models.linear.coefficients import Coefficients
from regcli.numerics.arrays import Array, Batch, or_one
from regcli.numerics.distributions import chi_squared_p
from regcli.numerics.families import Family, linear_predictor
from regcli.numerics.matrix import with_ones
from regcli.numerics.parallel import Mergeable
from regcli.numerics.tolerances import DEPENDENT_VARIANCE, TINY

_AS_POISSON = 1e-6
"""A smaller 1/θ is on the edge of its range, where it is no free parameter."""
FEWEST_IN_CLASS = 10
MOST_TESTED_SLOPES = 2000


@dataclass(frozen=True)
class Zeros:
    observed_share: float
    expected_share: float
    test: Test


@dataclass(frozen=True)
class Dispersion:
    ratio: float
    """It is Pearson's ratio of the target's variance to the family's."""
    p_value: float


@dataclass(frozen=True)
class _Scores(Mergeable):
    """Some scores summed over rows, with their information and their variance.

    Those two differ only if the rows have weights, which the variance takes squared.
    """

    sums: Array
    information: Array
    variance: Array

    def beyond_the_fit(self, fitted: int) -> tuple[Array, Array]:
        """Give the later sums less their regression on the first `fitted`, and the covariance of that.

        This is Neyman's C(α). It allows for the estimates, even where a penalty keeps their scores from 0.
        """
        among_fitted = self.information[:fitted, :fitted]
        inverse, _ = _generalised_inverse(among_fitted, or_one(np.sqrt(among_fitted.diagonal())))
        regression = self.information[fitted:, :fitted] @ inverse
        to_residuals = np.hstack([-regression, np.eye(len(self.sums) - fitted)])
        return to_residuals @ self.sums, to_residuals @ self.variance @ to_residuals.T


def _generalised_inverse(matrix: Array, units: Array) -> tuple[Array, int]:
    """Invert a covariance, and give its rank. `units` are the sizes against which a direction is nothing."""
    eigenvalues, eigenvectors = np.linalg.eigh(matrix / np.outer(units, units))
    is_kept = eigenvalues > DEPENDENT_VARIANCE
    root = eigenvectors[:, is_kept] / np.sqrt(eigenvalues[is_kept]) / units[:, None]
    return root @ root.T, root.shape[1]


def _squared_weights(rows: Batch) -> Array:
    """Give the weights by which the rows' variances add up. A frequency adds rows, so it is not squared."""
    return rows.weigh(rows.once().weigh(np.ones(len(rows))))


@dataclass(frozen=True)
class _ZeroSums(Mergeable):
    scores: _Scores
    """The fitted parameters' scores come first. The last entry is the zeros seen less those expected."""
    observed: float
    expected: float
    squared_weight: float
    fractional_counts: int


def excess_zeros(data: Dataset, solution: Coefficients, basis: Array) -> Zeros | None:
    """Test whether there are more zeros than expected. Return None unless the counts are whole.

    It is Newey and Tauchen's test of a moment, as a one-sided z test.
    """
    family = solution.family

    def sums_of(rows: Batch) -> _ZeroSums:
        eta = linear_predictor(rows, solution.values)
        # A perfect fit makes a 0 certain, so the deviance of a 0 is -2 log P(0).
        chance_of_zero = np.exp(-family.deviance(np.zeros(len(rows)), eta) / 2)
        zeros = np.where(rows.y == 0, 1.0, 0.0)
        term_scores = (with_ones(rows.x) @ basis).T * family.score(rows.y, eta)
        moments = np.vstack([term_scores, *_shape_scores(family, rows.y, eta), zeros - chance_of_zero])
        weighted_moments = rows.weigh(moments)
        squared_weights = _squared_weights(rows)
        information = weighted_moments @ moments.T
        variance = (moments * squared_weights) @ moments.T if data.design.weights else information
        return _ZeroSums(
            scores=_Scores(weighted_moments.sum(axis=1), information, variance),
            observed=rows.total(zeros),
            expected=rows.total(chance_of_zero),
            squared_weight=squared_weights.sum(),
            fractional_counts=int(np.count_nonzero(rows.y % 1)),
        )

    sums: _ZeroSums = data.reduce(sums_of)
    if sums.fractional_counts:
        return None
    excess, covariance = sums.scores.beyond_the_fit(len(sums.scores.sums) - 1)
    # One row's worth more: where the telling counts are rare, a sample that lacks them shows no variance.
    variance = max(covariance[0, 0], 0) + sums.squared_weight / data.observations
    statistic = float(excess[0] / math.sqrt(variance))
    test = Test(statistic, math.erfc(statistic / math.sqrt(2)) / 2)
    return Zeros(sums.observed / data.summary.weight, sums.expected / data.summary.weight, test)


def _shape_scores(family: Family, y: Array, eta: Array) -> list[Array]:
    """Give each row's score for θ, if the counts' variance is μ + μ²/θ."""
    extra_variance = float(family.variance(np.ones(1))[0]) - 1
    if extra_variance < _AS_POISSON:
        return []
    from scipy.special import digamma

    theta = 1 / extra_variance
    mean = family.predict(eta)
    return [digamma(y + theta) - digamma(theta) - np.log1p(mean / theta) - (y - mean) / (theta + mean)]


@dataclass(frozen=True)
class _PearsonSums(Mergeable):
    chi_squared: float
    weight: float
    squared_weight: float


def dispersion_of(data: Dataset, solution: Coefficients, rank: int, has_trials: bool) -> Dispersion:
    """Make Pearson's chi-squared test. Weights that are no trials leave fewer degrees of freedom (Kish)."""

    def sums_of(rows: Batch) -> _PearsonSums:
        mean = solution.predict(rows)
        squares = (rows.y - mean) ** 2 / np.maximum(solution.family.variance(mean), TINY)
        # A row's trials make its share more precise, but it is still one observation.
        observations = replace(rows, weights=rows.repeats) if has_trials else rows
        weight = observations.total(np.ones(len(rows)))
        return _PearsonSums(rows.total(squares), weight, _squared_weights(observations).sum())

    sums: _PearsonSums = data.reduce(sums_of)
    residual_share = 1 - rank / data.observations
    if residual_share <= 0:
        return Dispersion(math.nan, math.nan)
    ratio = sums.chi_squared / sums.weight / residual_share
    degrees_of_freedom = residual_share * np.square(sums.weight) / sums.squared_weight
    return Dispersion(ratio, chi_squared_p(ratio * degrees_of_freedom, degrees_of_freedom))


def proportional_odds(data: Dataset, solution: Coefficients, basis: Array) -> Test | None:
    """Make Rao's score test, against a model with slopes of its own at each threshold.

    Return None if the classes are too rare, or the slopes are too many or none.
    """
    thresholds = _well_filled_thresholds(data)
    width = basis.shape[1]
    slope_count = width - 1
    if len(thresholds) < 2 or not 0 < len(thresholds) * slope_count <= MOST_TESTED_SLOPES:
        return None
    is_weighted = bool(data.design.weights)
    banded: _Scores = data.reduce(
        lambda rows: _threshold_scores(rows, solution, thresholds, basis, is_weighted)
    )
    directions = _shared_then_separate(len(thresholds), width)
    scores = _Scores(
        sums=banded.sums @ directions,
        information=directions.T @ _tridiagonal(banded.information) @ directions,
        variance=directions.T @ _tridiagonal(banded.variance) @ directions,
    )
    fitted = len(thresholds) + slope_count
    excess, covariance = scores.beyond_the_fit(fitted)
    units = or_one(np.sqrt(scores.variance.diagonal()[fitted:]))
    inverse, degrees_of_freedom = _generalised_inverse(covariance, units)
    if not degrees_of_freedom:
        return None
    statistic = float(excess @ inverse @ excess)
    return Test(statistic, chi_squared_p(statistic, degrees_of_freedom))


def _threshold_scores(
    rows: Batch, solution: Coefficients, thresholds: Array, basis: Array, is_weighted: bool
) -> _Scores:
    """Sum the scores of every threshold's own coefficients.

    Only neighbouring thresholds share a class, so the two matrices are given as blocks for `_tridiagonal`.
    """
    family = solution.family
    eta = linear_predictor(rows, solution.values[:, thresholds])
    probabilities = np.maximum(family.predict(eta), TINY)
    # A rise at threshold k moves probability from class k to class k + 1.
    densities = family.link.slope(eta)
    losses = densities / probabilities[:-1]
    gains = densities / probabilities[1:]
    classes = np.searchsorted(thresholds, rows.y)
    class_below = np.arange(len(thresholds))[:, None]
    scores = np.where(classes == class_below + 1, gains, 0) - np.where(classes == class_below, losses, 0)
    on_diagonal = densities * (losses + gains)
    beside_diagonal = -gains[:-1] * densities[1:]
    bands = np.vstack([on_diagonal, beside_diagonal])
    terms = with_ones(rows.x) @ basis

    def blocks_of(weighted_bands: Array) -> Array:
        return np.array([(terms.T * band) @ terms for band in weighted_bands])

    information = blocks_of(rows.weigh(bands))
    variance = blocks_of(bands * _squared_weights(rows)) if is_weighted else information
    return _Scores((rows.weigh(scores) @ terms).ravel(), information, variance)


def _well_filled_thresholds(data: Dataset) -> Array:
    """List the thresholds that are left when rare classes join their neighbours.

    Odds that are proportional stay so when classes are joined.
    """
    counts = data.reduce(lambda rows: np.bincount(rows.y.astype(np.intp), rows.repeats, data.classes))
    thresholds = []
    rows_below_last = 0.0
    for threshold, rows_below in enumerate(counts.cumsum()[:-1].tolist()):
        if min(rows_below - rows_below_last, counts.sum() - rows_below) >= FEWEST_IN_CLASS:
            thresholds.append(threshold)
            rows_below_last = rows_below
    return np.array(thresholds, dtype=np.intp)


def _shared_then_separate(threshold_count: int, width: int) -> Array:
    """Give, as columns, each threshold's intercept, the shared slopes, and each later one's own slopes."""
    intercept, slopes = np.hsplit(np.eye(width), [1])
    each_threshold = np.eye(threshold_count)
    intercepts = np.kron(each_threshold, intercept)
    shared_slopes = np.kron(np.ones((threshold_count, 1)), slopes)
    separate_slopes = np.kron(each_threshold[:, 1:], slopes)
    return np.hstack([intercepts, shared_slopes, separate_slopes])


def _tridiagonal(blocks: Array) -> Array:
    """Build the symmetric matrix with the first of these blocks on its diagonal, and the rest beside it."""
    count = (len(blocks) + 1) // 2
    width = blocks.shape[1]
    matrix = np.zeros((count, width, count, width))
    places = np.arange(count)
    matrix[places, :, places] = blocks[:count]
    matrix[places[:-1], :, places[1:]] = blocks[count:]
    matrix[places[1:], :, places[:-1]] = blocks[count:]
    return matrix.reshape(count * width, -1)
