"""Links between a mean and its linear predictor, eta. All of them work element by element."""

import math
from abc import ABC, abstractmethod
from statistics import NormalDist
from typing import ClassVar

import numpy as np

from regcli.core.report import Expression
from regcli.numerics.arrays import Array

LINKS: dict[str, type[Link]] = {}
"""Every link that has a name enters itself here."""


class Link(ABC):
    """Families work with the log of the mean, which keeps its digits far out in the tails."""

    name: ClassVar[str]
    tail_step: ClassVar[float] = 1.0
    """About how far a Newton step moves the eta of a row whose mean has all but reached its bound.

    The thinner the link's tail, the shorter the step. Separation is recognised by such steps.
    """

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            LINKS[cls.name] = cls

    @abstractmethod
    def of(self, mean: float) -> float:
        """Return the eta that gives this mean."""

    @abstractmethod
    def mean(self, eta: Array) -> Array: ...

    @abstractmethod
    def mean_expression(self, eta: Expression) -> Expression:
        """Return what `mean` computes, for export."""

    def written(self, mean: str) -> str:
        """Return the left side of the model's equation."""
        return f"{self.name}({mean})"

    def slope(self, eta: Array) -> Array:
        """Return the derivative of the mean by eta."""
        return np.asarray(self.mean(eta) * self.log_slope(eta))

    def log_mean(self, eta: Array) -> Array:
        return np.log(self.mean(eta))

    @abstractmethod
    def log_slope(self, eta: Array) -> Array:
        """Return the derivative of the log mean by eta."""

    @abstractmethod
    def log_bend(self, eta: Array) -> Array:
        """Return minus the second derivative of the log mean by eta."""


class Identity(Link):
    name = "identity"

    def of(self, mean: float) -> float:
        return mean

    def mean(self, eta: Array) -> Array:
        return eta

    def mean_expression(self, eta: Expression) -> Expression:
        return eta

    def written(self, mean: str) -> str:
        return mean

    def slope(self, eta: Array) -> Array:
        return np.ones_like(eta)

    def log_slope(self, eta: Array) -> Array:
        return 1 / eta

    def log_bend(self, eta: Array) -> Array:
        return np.asarray(1 / eta**2)


class Log(Link):
    name = "log"

    def of(self, mean: float) -> float:
        return math.log(mean)

    def mean(self, eta: Array) -> Array:
        return np.exp(eta)

    def mean_expression(self, eta: Expression) -> Expression:
        return ["exp", eta]

    def log_mean(self, eta: Array) -> Array:
        return eta

    def log_slope(self, eta: Array) -> Array:
        return np.ones(())

    def log_bend(self, eta: Array) -> Array:
        return np.zeros(())


class ProbabilityLink(Link):
    """A link whose mean is the probability of an event.

    It also gives the probability of no event, since 1 − mean loses its digits as the mean nears 1. An outcome
    `y` is 1 for the event and 0 for none.
    """

    scale_name: ClassVar[str]
    """What a report calls values of eta."""

    @abstractmethod
    def complement(self, eta: Array) -> Array:
        """Return 1 − mean."""

    @abstractmethod
    def complement_expression(self, eta: Expression) -> Expression: ...

    @abstractmethod
    def log_probability(self, y: Array, eta: Array) -> Array:
        """Return the log of the probability of the outcome y."""

    @abstractmethod
    def log_probability_slope(self, y: Array, eta: Array) -> Array:
        """Return the derivative of `log_probability` by eta."""

    @abstractmethod
    def log_probability_bend(self, y: Array, eta: Array) -> Array:
        """Return minus the second derivative of `log_probability` by eta."""


class SymmetricLink(ProbabilityLink):
    """A link with 1 − mean(eta) = mean(−eta), so that either outcome has the probability mean(±eta)."""

    def complement(self, eta: Array) -> Array:
        return self.mean(-eta)

    def complement_expression(self, eta: Expression) -> Expression:
        return self.mean_expression(_negated(eta))

    def log_probability(self, y: Array, eta: Array) -> Array:
        sign = 2 * y - 1
        return self.log_mean(sign * eta)

    def log_probability_slope(self, y: Array, eta: Array) -> Array:
        sign = 2 * y - 1
        return np.asarray(sign * self.log_slope(sign * eta))

    def log_probability_bend(self, y: Array, eta: Array) -> Array:
        sign = 2 * y - 1
        return self.log_bend(sign * eta)


