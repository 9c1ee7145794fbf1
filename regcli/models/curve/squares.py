"""A curve's sum of squared errors (SSE), over rows that are held in memory or over all the rows.

Most curves are linear in some parameters, as `a*exp(-k*x) + c` is in a and c. Given the others, a regression
finds those exactly. So they are profiled out, and only the others are guessed and take steps. This is Golub
and Pereyra's variable projection.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from regcli.design.training.dataset import Dataset
from regcli.models.curve.function import Columns, CurveFunction
from regcli.models.curve.marquardt import Bounds, Descent, Positions
from regcli.numerics.arrays import Array, Batch, or_one, triangle_of
from regcli.numerics.tolerances import TRACE_OF_RIDGE

SAME_SSE = 1e-7
"""Two descents whose SSEs differ by less than this share have found the same minimum."""
_NEGLIGIBLE_SHARE_OF_VARIANCE = 1e-6
"""A descent that could take less than this much of the residual variance off the SSE is fit to compare."""
_MOST_SETTLING_STEPS = 50


@dataclass(frozen=True)
class Minimum:
    """The best values that some search found."""

    values: Array
    sse: float
    """It is infinite if the curve was undefined wherever the search looked."""


@dataclass(frozen=True)
class Profiled:
    """Sets of values whose linear parameters are the best for their other ones."""

    values: Array
    """Its shape is (sets, parameters)."""
    sse: Array


@dataclass(frozen=True)
class Linearised:
    """The regression of r on J in some rows, for several sets of values. Those of other rows can be added."""

    triangle: Array
    """For each set, this is R of the QR factorisation of [J r]."""
    sse: Array
    """It is infinite where the curve is undefined."""

    def __add__(self, other: Linearised) -> Linearised:
        stacked = np.concatenate([self.triangle, other.triangle], axis=1)
        return Linearised(triangle_of(stacked), self.sse + other.sse)


@dataclass(frozen=True)
class SumOfSquares(ABC):
    """A curve's SSE over some rows, and the descents that lower it."""

    function: CurveFunction
    bounds: Bounds

    @abstractmethod
    def linearised(self, values: Array, wanted: Array) -> Linearised:
        """Linearise the curve at each set of values. J has the parameters at the `wanted` positions."""

    @property
    @abstractmethod
    def target_norm(self) -> float:
        """Give the length of the weighted target."""

    def profiled(self, values: Array) -> Profiled:
        """Solve for the linear parameters of each set of values, and clip them to their bounds."""
        linear = np.flatnonzero(self.function.is_linear)
        values = values.copy()
        values[:, linear] = 0  # a step from 0 is then the estimate itself
        at_zero = self.linearised(values, linear)
        if not len(linear):
            return Profiled(values, at_zero.sse)

        terms = at_zero.triangle[:, :, :-1]
        target = at_zero.triangle[:, :, -1]
        lengths = or_one(np.linalg.norm(terms, axis=1))
        inverse = np.linalg.pinv(terms / lengths[:, None], TRACE_OF_RIDGE)
        coefficients = np.einsum("sij,sj->si", inverse, target) / lengths
        values[:, linear] = self.bounds[linear].clip(coefficients)
        residuals = target - np.einsum("sij,sj->si", terms, values[:, linear])
        is_defined = np.isfinite(at_zero.sse + residuals.sum(axis=1))
        return Profiled(values, np.where(is_defined, np.square(residuals).sum(axis=1), np.inf))

    @property
    def profiled_descent(self) -> Descent:
        """In this descent only the nonlinear parameters step, and the others are solved for at each point."""
        linear = np.flatnonzero(self.function.is_linear)
        nonlinear = np.flatnonzero(~self.function.is_linear)

        def measure(values: Array) -> Positions:
            values = self.profiled(values).values
            linearised = self.linearised(values, np.r_[linear, nonlinear])
            # With the linear columns first, the rest of R is for the other columns with those regressed out.
            # That is Kaufman's approximation to the Jacobian of the profiled curve.
            triangle = linearised.triangle[:, len(linear) :, len(linear) :].copy()
            return Positions(values, triangle, linearised.sse)

        return Descent(measure, nonlinear, self.bounds, self.target_norm)

    @property
    def full_descent(self) -> Descent:
        """In this descent every parameter steps."""
        every_parameter = np.arange(len(self.function.names))

        def measure(values: Array) -> Positions:
            linearised = self.linearised(values, every_parameter)
            return Positions(values.copy(), linearised.triangle, linearised.sse)

        return Descent(measure, every_parameter, self.bounds, self.target_norm)

    def minimum_from(self, starts: Array, tolerance: float, most_steps: int) -> Minimum:
        """Descend from each of the starts, which are (sets, parameters), and give the lowest end."""
        ends = self.profiled_descent.run(starts, tolerance, most_steps)
        if self.bounds[self.function.is_linear].has_finite_end:  # clipping a regression is not its optimum
            ends = self.full_descent.run(ends.values, tolerance, most_steps)
        return Minimum(ends.values[ends.sse.argmin()], float(ends.sse.min()))

    def is_clearly_lower(self, sse: float, other_sse: float) -> bool:
        """Tell whether one SSE is below another by more than a descent or rounding leaves open."""
        rounding = self.full_descent.rounding_in(np.array(sse))
        return bool(sse < other_sse * (1 - SAME_SSE) - rounding)


