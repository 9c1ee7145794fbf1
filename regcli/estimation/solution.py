"""What a method returns: something that predicts, and answers for its own intervals and export."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple, Self

import numpy as np

from regcli.compute.arrays import Array, Batch, or_one, triangle_of
from regcli.core.report import Expression
from regcli.data.dataset import Dataset
from regcli.design.design import Design
from regcli.stats.inference import critical_value, f_p
from regcli.stats.summary import Summary

Interval = Literal["confidence", "prediction"]

_SINGULAR = 1e-7
"""Parameters whose errors are this near to dependent cannot be tested together."""
_LEANING = 1e-5
"""A smaller share than this is rounding."""


@dataclass(frozen=True, eq=False)
class Covariance:
    """Of a solution's parameters."""

    root: Array
    """F, as (parameters, rank), where F Fᵀ is the covariance."""
    degrees_of_freedom: float | None = None
    """Of t tests; None for z tests."""
    blind: Array | None = None
    """As columns like the root's, the directions in which the data cannot give a robust error."""

    @property
    def test_freedom(self) -> float:
        return self.degrees_of_freedom or math.inf

    def chi_squared(self, values: Array) -> float:
        """Wald's, against these values all being 0. NaN if it cannot tell, as with too few clusters."""
        if not len(values):
            return 0.0
        errors = self.errors_of(lambda directions: directions)
        if np.isnan(errors).any() or len(values) > self.root.shape[1]:
            return math.nan
        units = or_one(errors)
        triangle = triangle_of((self.root / units[:, None]).T)
        if np.abs(triangle.diagonal()).min() < _SINGULAR:
            return math.nan
        whitened = np.linalg.solve(triangle.T, values / units)
        return float(whitened @ whitened)

    def f_test(self, values: Array) -> tuple[float, float]:
        """The same as an F, with its p-value."""
        statistic = (
            self.chi_squared(values) / len(values) if 0 < len(values) <= self.test_freedom else math.nan
        )
        return statistic, f_p(statistic, len(values), self.test_freedom)

    def of(self, combine: Callable[[Array], Array]) -> Covariance:
        """Of some linear combinations of the parameters."""
        blind = None if self.blind is None else combine(self.blind)
        return Covariance(combine(self.root), self.degrees_of_freedom, blind)

    def errors_of(self, combine: Callable[[Array], Array]) -> Array:
        """Of some linear combinations of the parameters; NaN for one that leans on a blind direction."""
        errors = np.linalg.norm(combine(self.root), axis=-1)
        if self.blind is not None:
            errors[np.linalg.norm(combine(self.blind), axis=-1) > _LEANING * errors] = np.nan
        return np.asarray(errors)

    def around(self, centres: Array, errors: Array, noise: Array, kind: Interval, level: float) -> Array:
        """The ends of intervals, as (2, rows). `noise` is the SD of a new row about its mean."""
        errors = np.hypot(errors, noise) if kind == "prediction" else errors
        margin = errors * critical_value(level, self.test_freedom)
        return np.array([centres - margin, centres + margin])


class Equations(NamedTuple):
    """A model in closed form. The equation, SQL and Python are each printed from this."""

    left_sides: list[str]
    """What each linear predictor is."""
    values: Array
    """The coefficients of the design's matrix, with a column for each linear predictor."""
    outputs: list[Expression]
    """The prediction, or each class's probability, in terms of ["predictor", number]."""
    conditions: Array | None
    """More columns of coefficients. A row has a prediction only if each comes to between −1 and 1."""
    in_target_units: bool
    curve: Expression | None = None
    """If it has no coefficients, its only predictor, in terms of ["column", name]."""


@dataclass(frozen=True, eq=False)
class Solution(ABC):
    """Its fields are what a model file holds. The defaults suit a model with no formula and no errors."""

    takes_sparse_rows: ClassVar[bool] = False

    @classmethod
    def batches_of(cls, data: Dataset) -> Dataset:
        """The rows in the smallest form that it can predict."""
        return data.compact if cls.takes_sparse_rows else data

    @abstractmethod
    def predict(self, rows: Batch) -> Array:
        """A number for each row or, for classes, probabilities as (classes, rows)."""

    @property
    def test_freedom(self) -> float | None:
        """The degrees of freedom of its t tests; infinite for z tests, and None without standard errors."""
        return None

    def has_interval(self, kind: Interval) -> bool:
        """Whether it has a formula for one. Otherwise a prediction interval comes from held-out errors."""
        return False

    def interval(self, rows: Batch, kind: Interval, level: float, noise: Array) -> Array:
        """The ends, as (2, rows). `noise` is each row's error SD against that of a row of weight 1."""
        raise NotImplementedError

    def error_scale(self, predictions: Array) -> Array:
        """How the size of errors varies with the prediction."""
        return np.ones_like(predictions)

    @property
    def bounds(self) -> tuple[float, float]:
        """Of the target."""
        return -math.inf, math.inf

    def lacking_terms(self, rows: Batch) -> Array:
        """For each row, the number of a dropped coefficient that its prediction would need, or 0 if none."""
        return np.zeros(len(rows), dtype=np.intp)

    def squared_error(self, summary: Summary) -> float | None:
        """The weighted sum over the summarised rows, if it can be had without them."""
        return None

    def equations(self, design: Design) -> Equations | None:
        return None

    def meaning(self, design: Design) -> str | None:
        """A sentence on how to read the coefficients."""
        return None

    @property
    def ratio(self) -> str | None:
        """What exp(coefficient) is called, if it means anything."""
        return None

    def without_inference(self) -> Self:
        return self

    def as_in_validation(self) -> Self:
        """A term that the rows could not determine then has no effect, as in a fold."""
        return self
