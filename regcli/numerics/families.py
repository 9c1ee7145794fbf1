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
from regcli.numerics.links import LINKS, Identity, Link, Log, Logit

DISTRIBUTIONS: dict[str, type[Family]] = {}
"""Every family that names a distribution enters itself here, when its module is imported."""


def linear_predictor(rows: Batch, coefficients: Array) -> Array:
    """Compute eta, with any offset, as (outputs, rows).

    `coefficients` has a column for each output, and the intercepts in its first row.
    """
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
    """The class that it belongs to, where each class has coefficients of its own."""
    sign: int = 1
    has_ratio: bool = True


class CurvatureParts(NamedTuple):
    """Each row's curvature as diag(separate) − shared·sharedᵀ. Both parts are only (outputs, rows)."""

    separate: Array
    shared: Array | None


@dataclass(frozen=True)
class Family(ABC):
    link: Link

    distribution: ClassVar[str]
    links: ClassVar[tuple[type[Link], ...]]
    """The kinds of link for which its likelihood and derivatives hold."""
    canonical_link: ClassVar[type[Link] | None] = None
    classifies: ClassVar[bool] = False
    is_for_counts: ClassVar[bool] = False
    dispersion: ClassVar[Literal["fixed", "estimated", "at least 1"]] = "fixed"
    bounds: ClassVar[tuple[float, float]] = (-math.inf, math.inf)
    """The least and the greatest value that the target may have."""
    log_ratio_name: ClassVar[str] = "ratio"
    """What exp(coefficient) is called under the log link."""
    extra_parameters: ClassVar[int] = 0
    """How many parameters an information criterion counts besides the coefficients."""

    def __init_subclass__(cls) -> None:
        if "distribution" in vars(cls):
            DISTRIBUTIONS[cls.distribution] = cls

    def __post_init__(self) -> None:
        if not isinstance(self.link, self.links):
            raise ValueError(f"The {self.distribution} family cannot take the {self.link.name} link.")

    @property
    def is_canonical(self) -> bool:
        """Whether the observed information is the expected one."""
        return type(self.link) is self.canonical_link

    def predict(self, eta: Array) -> Array:
        """Return the mean of each row or, for classes, their probabilities as (classes, rows)."""
        return self.link.mean(eta[0])

    def prediction_slopes(self, eta: Array) -> Array:
        """Return the derivatives of `predict` by eta, as (1 or classes, outputs, rows)."""
        return self.link.slope(eta)[None]

    def expressions(self, eta: Sequence[Expression]) -> list[Expression]:
        """Return what `predict` computes, for export."""
        return [self.link.mean_expression(eta[0])]

    def variance(self, mean: Array) -> Array:
        """Return the target's variance at a dispersion of 1 and a weight of 1."""
        return np.ones_like(mean)

    @abstractmethod
    def deviance(self, y: Array, eta: Array) -> Array:
        """Return the deviance of each row, before any weight."""

    @abstractmethod
    def score(self, y: Array, eta: Array) -> Array:
        """Return minus the derivative of half the deviance by eta, as (outputs, rows)."""

    @abstractmethod
    def information(self, y: Array, eta: Array) -> Array:
        """Return the second derivative that standard errors rest on, as (outputs, outputs, rows).

        It is the expected one wherever R's is.
        """

    def curvature(self, y: Array, eta: Array) -> Array:
        """Return the observed second derivative, which Newton's method steps by."""
        return self.information(y, eta)

    def curvature_parts(self, y: Array, eta: Array) -> CurvatureParts:
        return CurvatureParts(self.curvature(y, eta)[0], None)

    def information_slope(self, eta: Array, matrix: Array) -> Array:
        """Return the derivative by eta of trace(matrix · information), for each row.

        Only Firth's penalty needs it, so it holds only under the canonical link, which `FirthLoss` checks.
        """
        raise NotImplementedError

    def saturated(self, rows: Batch, scale: float) -> float:
        """Return the log likelihood of a model that fits these rows perfectly, at the dispersion `scale`."""
        return 0.0

    @property
    def ratio(self) -> str | None:
        """What exp(coefficient) is called, if it means anything."""
        if isinstance(self.link, Log):
            return self.log_ratio_name
        return "odds ratio" if isinstance(self.link, Logit) else None

    def left_sides(self, target: str, classes: Sequence[str]) -> list[str]:
        """Say what each output is, as an equation writes it."""
        return [self.link.written(target)]

    def meaning(self, classes: Sequence[str]) -> str | None:
        """Return a sentence on how to read the coefficients."""
        return None

    def places(self, terms: Sequence[str], classes: Sequence[str]) -> Iterator[Place]:
        """List the lines of the table of estimates.

        `terms` names the rows of the coefficients, from the intercept on.
        """
        return (Place(term, row) for row, term in enumerate(terms))

    def to_json(self) -> Json:
        parameters = {item.name: getattr(self, item.name) for item in fields(self)}
        return {"distribution": self.distribution, **parameters, "link": self.link.name}

    @staticmethod
    def from_json(saved: Json) -> Family:
        parameters = {name: value for name, value in saved.items() if name not in ("distribution", "link")}
        return family_named(saved["distribution"], saved["link"], **parameters)


def family_named(distribution: str, link: str, **parameters: float) -> Family:
    return DISTRIBUTIONS[distribution](LINKS[link](), **parameters)


@dataclass(frozen=True)
class Gaussian(Family):
    """The family of least squares, and of the lines of the robust methods."""

    distribution = "gaussian"
    dispersion = "estimated"
    links = (Identity,)
    canonical_link = Identity

    def __post_init__(self) -> None:
        """Allow the log link too, but only to predict: it undoes the logarithm of a target."""
        if not isinstance(self.link, Log):
            super().__post_init__()

    def deviance(self, y: Array, eta: Array) -> Array:
        return np.asarray((y - eta[0]) ** 2)

    def score(self, y: Array, eta: Array) -> Array:
        return y - eta

    def information(self, y: Array, eta: Array) -> Array:
        return np.ones_like(eta)[None]


GAUSSIAN = Gaussian(Identity())


class Positive(Family):
    """A distribution with a positive mean. It gives derivatives by the log mean, and the link the rest."""

    links = (Log, Identity)
    bounds = (0, math.inf)

    @abstractmethod
    def _log_score(self, y: Array, mean: Array) -> Array:
        """Return the derivative of the log likelihood by the log mean."""

    @abstractmethod
    def _log_curvature(self, y: Array, mean: Array) -> Array:
        """Return minus the second derivative of the log likelihood by the log mean.

        It is linear in y, so its expectation is its value at y = mean.
        """

    def score(self, y: Array, eta: Array) -> Array:
        return self._log_score(y, self.link.mean(eta)) * self.link.log_slope(eta)

    def information(self, y: Array, eta: Array) -> Array:
        mean = self.link.mean(eta)
        return np.asarray((self._log_curvature(mean, mean) * self.link.log_slope(eta) ** 2)[None])

    def curvature(self, y: Array, eta: Array) -> Array:
        mean = self.link.mean(eta)
        bend = self.link.log_bend(eta)
        curvature = self._log_curvature(y, mean) * self.link.log_slope(eta) ** 2
        if bend.any():
            curvature += self._log_score(y, mean) * bend
        return np.asarray(curvature[None])

    def _log_ratio(self, y: Array, eta: Array) -> Array:
        """Return log(y / mean), or a finite stand-in where y is 0, since y then multiplies it."""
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