class Logit(SymmetricLink):
    name = "logit"
    scale_name = "log odds"

    def of(self, mean: float) -> float:
        return math.log(mean / (1 - mean))

    def mean(self, eta: Array) -> Array:
        return np.asarray(1 / (1 + np.exp(-eta)))

    def mean_expression(self, eta: Expression) -> Expression:
        one = ["number", 1]
        return ["/", one, ["+", one, ["exp", _negated(eta)]]]

    def log_mean(self, eta: Array) -> Array:
        return np.asarray(np.minimum(eta, 0) - np.log1p(np.exp(-np.abs(eta))))

    def log_slope(self, eta: Array) -> Array:
        return np.asarray(1 / (1 + np.exp(eta)))

    def log_bend(self, eta: Array) -> Array:
        odds = np.exp(-np.abs(eta))
        return np.asarray(odds / (1 + odds) ** 2)


class Probit(SymmetricLink):
    name = "probit"
    scale_name = "probits"
    tail_step = 0.15

    def of(self, mean: float) -> float:
        return NormalDist().inv_cdf(mean)

    def mean(self, eta: Array) -> Array:
        from scipy.special import ndtr

        return np.asarray(ndtr(eta))

    def mean_expression(self, eta: Expression) -> Expression:
        return ["/", ["erfc", ["/", eta, ["number", -math.sqrt(2)]]], ["number", 2]]

    def log_mean(self, eta: Array) -> Array:
        from scipy.special import log_ndtr

        return np.asarray(log_ndtr(eta))

    def log_slope(self, eta: Array) -> Array:
        from scipy.special import erfcx

        return np.asarray(math.sqrt(2 / math.pi) / erfcx(-eta / math.sqrt(2)))

    def log_bend(self, eta: Array) -> Array:
        slope = self.log_slope(eta)
        return np.asarray(slope * (slope + eta))


class Cloglog(ProbabilityLink):
    """The complementary log-log: exp(eta) is a cumulative hazard, and the mean is 1 − exp(−hazard)."""

    name = "cloglog"
    scale_name = "complementary log-logs"
    tail_step = 0.04

    _LARGEST_ETA = 700.0
    """Within this size the hazard is neither 0 nor infinite, so its ratios and products are defined."""
    _SERIES_HAZARD = 0.01
    """Below it, a series gives the bend more exactly than a difference does."""
    _RARE_ETA = -11.5
    """Below it, exports take the mean to be 1 / (1/hazard + 1/2). Either side keeps 11 digits."""

    def _hazard(self, eta: Array) -> Array:
        return np.asarray(np.exp(np.clip(eta, -self._LARGEST_ETA, self._LARGEST_ETA)))

    def of(self, mean: float) -> float:
        return math.log(-math.log1p(-mean))

    def mean(self, eta: Array) -> Array:
        return np.asarray(-np.expm1(-self._hazard(eta)))

    def complement(self, eta: Array) -> Array:
        return np.asarray(np.exp(-self._hazard(eta)))

    def mean_expression(self, eta: Expression) -> Expression:
        """SQL has no expm1, and a plain difference would round a rare event's probability to 0."""
        one = ["number", 1]
        is_rare = ["is", ["<", eta, ["number", self._RARE_ETA]], one]
        if_rare = ["/", one, ["+", ["exp", _negated(eta)], ["number", 0.5]]]
        return ["case", is_rare, if_rare, ["-", one, self.complement_expression(eta)]]

    def complement_expression(self, eta: Expression) -> Expression:
        return ["exp", _negated(["exp", eta])]

    def log_mean(self, eta: Array) -> Array:
        # Each form keeps its digits on one side of 0. The hazard is bounded where a form is not used.
        hazard = self._hazard(eta)
        if_unlikely = eta + np.log(-np.expm1(-hazard) / hazard)
        if_likely = np.log1p(-np.exp(-np.maximum(hazard, 1)))
        return np.asarray(np.where(eta < 0, if_unlikely, if_likely))

    def log_slope(self, eta: Array) -> Array:
        hazard = self._hazard(eta)
        return np.asarray(hazard * np.exp(-hazard) / -np.expm1(-hazard))

    def log_bend(self, eta: Array) -> Array:
        """It is slope · (slope + hazard − 1), whose second factor cancels when the hazard is small."""
        hazard = self._hazard(eta)
        slope = self.log_slope(eta)
        small = np.minimum(hazard, self._SERIES_HAZARD)
        series = small / 2 + small**2 / 12 - small**4 / 720
        return np.asarray(slope * np.where(hazard < self._SERIES_HAZARD, series, slope + hazard - 1))

    def log_probability(self, y: Array, eta: Array) -> Array:
        return np.where(y == 1, self.log_mean(eta), -self._hazard(eta))

    def log_probability_slope(self, y: Array, eta: Array) -> Array:
        return np.where(y == 1, self.log_slope(eta), -self._hazard(eta))

    def log_probability_bend(self, y: Array, eta: Array) -> Array:
        return np.where(y == 1, self.log_bend(eta), self._hazard(eta))


def _negated(value: Expression) -> Expression:
    return ["*", ["number", -1], value]
