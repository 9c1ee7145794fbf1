"""Negative binomial regression, as MASS::glm.nb: the fit for a given θ, and θ for that fit, in turn."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import betaln, digamma, polygamma, xlogy

from regcli.core.errors import DataError
from regcli.core.options.registry import is_iterative
from regcli.core.report import Notice
from regcli.models.estimator import Estimates
from regcli.models.generalised.glm import Generalised, Optimum
from regcli.models.linear.coefficients import Coefficients
from regcli.numerics.arrays import Array, Batch
from regcli.numerics.families import Family, Positive
from regcli.numerics.links import Log

_POISSON_THETA = 1e15
"""It stands for infinity: the extra variance is then lost in rounding."""
_SLIGHT = 0.01
"""Extra variance, as a share of Poisson's."""
_MOST_ROUNDS = 100
_NEGLIGIBLE_GAIN = 1e-13
"""The gain in log likelihood below which θ is left alone: a move of under a millionth of its error."""
_DIGAMMA_ROUNDING = 1e-14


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
        return np.asarray(
            2 * (y * self._log_ratio(y, eta) - (y + self.theta) * np.log1p((y - mean) / (mean + self.theta)))
        )

    def _log_score(self, y: Array, mean: Array) -> Array:
        return np.asarray((y - mean) / (1 + mean / self.theta))

    def _log_curvature(self, y: Array, mean: Array) -> Array:
        return np.asarray(mean * (1 + y / self.theta) / (1 + mean / self.theta) ** 2)

    def saturated(self, rows: Batch, scale: float) -> float:
        (y, weights), theta = _tallied(rows), self.theta
        log_ways = -np.log(y + theta) - betaln(theta, y + 1)
        return float(weights @ (log_ways + xlogy(y, y / (y + theta)) - theta * np.log1p(y / theta)))


def _tallied(rows: Batch) -> tuple[Array, Array]:
    """Values of the target with their weights. Small counts repeat, which spares slow special functions."""
    if rows.y.max() >= len(rows) or not np.array_equal(whole := rows.y.astype(np.intp), rows.y):
        return rows.y, rows.weigh(np.ones(len(rows)))
    weights = np.bincount(whole, rows.weights)
    return np.arange(len(weights), dtype=float), weights


class Negbin(Generalised):
    @property
    def family(self) -> NegativeBinomial:
        """θ climbs from a low start, since one large count can give Poisson's end a false peak of its own."""
        return NegativeBinomial(Log(), theta=1.0)

    def _optimum(self, family: Family, strength: float, start: Array) -> Optimum:
        for _ in range(_MOST_ROUNDS):
            best = self._at_fixed_family(family, strength, start)
            family, start = self._family_at(family, best.point.w), best.point.w
            if family == best.family:
                return best
        raise DataError("θ did not settle. Use --method poisson, whose errors allow for overdispersion.")

    def _family_at(self, family: Family, w: Array) -> Family:
        """The most likely θ for these coefficients, by Newton's method on its logarithm."""
        assert isinstance(family, NegativeBinomial)
        solution, theta = Coefficients(family, self._values(w)), family.theta
        for _ in range(_MOST_ROUNDS):
            excess, means, mean_squares, slope, bend = self._batches.reduce(
                partial(_theta_sums, solution, theta)
            )
            if excess <= 0 and mean_squares / theta < _SLIGHT * means:  # it rises all the way to Poisson's
                return replace(family, theta=_POISSON_THETA)
            if theta == _POISSON_THETA:
                theta = mean_squares / excess
                continue
            slope, bend = theta * slope, theta**2 * bend - theta * slope
            is_rounding = abs(slope) < _DIGAMMA_ROUNDING * theta * self.data.summary.weight
            if is_rounding or slope**2 < _NEGLIGIBLE_GAIN * bend:
                break
            theta *= math.exp(slope / max(bend, abs(slope)))  # by a factor of e at most
        return replace(family, theta=float(theta))

    def fit(self) -> Estimates:
        found = super().fit()
        assert isinstance(found.solution, Coefficients) and isinstance(
            found.solution.family, NegativeBinomial
        )
        found.metrics["theta"] = theta = found.solution.family.theta
        if theta == _POISSON_THETA:
            found.metrics["theta"] = math.inf
            message = "The counts vary no more than Poisson's, so θ is infinite, and this is the Poisson fit."
            found.notices.append(Notice("not-overdispersed", message))
        return found if is_iterative(self.spec) else replace(found, run=None)  # its last round tells nothing


def _theta_sums(solution: Coefficients, theta: float, rows: Batch) -> Array:
    """The variance in excess of Poisson's, Σμ, Σμ², and the log likelihood's slope and downward bend in θ."""
    mean, (counts, weights) = solution.predict(rows), _tallied(rows)
    residuals, inverse = rows.y - mean, 1 / (theta + mean)
    slope = weights @ (digamma(counts + theta) - digamma(theta))
    slope -= rows.total(np.log1p(mean / theta) + residuals * inverse)
    bend = weights @ (polygamma(1, theta) - polygamma(1, counts + theta))
    bend -= rows.total(inverse * (mean / theta + residuals * inverse))
    return np.array([rows.total(residuals**2 - rows.y), rows.total(mean), rows.total(mean**2), slope, bend])
