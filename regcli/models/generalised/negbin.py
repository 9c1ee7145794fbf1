"""Negative binomial regression, as MASS::glm.nb: the fit for a given θ, and θ for that fit, in turn.

Together they maximise the likelihood. The standard errors are `glm.py`'s, and take θ as known, as R's do.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import betaln, digamma, polygamma, xlogy

from regcli.core.errors import DataError
from regcli.core.options.registry import is_iterative
from regcli.core.report import Notice
from regcli.design.training.dataset import Dataset
from regcli.models.estimator import Estimates
from regcli.models.generalised.glm import Generalised
from regcli.models.generalised.optimiser import Optimum
from regcli.models.linear.coefficients import Coefficients
from regcli.numerics.arrays import Array, Batch
from regcli.numerics.families import Family, Positive
from regcli.numerics.links import Log

_POISSON_THETA = 1e15
"""It stands for infinity: the extra variance is then lost in rounding."""
_SLIGHT_EXCESS = 0.01
"""Extra variance below this share of Poisson's is slight."""
_MOST_ROUNDS = 100
"""A round fits the coefficients and then θ."""
_MOST_THETA_STEPS = 100
_NEGLIGIBLE_GAIN = 1e-13
"""The gain in log likelihood below which θ is left alone: a move of under a millionth of its error."""
_DIGAMMA_ROUNDING = 1e-14
"""The rounding error in one row's derivative by θ, which is a difference of two digammas."""


@dataclass(frozen=True)
class NegativeBinomial(Positive):
    """Counts whose variance is μ + μ²/θ."""

    theta: float

    distribution = "negative binomial"
    is_for_counts = True
    log_ratio_name = "rate ratio"
    extra_parameters = 1

    def variance(self, mean: Array) -> Array:
        return np.asarray(mean + mean**2 / self.theta)

    def deviance(self, y: Array, eta: Array) -> Array:
        mean = self.predict(eta)
        log_of_shifted_ratio = np.log1p((y - mean) / (mean + self.theta))  # of (y + θ) / (μ + θ)
        return np.asarray(2 * (y * self._log_ratio(y, eta) - (y + self.theta) * log_of_shifted_ratio))

    def _log_score(self, y: Array, mean: Array) -> Array:
        return np.asarray((y - mean) / (1 + mean / self.theta))

    def _log_curvature(self, y: Array, mean: Array) -> Array:
        return np.asarray(mean * (1 + y / self.theta) / (1 + mean / self.theta) ** 2)

    def saturated(self, rows: Batch, scale: float) -> float:
        y, weights = _tallied(rows)
        theta = self.theta
        log_ways = -np.log(y + theta) - betaln(theta, y + 1)
        return float(weights @ (log_ways + xlogy(y, y / (y + theta)) - theta * np.log1p(y / theta)))


def _tallied(rows: Batch) -> tuple[Array, Array]:
    """Return the target's values and their weights, for a sum that depends on nothing else in the rows.

    Small counts repeat, and listing each only once spares the slow special functions.
    """
    if rows.y.max() < len(rows):
        counts = rows.y.astype(np.intp)
        if np.array_equal(counts, rows.y):
            weights = np.bincount(counts, rows.weights)
            return np.arange(len(weights), dtype=float), weights
    return rows.y, rows.weigh(np.ones(len(rows)))


