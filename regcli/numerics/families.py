"""A family is a distribution, which is its class, with a link, which is its field.

`eta`, the linear predictor, has the shape (outputs, rows). Only models of several classes have more than one
output. A target `y` has the shape (rows,), and numbers its classes from 0.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from regcli.core.report import Expression, Json
from regcli.numerics.arrays import Array, Batch
from regcli.numerics.links import Identity, Link, Log, Logit, link_named

_DISTRIBUTIONS: dict[str, type[Family]] = {}


def linear_predictor(rows: Batch, coefficients: Array) -> Array:
    """`coefficients` has a column for each output, and the intercepts in its first row."""
    eta: Array = coefficients[1:].T @ rows.x.T
    eta += coefficients[0][:, None]
    if rows.offset is not None:
        eta += rows.offset
    return eta


class Place(NamedTuple):
    """A line of the table of estimates, and where its figure is in the matrix of coefficients."""

    term: str
    row: int
    output: int = 0
    label: str | None = None
    """Its class, where each has coefficients of its own."""
    sign: int = 1
    has_ratio: bool = True


@dataclass(frozen=True)
class Family(ABC):
    link: Link

    distribution: ClassVar[str]
    classifies: ClassVar[bool] = False
    is_for_counts: ClassVar[bool] = False
    dispersion: ClassVar[Literal["fixed", "estimated", "at least 1"]] = "fixed"
    bounds: ClassVar[tuple[float, float]] = -math.inf, math.inf
    """Of the target."""
    canonical_link: ClassVar[type[Link] | None] = None
    log_ratio_name: ClassVar[str] = "ratio"
    extra_parameters: ClassVar[int] = 0
    """Those that an information criterion counts besides the coefficients."""

    def __init_subclass__(cls) -> None:
        if "distribution" in vars(cls):
            _DISTRIBUTIONS[cls.distribution] = cls

    @property
    def is_canonical(self) -> bool:
        """Whether the observed information is the expected one."""
        return type(self.link) is self.canonical_link

    def predict(self, eta: Array) -> Array:
        """The mean of each row or, for classes, their probabilities as (classes, rows)."""
        return self.link.mean(eta[0])

    def prediction_slopes(self, eta: Array) -> Array:
        """The derivatives of `predict` by eta, as (1 or classes, outputs, rows)."""
        return self.link.slope(eta)[None]

    def expressions(self, eta: Sequence[Expression]) -> list[Expression]:
        """What `predict` computes, for export."""
        return [self.link.mean_expression(eta[0])]

    def variance(self, mean: Array) -> Array:
        """At a dispersion and a weight of 1."""
        return np.ones_like(mean)

    @abstractmethod
    def deviance(self, y: Array, eta: Array) -> Array:
        """Of each row."""

    @abstractmethod
    def score(self, y: Array, eta: Array) -> Array:
        """Minus the derivative of half the deviance by eta, as (outputs, rows)."""

    @abstractmethod
    def information(self, y: Array, eta: Array) -> Array:
        """The second derivative that standard errors rest on, as (outputs, outputs, rows).

        It is the expected one wherever R's is.
        """

    def curvature(self, y: Array, eta: Array) -> Array:
        """The observed second derivative, which Newton's method steps by."""
        return self.information(y, eta)

    def curvature_parts(self, y: Array, eta: Array) -> tuple[Array, Array | None]:
        """The curvature as diag(own) − shared·sharedᵀ. Each part is only (outputs, rows)."""
        return self.curvature(y, eta)[0], None

    def information_slope(self, eta: Array, matrix: Array) -> Array:
        """The derivative by eta of trace(matrix · information), for each row, as Firth's penalty needs."""
        raise NotImplementedError

    def saturated(self, rows: Batch, scale: float) -> float:
        """The log likelihood of a model that fits these rows perfectly."""
        return 0.0

    @property
    def ratio(self) -> str | None:
        """What exp(coefficient) is called, if it means anything."""
        return {Log: self.log_ratio_name, Logit: "odds ratio"}.get(type(self.link))

    def left_sides(self, target: str, classes: Sequence[str]) -> list[str]:
        """What each output is, as an equation writes it."""
        return [self.link.written(target)]

    def meaning(self, classes: Sequence[str]) -> str | None:
        """A sentence on how to read the coefficients."""
        return None

    def places(self, terms: Sequence[str], classes: Sequence[str]) -> Iterator[Place]:
        """`terms` names the rows of the coefficients, from the intercept on."""
        return (Place(term, row) for row, term in enumerate(terms))

    def to_json(self) -> Json:
        own = {item.name: getattr(self, item.name) for item in fields(self)}
        return {"distribution": self.distribution, **own, "link": self.link.name}

    @staticmethod
    def from_json(saved: Json) -> Family:
        own = {name: value for name, value in saved.items() if name not in ("distribution", "link")}
        return family_named(saved["distribution"], saved["link"], **own)


