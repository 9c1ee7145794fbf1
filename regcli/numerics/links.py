"""Links between a mean and its linear predictor, eta."""

import math
from abc import ABC, abstractmethod
from statistics import NormalDist
from typing import ClassVar

import numpy as np

from regcli.core.report import Expression
from regcli.numerics.arrays import Array


class Link(ABC):
    """Families work with the log of the mean, which keeps its digits far out in the tails."""

    name: ClassVar[str]

    @abstractmethod
    def of(self, mean: float) -> float: ...

    @abstractmethod
    def mean(self, eta: Array) -> Array: ...

    @abstractmethod
    def mean_expression(self, eta: Expression) -> Expression: ...

    def written(self, mean: str) -> str:
        """The left side of the model's equation."""
        return f"{self.name}({mean})"

    def slope(self, eta: Array) -> Array:
        """The derivative of the mean by eta."""
        return np.asarray(self.mean(eta) * self.log_slope(eta))

    def log_mean(self, eta: Array) -> Array:
        return np.log(self.mean(eta))

    @abstractmethod
    def log_slope(self, eta: Array) -> Array:
        """The derivative of the log mean by eta."""

    @abstractmethod
    def log_bend(self, eta: Array) -> Array:
        """Minus its second derivative."""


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


class Logit(Link):
    name = "logit"

    def of(self, mean: float) -> float:
        return math.log(mean / (1 - mean))

    def mean(self, eta: Array) -> Array:
        return np.asarray(1 / (1 + np.exp(-eta)))

    def mean_expression(self, eta: Expression) -> Expression:
        one = ["number", 1]
        return ["/", one, ["+", one, ["exp", ["*", ["number", -1], eta]]]]

    def log_mean(self, eta: Array) -> Array:
        return np.asarray(np.minimum(eta, 0) - np.log1p(np.exp(-np.abs(eta))))

    def log_slope(self, eta: Array) -> Array:
        return np.asarray(1 / (1 + np.exp(eta)))

    def log_bend(self, eta: Array) -> Array:
        odds = np.exp(-np.abs(eta))
        return np.asarray(odds / (1 + odds) ** 2)


class Probit(Link):
    name = "probit"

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


def link_named(name: str) -> Link:
    return next(kind() for kind in Link.__subclasses__() if kind.name == name)