class Negbin(Generalised):
    """A generalised model whose family carries θ, so that a new θ makes a new family."""

    @property
    def family(self) -> NegativeBinomial:
        """The family that the search starts from. The fitted θ is in the solution's family.

        θ starts low, since one large count can give the likelihood a false peak at θ = ∞.
        """
        return NegativeBinomial(Log(), theta=1.0)

    def _optimum(self, family: Family, strength: float, start: Array) -> Optimum:
        """Fit the coefficients and θ in turn, until θ needs no step at the new coefficients."""
        for _ in range(_MOST_ROUNDS):
            optimum = self._optimum_at_fixed_family(family, strength, start)
            start = optimum.point.w
            family = self._family_at(family, start)
            if family == optimum.family:  # exact, since `_most_likely_theta` takes no negligible step
                return optimum
        raise DataError("θ did not settle. Use --method poisson, whose errors allow for overdispersion.")

    def _family_at(self, family: Family, w: Array) -> Family:
        """Return the family with the most likely θ for these coefficients."""
        assert isinstance(family, NegativeBinomial)
        solution = Coefficients(family, self._coefficients(w))
        theta = _most_likely_theta(self._route.batches, solution, family.theta, self.data.summary.weight)
        return replace(family, theta=theta)

    def fit(self) -> Estimates:
        """Add θ to the report of a generalised model."""
        estimates = super().fit()
        assert isinstance(estimates.solution, Coefficients)
        assert isinstance(estimates.solution.family, NegativeBinomial)
        theta = estimates.solution.family.theta
        notices = estimates.notices
        if theta == _POISSON_THETA:
            theta = math.inf
            message = "The counts vary no more than Poisson's, so θ is infinite, and this is the Poisson fit."
            notices = [*notices, Notice("not-overdispersed", message)]
        # The exact fit's run is only that of its last round, which tells nothing.
        run = estimates.run if is_iterative(self.spec) else None
        return replace(estimates, metrics=estimates.metrics | {"theta": theta}, notices=notices, run=run)


@dataclass(frozen=True)
class _ThetaSums:
    """The weighted sums over the rows that a step in θ needs."""

    excess_variance: float
    """The sum of (y − μ)² − y, which is about 0 for Poisson's counts."""
    means: float
    squared_means: float
    score: float
    """The derivative of the log likelihood by θ."""
    curvature: float
    """Minus its second derivative."""


def _most_likely_theta(data: Dataset, solution: Coefficients, theta: float, total_weight: float) -> float:
    """Maximise the likelihood at the solution's means, by Newton's method on log θ from the given θ.

    Steps are capped, not halved as in `newton.minimise`: where θ is large, rounding in the likelihood hides
    what a step gains, and θ may leap to infinity or back.
    """
    for _ in range(_MOST_THETA_STEPS):
        sums = _theta_sums(data, solution, theta)
        is_near_poisson = sums.squared_means / theta < _SLIGHT_EXCESS * sums.means
        if is_near_poisson and sums.excess_variance <= 0:  # the likelihood rises all the way to θ = ∞
            return _POISSON_THETA
        if theta == _POISSON_THETA:
            # New coefficients have left extra variance. Newton's method cannot step back from infinity.
            theta = sums.squared_means / sums.excess_variance  # by the method of moments
            continue

        # The chain rule gives the derivatives by log θ.
        score = theta * sums.score
        curvature = theta**2 * sums.curvature - score
        is_rounding = abs(score) < _DIGAMMA_ROUNDING * theta * total_weight
        if is_rounding or score**2 < _NEGLIGIBLE_GAIN * curvature:
            break
        # θ moves by a factor of e at most, and uphill even where the curvature has the wrong sign.
        theta *= math.exp(score / max(curvature, abs(score)))
    return float(theta)


def _theta_sums(data: Dataset, solution: Coefficients, theta: float) -> _ThetaSums:
    def sums(rows: Batch) -> tuple[float, ...]:
        mean = solution.predict(rows)
        counts, weights = _tallied(rows)
        residuals = rows.y - mean
        inverse = 1 / (theta + mean)
        score = weights @ (digamma(counts + theta) - digamma(theta))
        score -= rows.total(np.log1p(mean / theta) + residuals * inverse)
        curvature = weights @ (polygamma(1, theta) - polygamma(1, counts + theta))
        curvature -= rows.total(inverse * (mean / theta + residuals * inverse))
        return rows.total(residuals**2 - rows.y), rows.total(mean), rows.total(mean**2), score, curvature

    # numpy's floats give infinity on overflow or division by 0, where Python's would raise.
    return _ThetaSums(*np.array(data.reduce(sums)))
