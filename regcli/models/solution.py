"""What a method returns: something that predicts, and answers for its own intervals and export."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from regcli.core.report import Expression
from regcli.design.design import Design
from regcli.design.training.dataset import Dataset
from regcli.models.covariance import Covariance, Interval
from regcli.numerics.arrays import Array, Batch
from regcli.numerics.summary import Summary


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
    """The only predictor of a model without coefficients, in terms of ["column", name]."""


@dataclass(frozen=True, eq=False)
class Solution(ABC):
    """A fitted rule for predicting, whose fields are what a model file holds.

    The defaults suit a model with no formula and no standard errors.
    """

    takes_sparse_rows: ClassVar[bool] = False

    @classmethod
    def batches_of(cls, data: Dataset) -> Dataset:
        """Give the rows in the smallest form that it can predict."""
        return data.compact if cls.takes_sparse_rows else data

    @abstractmethod
    def predict(self, rows: Batch) -> Array:
        """Predict a number for each row or, for classes, probabilities as (classes, rows)."""

    @property
    def uncertainty(self) -> Covariance | None:
        """The covariance of its parameters, if it has standard errors."""
        return None

    @property
    def test_df(self) -> float | None:
        """The degrees of freedom of its t tests; infinite for z tests, and None without standard errors."""
        return self.uncertainty.test_df if self.uncertainty else None

    def has_interval(self, kind: Interval) -> bool:
        """Whether it has a formula for this interval. If not, a prediction interval uses held-out errors."""
        return False

    def interval(self, rows: Batch, kind: Interval, level: float, noise: Array) -> Array:
        """Compute the ends of each row's interval, as (2, rows).

        `noise` is each row's error SD against that of a row of weight 1.
        """
        raise NotImplementedError

    def error_scale(self, predictions: Array) -> Array:
        """Give the relative size of the errors at each of these predictions."""
        return np.ones_like(predictions)

    @property
    def bounds(self) -> tuple[float, float]:
        """The least and the greatest value that the target can take."""
        return -math.inf, math.inf

    def lacking_terms(self, rows: Batch) -> Array:
        """Find for each row the number of a dropped coefficient that its prediction needs, or 0 if none."""
        return np.zeros(len(rows), dtype=np.intp)

    def squared_error(self, summary: Summary) -> float | None:
        """Compute the weighted SSE of the summarised rows, or None if that needs the rows themselves."""
        return None

    def equations(self, design: Design) -> Equations | None:
        """Write the model in closed form, if it has one."""
        return None

    def meaning(self, design: Design) -> str | None:
        """Say in a sentence how to read the coefficients."""
        return None

    @property
    def ratio(self) -> str | None:
        """What exp(coefficient) is called, if it means anything."""
        return None

    def without_inference(self) -> Self:
        return self

    def as_in_validation(self) -> Self:
        """Predict every row, as a fold does: a term that the rows could not determine has no effect."""
        return self