@dataclass(frozen=True)
class HeldRows(SumOfSquares):
    """The SSE over rows that are held in memory."""

    columns: Columns
    y: Array
    root_weights: Array

    def take(self, rows: Array) -> HeldRows:
        columns = {name: column[rows] for name, column in self.columns.items()}
        return replace(self, columns=columns, y=self.y[rows], root_weights=self.root_weights[rows])

    def linearised(self, values: Array, wanted: Array) -> Linearised:
        tangent = self.function.tangent(self.columns, values, wanted.tolist())
        row_count = len(self.y)
        column_count = len(wanted) + 1
        # This is [J r]ᵀ for each set. Where rows are few, rows of zeros keep its triangle square.
        transposed = np.zeros((len(values), column_count, max(row_count, column_count)))
        transposed[:, :-1, :row_count] = tangent.derivatives * self.root_weights
        transposed[:, -1, :row_count] = (self.y - tangent.curve) * self.root_weights
        squared_lengths = np.einsum("sin,sin->si", transposed, transposed)
        is_defined = np.isfinite(squared_lengths.sum(axis=1))
        transposed[~is_defined] = 0
        return Linearised(triangle_of(transposed.mT), np.where(is_defined, squared_lengths[:, -1], np.inf))

    @property
    def target_norm(self) -> float:
        return float(np.linalg.norm(self.y * self.root_weights))

    def residuals(self, values: Array) -> Array:
        """Give the unweighted residuals for one set of values."""
        return np.asarray(self.y - self.function.at(self.columns, values))


@dataclass(frozen=True)
class AllRows(SumOfSquares):
    """The SSE over all the rows, which are read again, a batch at a time, for each step of a descent."""

    data: Dataset
    columns_of: Callable[[Batch], Columns]

    def held(self, rows: Batch) -> HeldRows:
        """Give the SSE of the same curve over one batch of the rows."""
        root_weights = np.sqrt(rows.weigh(np.ones(len(rows))))
        return HeldRows(self.function, self.bounds, self.columns_of(rows), rows.y, root_weights)

    def linearised(self, values: Array, wanted: Array) -> Linearised:
        return self.data.reduce(lambda rows: self.held(rows).linearised(values, wanted))

    @property
    def target_norm(self) -> float:
        return math.sqrt(self.data.summary.uncentred().squares[-1])

    def settled(self, starts: Array, most_steps: int = _MOST_SETTLING_STEPS) -> Minimum:
        """Descend from each start only far enough to compare fits, since each step reads all the rows."""
        return self.minimum_from(starts, _NEGLIGIBLE_SHARE_OF_VARIANCE / self.data.observations, most_steps)

    @cached_property
    def sample(self) -> HeldRows:
        """Hold some rows for a search. They include each column's extremes, where curves tend to fail."""
        data = self.data
        is_enough = len(data.subset.sample) > len(self.function.names)
        rows = data.design.batch(data.subset.sample if is_enough else data.sample())
        if len(rows) < data.count:
            extremes_of_batches = Batch.join(data.reduce(lambda batch: [_extreme_rows(batch)]))
            rows = Batch.join([rows, _extreme_rows(extremes_of_batches)])
        return self.held(_sorted_and_merged(rows))

    def distinct_values(self, column: str) -> int:
        """Estimate how many values a column takes, from the sample.

        The share of the sample whose value is seen only once is Good and Turing's estimate of the chance that
        another row has a new value.
        """
        sampled = self.columns_of(self.data.design.batch(self.data.subset.sample))[column]
        _, counts = np.unique(sampled, return_counts=True)
        seen_once = np.count_nonzero(counts == 1)
        unsampled_per_sampled = self.data.count / max(len(sampled), 1) - 1
        return len(counts) + round(seen_once * unsampled_per_sampled)


def _extreme_rows(rows: Batch) -> Batch:
    """Pick the rows in which a column or the target is least or greatest."""
    cells = np.column_stack([rows.x, rows.y])
    extremes = np.unique([cells.argmin(axis=0), cells.argmax(axis=0)])
    return replace(rows[extremes], groups=None)


def _sorted_and_merged(rows: Batch) -> Batch:
    """Sort the rows and merge their copies, so that a search sees the same however they were written."""
    cells = np.column_stack([rows.x, rows.y])
    _, first_copies, merged_row_of = np.unique(cells, axis=0, return_index=True, return_inverse=True)
    weights = np.bincount(merged_row_of, rows.weigh(np.ones(len(rows))))
    return replace(rows[first_copies], weights=weights)