def family_named(distribution: str, link: str, **parameters: float) -> Family:
    return _DISTRIBUTIONS[distribution](link_named(link), **parameters)


@dataclass(frozen=True)
class Gaussian(Family):
    """With the identity link: least squares, and the lines of the robust methods."""

    distribution = "gaussian"
    dispersion = "estimated"
    canonical_link = Identity

    def deviance(self, y: Array, eta: Array) -> Array:
        return np.asarray((y - eta[0]) ** 2)

    def score(self, y: Array, eta: Array) -> Array:
        return y - eta

    def information(self, y: Array, eta: Array) -> Array:
        return np.ones_like(eta)[None]


GAUSSIAN = Gaussian(Identity())


class Positive(Family):
    """A distribution with a positive mean. It gives derivatives by the log mean, and the link the rest."""

    bounds = 0, math.inf

    @abstractmethod
    def _log_score(self, y: Array, mean: Array) -> Array: ...

    @abstractmethod
    def _log_curvature(self, y: Array, mean: Array) -> Array:
        """It is linear in y, so its expectation is its value at y = mean."""

    def score(self, y: Array, eta: Array) -> Array:
        return self._log_score(y, self.link.mean(eta)) * self.link.log_slope(eta)

    def information(self, y: Array, eta: Array) -> Array:
        mean = self.link.mean(eta)
        return np.asarray((self._log_curvature(mean, mean) * self.link.log_slope(eta) ** 2)[None])

    def curvature(self, y: Array, eta: Array) -> Array:
        mean, bend = self.link.mean(eta), self.link.log_bend(eta)
        curvature = self._log_curvature(y, mean) * self.link.log_slope(eta) ** 2
        if bend.any():
            curvature += self._log_score(y, mean) * bend
        return np.asarray(curvature[None])

    def _log_ratio(self, y: Array, eta: Array) -> Array:
        """log(y / mean); but finite where y is 0, since y then multiplies it."""
        return np.asarray(np.log(np.where(y > 0, y, 1)) - self.link.log_mean(eta[0]))


class Poisson(Positive):
    distribution = "poisson"
    is_for_counts = True
    dispersion = "at least 1"
    canonical_link = Log
    log_ratio_name = "rate ratio"

    def variance(self, mean: Array) -> Array:
        return mean

    def deviance(self, y: Array, eta: Array) -> Array:
        return np.asarray(2 * (y * self._log_ratio(y, eta) - y + self.predict(eta)))

    def _log_score(self, y: Array, mean: Array) -> Array:
        return y - mean

    def _log_curvature(self, y: Array, mean: Array) -> Array:
        return mean

    def information_slope(self, eta: Array, matrix: Array) -> Array:
        return np.asarray(np.exp(eta) * matrix[0])

    def saturated(self, rows: Batch, scale: float) -> float:
        from scipy.special import gammaln, xlogy

        return rows.total(xlogy(rows.y, rows.y) - rows.y - gammaln(rows.y + 1))


class Gamma(Positive):
    distribution = "gamma"
    dispersion = "estimated"
    extra_parameters = 1

    def variance(self, mean: Array) -> Array:
        return mean**2

    def deviance(self, y: Array, eta: Array) -> Array:
        log_ratio = np.log(y) - self.link.log_mean(eta[0])
        return np.asarray(2 * (np.expm1(log_ratio) - log_ratio))

    def _log_score(self, y: Array, mean: Array) -> Array:
        return np.asarray(y / mean - 1)

    def _log_curvature(self, y: Array, mean: Array) -> Array:
        return y / mean

    def saturated(self, rows: Batch, scale: float) -> float:
        from scipy.special import gammaln

        shape = 1 / scale
        return rows.total(shape * (np.log(shape) - 1) - gammaln(shape) - np.log(rows.y))
